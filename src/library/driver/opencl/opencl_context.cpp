#include "library/driver/opencl/opencl_context.hpp"

#include <algorithm>
#include <array>

namespace plimsoll::detail::ocl {
namespace {

void queue_row(cl_command_queue queue, const Copy& row, Location to, Location from) {
  if (to.buffer == nullptr) {
    submit(api().clEnqueueReadBuffer, queue, from.buffer, CL_NON_BLOCKING, from.offset, row.bytes,
           pointer_to(row.to));
  } else if (from.buffer == nullptr) {
    submit(api().clEnqueueWriteBuffer, queue, to.buffer, CL_NON_BLOCKING, to.offset, row.bytes,
           pointer_to(row.from));
  } else {
    submit(api().clEnqueueCopyBuffer, queue, from.buffer, to.buffer, from.offset, to.offset, row.bytes);
  }
}

void queue_rectangle(cl_command_queue queue, const Copy& copy, Location to, Location from) {
  using Triple = std::array<std::size_t, 3>;
  const Triple to_origin{to.offset % copy.to_pitch, to.offset / copy.to_pitch, 0};
  const Triple from_origin{from.offset % copy.from_pitch, from.offset / copy.from_pitch, 0};
  const Triple extent{copy.bytes, copy.count, 1};
  constexpr std::size_t no_slices = 0;
  if (to.buffer == nullptr) {
    submit(api().clEnqueueReadBufferRect, queue, from.buffer, CL_NON_BLOCKING, from_origin.data(),
           to_origin.data(), extent.data(), copy.from_pitch, no_slices, copy.to_pitch, no_slices,
           pointer_to(copy.to));
  } else if (from.buffer == nullptr) {
    submit(api().clEnqueueWriteBufferRect, queue, to.buffer, CL_NON_BLOCKING, to_origin.data(),
           from_origin.data(), extent.data(), copy.to_pitch, no_slices, copy.from_pitch, no_slices,
           pointer_to(copy.from));
  } else {
    submit(api().clEnqueueCopyBufferRect, queue, from.buffer, to.buffer, from_origin.data(), to_origin.data(),
           extent.data(), copy.from_pitch, no_slices, copy.to_pitch, no_slices);
  }
}

/// OpenCL refuses rows that overlap, and two pitches within one buffer.
bool is_rectangle(const Copy& copy, Location to, Location from) {
  return copy.count > 1 && copy.to_pitch >= copy.bytes && copy.from_pitch >= copy.bytes &&
         (to.buffer != from.buffer || copy.to_pitch == copy.from_pitch);
}

/// Rows without gaps are one row.
Copy joined(const Copy& copy) {
  const bool is_dense = copy.to_pitch == copy.bytes && copy.from_pitch == copy.bytes;
  return is_dense ? Copy{copy.to, copy.from, copy.total_bytes()} : copy;
}

}  // namespace

Context::Context(Description description, cl_context context, cl_device_id device)
    : description_{std::move(description)},
      extensions_{extensions_of(facts().platform)},
      device_{share(device, api().clRetainDevice, api().clReleaseDevice)},
      context_{share(context, api().clRetainContext, api().clReleaseContext)},
      internal_queue_{make_queue()} {
  const auto members = ask_list<cl_device_id>(api().clGetContextInfo, context, CL_CONTEXT_DEVICES);
  auto member = std::ranges::find(members, device);
  // PoCL lists the whole device in place of its parts.
  if (member == members.end()) member = std::ranges::find(members, facts().device);
  if (member != members.end()) position_ = static_cast<std::size_t>(member - members.begin());
}

Owned<cl_command_queue> Context::make_queue() const {
  return own(create(api().clCreateCommandQueue, handle(), device(), cl_bitfield{0}),
             api().clReleaseCommandQueue);
}

Address Context::start_of(cl_mem buffer) const {
  const auto addresses = ask_list<Address>(api().clGetMemObjectInfo, buffer, CL_MEM_DEVICE_ADDRESS_EXT);
  if (position_ >= addresses.size())
    fail(ErrorCode::driver_failure, "a buffer has no address on {}", info().name);
  return addresses[position_];
}

Location Context::location_in(const Chunk& chunk, Address address) const {
  auto* const buffer = static_cast<cl_mem>(chunk.handle);
  return {buffer, address - (model() == Model::buffers ? chunk.range.address : start_of(buffer))};
}

ForeignMemory Context::classify(Address address) const {
  cl_uint type = 0;
  if (model() != Model::usm || call(extensions_.clGetMemAllocInfoINTEL, handle(), pointer_to(address),
                                    CL_MEM_ALLOC_TYPE_INTEL, sizeof type, &type, nullptr) != CL_SUCCESS) {
    return ForeignMemory::unknown;
  }
  if (type == CL_MEM_TYPE_HOST_INTEL) return ForeignMemory::pinned;
  return type == CL_MEM_TYPE_DEVICE_INTEL || type == CL_MEM_TYPE_SHARED_INTEL ? ForeignMemory::device
                                                                              : ForeignMemory::unknown;
}

void queue_fill(const Context& context, cl_command_queue queue, const Chunk& chunk, Range range,
                std::uint8_t value) {
  if (uses_buffers(context.model())) {
    const Location location = context.location_in(chunk, range.address);
    submit(api().clEnqueueFillBuffer, queue, location.buffer, &value, sizeof value, location.offset,
           range.bytes);
  } else {
    const auto& fill = context.model() == Model::usm ? context.extensions().clEnqueueMemFillINTEL
                                                     : api().clEnqueueSVMMemFill;
    submit(fill, queue, pointer_to(range.address), &value, sizeof value, range.bytes);
  }
}

void queue_pointer_copy(const Context& context, cl_command_queue queue, const Copy& copy) {
  const auto& copy_row =
      context.model() == Model::usm ? context.extensions().clEnqueueMemcpyINTEL : api().clEnqueueSVMMemcpy;
  const Copy rows = joined(copy);
  for (std::size_t index = 0; index < rows.count; ++index) {
    const Copy row = rows.rows(index, 1);
    submit(copy_row, queue, CL_NON_BLOCKING, pointer_to(row.to), pointer_to(row.from), row.bytes);
  }
}

void queue_buffer_copy(cl_command_queue queue, const Copy& copy, Location to, Location from) {
  const Copy rows = joined(copy);
  if (is_rectangle(rows, to, from)) {
    queue_rectangle(queue, rows, to, from);
    return;
  }
  for (std::size_t index = 0; index < rows.count; ++index) {
    queue_row(queue, rows.rows(index, 1), {to.buffer, to.offset + (index * rows.to_pitch)},
              {from.buffer, from.offset + (index * rows.from_pitch)});
  }
}

}  // namespace plimsoll::detail::ocl
