#include "library/driver/opencl/opencl_commands.hpp"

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
