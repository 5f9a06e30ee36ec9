#include "library/driver/opencl/opencl_arguments.hpp"

#include <algorithm>
#include <plimsoll/size.hpp>

#include "library/driver/opencl/opencl_order.hpp"
#include "library/driver/opencl/opencl_svm.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail::ocl {
namespace {

template <class Value>
void set_value(cl_kernel kernel, cl_uint index, Value value) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): the value may be a handle.
  checked(api().clSetKernelArg, kernel, index, sizeof(Value), static_cast<const void*>(&value));
}

/// Otherwise a runtime need provide only the allocations that are arguments. The program cannot say so
/// itself, as it does not choose whether its blocks are USM.
void let_follow_pointers(cl_kernel kernel) {
  constexpr cl_uint yes = 1;
  // A runtime refuses the kinds that it lacks.
  for (const cl_uint kind : std::initializer_list<cl_uint>{CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL,
                                                           CL_KERNEL_EXEC_INFO_INDIRECT_DEVICE_ACCESS_INTEL,
                                                           CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL})
    quietly(api().clSetKernelExecInfo, kernel, kind, sizeof yes, static_cast<const void*>(&yes));
}

Owned<cl_kernel> build_probe(const Context& context) {
  const char* source =
      "kernel void probe(global ulong* words, ulong last) {"
      "  words[1] = (ulong)(size_t)words;"
      "  words[last] = words[0];"
      "}";
  const auto program = own(create(api().clCreateProgramWithSource, context.handle(), 1U, &source, nullptr),
                           api().clReleaseProgram);
  cl_device_id device = context.device();
  checked(api().clBuildProgram, program.get(), 1U, &device, "", nullptr, nullptr);
  return own(create(api().clCreateKernel, program.get(), "probe"), api().clReleaseKernel);
}

}  // namespace

Owned<cl_mem> Arguments::bind(cl_kernel kernel, cl_uint index, Range room,
                              const std::optional<Chunk>& chunk) const {
  const Model model = context_->model();
  const void* pointer = pointer_to(room.address);
  if (pointer == nullptr) {
    set_value(kernel, index, cl_mem{});
  } else if (const auto pages = host_pages_->find(room.address)) {
    return bind_buffer(kernel, index, room, *pages);
  } else if (const SvmRange* shared = SvmRange::find(room.address);
             shared != nullptr && shared->belongs_to(*context_)) {
    checked(api().clSetKernelArgSVMPointer, kernel, index, pointer);
    if (model == Model::usm) let_follow_pointers(kernel);
  } else if (chunk && model == Model::buffers) {
    return bind_buffer(kernel, index, room, *chunk);
  } else if (chunk && model == Model::device_address) {
    checked(context_->extensions().clSetKernelArgDevicePointerEXT, kernel, index, room.address);
  } else if (model == Model::usm && (chunk || context_->classify(room.address) != ForeignMemory::unknown)) {
    checked(context_->extensions().clSetKernelArgMemPointerINTEL, kernel, index, pointer);
    let_follow_pointers(kernel);
  } else if (chunk || context_->info().uses_host_pointers) {
    checked(api().clSetKernelArgSVMPointer, kernel, index, pointer);
  } else {
    fail(ErrorCode::invalid_argument,
         "the kernels of {} cannot reach {}: it is in none of its blocks or shared ranges",
         context_->info().name, pointer);
  }
  return nullptr;
}

Owned<cl_mem> Arguments::bind_buffer(cl_kernel kernel, cl_uint index, Range room, const Chunk& chunk) const {
  auto* const whole = static_cast<cl_mem>(chunk.handle);
  const cl_buffer_region region{room.address - chunk.range.address,
                                std::clamp<std::size_t>(room.bytes, 1, chunk.range.end() - room.address)};
  if (region.origin == 0) {
    set_value(kernel, index, whole);
    return nullptr;
  }
  if (const std::size_t alignment = context_->facts().sub_buffer_alignment; region.origin % alignment != 0) {
    fail(ErrorCode::invalid_argument,
         "a kernel's argument on {} must be aligned to {} bytes, and this one is {} past that: align it, or "
         "give the kernel an offset",
         context_->info().name, alignment, region.origin % alignment);
  }
  Owned<cl_mem> part =
      own(create(api().clCreateSubBuffer, whole, CL_MEM_READ_WRITE, CL_BUFFER_CREATE_TYPE_REGION, &region),
          api().clReleaseMemObject);
  set_value(kernel, index, part.get());
  return part;
}

std::shared_ptr<void> Arguments::reach(Range range) {
  if (context_->info().uses_host_pointers) return nullptr;
  if (const std::size_t most_bytes = context_->facts().most_bytes; range.bytes > most_bytes) {
    fail(ErrorCode::unsupported, "it has a cap of {} per buffer", format_size(most_bytes));
  }
  const auto buffer =
      own(create(api().clCreateBuffer, context_->handle(), CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR,
                 range.bytes, pointer_to(range.address)),
          api().clReleaseMemObject);
  probe(range, buffer.get());
  host_pages_->add({.range = range, .handle = buffer.get()});
  return {pointer_to(range.address),
          [pages = host_pages_, buffer](void* start) { pages->remove(address_of(start)); }};
}

/// A runtime may give kernels a copy of such a buffer, or its pages at another address. So the kernel's
/// answer is read straight from the pages, without the mapping that would bring a copy up to date.
void Arguments::probe(Range range, cl_mem buffer) {
  constexpr std::uint64_t token = 0x706C696D736F6C6C;
  constexpr std::size_t one_item = 1;
  auto* words = static_cast<std::uint64_t*>(pointer_to(range.address));
  const std::uint64_t last = (range.bytes / sizeof token) - 1;

  const std::lock_guard lock{probe_mutex_};
  if (!probe_kernel_) probe_kernel_ = build_probe(*context_);
  const ScopeExit wipe{[&] { words[0] = words[1] = words[last] = 0; }};
  words[0] = token;
  set_value(probe_kernel_.get(), 0, buffer);
  set_value(probe_kernel_.get(), 1, last);
  submit(api().clEnqueueNDRangeKernel, context_->internal_queue(), probe_kernel_.get(), 1U, nullptr,
         &one_item, nullptr);
  await(end_of(context_->internal_queue()));
  if (words[last] != token) fail(ErrorCode::unsupported, "its kernels work on a copy of the host's pages");
  if (words[1] != range.address) {
    fail(ErrorCode::unsupported, "its kernels see the host's pages at another address");
  }
}

}  // namespace plimsoll::detail::ocl
