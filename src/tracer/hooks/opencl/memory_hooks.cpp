// Buffers, images, SVM and USM, and the questions about a device's capacity.

#include <algorithm>

#include "support/base/error.hpp"
#include "tracer/hooks/opencl/layer.hpp"

namespace plimsoll::tracer::opencl {
namespace {

constinit std::atomic<bool> lacks_destructor_callbacks{false};

/// The status is the last argument.
template <class... Args>
void tell_status(const std::tuple<Args...>& args, cl_int status) noexcept {
  if (cl_int* const place = std::get<sizeof...(Args) - 1>(args)) *place = status;
}

template <class Function, class Args>
Outcome try_to_make(TracedBlock& block, const Function& function, const Args& args) {
  const auto [made, status] = call_for_status(function, args);
  return queues::outcome_of(
      block, made,
      is_out_of_memory(status) || status == CL_OUT_OF_RESOURCES || status == CL_INVALID_BUFFER_SIZE);
}

/// Returns null for a request that is not traced.
const queues::Device* device_for(const Call& call, Handle context, Handle device = nullptr) noexcept {
  const queues::Device* found = nullptr;
  if (!call) return nullptr;
  detail::attempt([&] {
    found = device != nullptr ? state().devices().find(device) : state().devices().of_context(context);
  });
  return found;
}

TracedBlock new_object(Handle context, const queues::Device& device, cl_bitfield flags,
                       Event::Source source) {
  return queues::new_object(context, device, source, (flags & CL_MEM_USE_HOST_PTR) != 0,
                            (flags & CL_MEM_ALLOC_HOST_PTR) != 0);
}

template <std::size_t FlagsAt, class Function, class Args>
Outcome make_on_host(TracedBlock& block, const Function& function, Args args) {
  std::get<FlagsAt>(args) |= CL_MEM_ALLOC_HOST_PTR;
  return try_to_make(block, function, args);
}

void end_of_object(cl_mem object, void* /*data*/) {
  if (is_traced()) state().memory().remove(object_name(object));
}

/// Gives the program its buffer or image, or the budget's refusal.
template <class Args>
cl_mem answer_with_object(const TracedBlock& block, Outcome outcome, const Args& args) {
  auto* const object = static_cast<cl_mem>(detail::pointer_to(block.address));
  if (outcome == Outcome::refused_by_budget) tell_status(args, CL_MEM_OBJECT_ALLOCATION_FAILURE);
  if (object != nullptr &&
      next.clSetMemObjectDestructorCallback(object, end_of_object, nullptr) != CL_SUCCESS)
    lacks_destructor_callbacks = true;
  return object;
}

/// The size follows the flags.
template <auto Member, std::size_t FlagsAt>
void hook_buffer() {
  install(next.*Member, [](cl_context context, auto... rest) -> cl_mem {
    const Call call;
    const std::tuple args{context, rest...};
    const std::size_t bytes = std::get<FlagsAt + 1>(args);
    const queues::Device* const device = device_for(call, context);
    if (device == nullptr || bytes == 0) return std::apply(next.*Member, args);
    TracedBlock block = new_object(context, *device, std::get<FlagsAt>(args), Event::Source::plain);
    block.bytes = bytes;
    const Outcome outcome = state().memory().allocate(
        block, [&] { return try_to_make(block, next.*Member, args); },
        [&] { return make_on_host<FlagsAt>(block, next.*Member, args); });
    return answer_with_object(block, outcome, args);
  });
}

/// Only the runtime knows the size of an image or a pipe, so one that does not fit is made and taken back.
template <auto Member, std::size_t FlagsAt>
void hook_image() {
  install(next.*Member, [](cl_context context, auto... rest) -> cl_mem {
    const Call call;
    const std::tuple args{context, rest...};
    const queues::Device* const device = device_for(call, context);
    if (device == nullptr) return std::apply(next.*Member, args);
    TracedBlock block = new_object(context, *device, std::get<FlagsAt>(args), Event::Source::image);
    Outcome outcome = try_to_make(block, next.*Member, args);
    if (outcome != Outcome::served)
      return answer_with_object(block, state().memory().finish(block, outcome, {}), args);

    auto* const image = static_cast<cl_mem>(detail::pointer_to(block.address));
    if (auto* whole = info_query(next.clGetMemObjectInfo, CL_MEM_ASSOCIATED_MEMOBJECT).value<Handle>(image)) {
      detail::attempt([&] { state().blocks().add_part(image, whole, 0); });
      return image;
    }
    block.bytes = info_query(next.clGetMemObjectInfo, CL_MEM_SIZE).value<std::size_t>(image);
    if (!state().memory().reserve(block, true)) {
      next.clReleaseMemObject(image);
      block.address = 0;
      outcome = Outcome::refused_by_budget;
    }
    outcome = state().memory().finish(block, outcome,
                                      [&] { return make_on_host<FlagsAt>(block, next.*Member, args); });
    return answer_with_object(block, outcome, args);
  });
}

cl_mem create_sub_buffer(cl_mem whole, cl_bitfield flags, cl_uint type, const void* region, cl_int* status) {
  cl_mem part = next.clCreateSubBuffer(whole, flags, type, region, status);
  if (part == nullptr || !is_traced()) return part;
  const std::size_t offset =
      type == CL_BUFFER_CREATE_TYPE_REGION ? static_cast<const cl_buffer_region*>(region)->origin : 0;
  detail::attempt([&] { state().blocks().add_part(part, whole, offset); });
  return part;
}

/// References are counted within other calls too: SYCL and the program's callbacks share the program's
/// objects.
cl_int release_memory_object(cl_mem object) {
  BudgetCounter::Charge charge;
  if (Handle whole = is_traced() ? state().blocks().release_object(object) : nullptr) {
    state().blocks().mark_released(object_name(whole));
    if (lacks_destructor_callbacks) charge = state().memory().remove(object_name(whole));
  }
  return next.clReleaseMemObject(object);
}

void* allocate_svm(cl_context context, cl_bitfield flags, std::size_t bytes, cl_uint alignment) {
  const Call call;
  const queues::Device* const device = device_for(call, context);
  if (device == nullptr || bytes == 0) return next.clSVMAlloc(context, flags, bytes, alignment);
  const bool is_fine = (flags & CL_MEM_SVM_FINE_GRAIN_BUFFER) != 0;
  const auto abilities =
      info_query(next.clGetDeviceInfo, CL_DEVICE_SVM_CAPABILITIES).value<cl_bitfield>(device->handle);
  TracedBlock block{.device = *device,
                    .context = context,
                    .bytes = bytes,
                    .alignment = alignment,
                    .kind = is_fine ? MemoryKind::managed : MemoryKind::device};
  const auto on_device = [&] {
    // Null is the only answer, also to programs that probe for what the device can do.
    const cl_bitfield needed = is_fine ? CL_DEVICE_SVM_FINE_GRAIN_BUFFER : CL_DEVICE_SVM_COARSE_GRAIN_BUFFER;
    return queues::outcome_of(block, next.clSVMAlloc(context, flags, bytes, alignment),
                              (abilities & needed) != 0);
  };
  // Fine-grained SVM is what the host holds and the device reaches.
  const auto on_host = [&] {
    return queues::outcome_of(
        block, next.clSVMAlloc(context, flags | CL_MEM_SVM_FINE_GRAIN_BUFFER, bytes, alignment));
  };
  const bool can_overflow = (abilities & CL_DEVICE_SVM_FINE_GRAIN_BUFFER) != 0;
  state().memory().allocate(block, std::cref(on_device), can_overflow ? std::cref(on_host) : Attempt{});
  return detail::pointer_to(block.address);
}

void free_svm(cl_context context, void* pointer) {
  const auto charge = is_traced() ? state().memory().remove(pointer_name(pointer)) : nullptr;
  next.clSVMFree(context, pointer);
}

template <auto Member>
cl_int free_usm(cl_context context, void* pointer) {
  const SharedBlock block = is_traced() ? state().blocks().begin_free(pointer_name(pointer)) : nullptr;
  const cl_int status = (next.*Member)(context, pointer);
  if (block) state().blocks().end_free(block, status == CL_SUCCESS);
  return status;
}

template <class Make>
void* allocate_usm(MemoryKind kind, cl_context context, Handle on, std::size_t bytes, cl_uint alignment,
                   cl_int* status, Make make) {
  const Call call;
  const queues::Device* const device = device_for(call, context, on);
  if (device == nullptr || bytes == 0) return make(status);
  TracedBlock block{.device = *device, .bytes = bytes, .alignment = alignment, .kind = kind};
  const auto on_device = [&] { return try_to_make(block, make, std::tuple{status}); };
  const auto on_host = [&] {
    auto* const platform =
        static_cast<cl_platform_id>(state().runtime().device_platform.value<Handle>(device->handle));
    auto* const allocate = reinterpret_cast<decltype(next.clHostMemAllocINTEL)::Signature*>(
        next.clGetExtensionFunctionAddressForPlatform(platform, next.clHostMemAllocINTEL.name));
    return queues::outcome_of(
        block, allocate != nullptr ? allocate(context, nullptr, bytes, alignment, status) : nullptr);
  };
  const Outcome outcome = state().memory().allocate(block, std::cref(on_device), std::cref(on_host));
  if (outcome == Outcome::refused_by_budget && status != nullptr) *status = CL_MEM_OBJECT_ALLOCATION_FAILURE;
  return detail::pointer_to(block.address);
}

template <auto Member, MemoryKind Kind>
void* allocate_usm_on(cl_context context, cl_device_id device, const cl_bitfield* properties,
                      std::size_t bytes, cl_uint alignment, cl_int* status) {
  return allocate_usm(Kind, context, device, bytes, alignment, status, [&](cl_int* own) {
    return (next.*Member)(context, device, properties, bytes, alignment, own);
  });
}

void* allocate_host_usm(cl_context context, const cl_bitfield* properties, std::size_t bytes,
                        cl_uint alignment, cl_int* status) {
  return allocate_usm(MemoryKind::pinned, context, nullptr, bytes, alignment, status, [&](cl_int* own) {
    return next.clHostMemAllocINTEL(context, properties, bytes, alignment, own);
  });
}

cl_int answer_from_budget(cl_device_id device, cl_uint what, std::size_t room, void* answer,
                          std::size_t* answer_bytes) {
  const cl_int status = next.clGetDeviceInfo(device, what, room, answer, answer_bytes);
  const bool is_free = what == CL_DEVICE_GLOBAL_FREE_MEMORY_AMD;
  if (!is_free && what != CL_DEVICE_GLOBAL_MEM_SIZE && what != CL_DEVICE_MAX_MEM_ALLOC_SIZE) return status;
  const Call call;
  if (!call || status != CL_SUCCESS || answer == nullptr) return status;
  detail::attempt([&] {
    using enum queues::Capacity;
    const auto ceiling = state().devices().ceiling(
        device, is_free ? free : (what == CL_DEVICE_GLOBAL_MEM_SIZE ? total : largest_block));
    if (!ceiling) return;
    // AMD's answer is all that is free, and then the largest free block.
    for (std::size_t index = 0; index < std::min<std::size_t>(is_free ? 2 : 1, room / sizeof(cl_bitfield));
         ++index) {
      cl_bitfield& value = static_cast<cl_bitfield*>(answer)[index];
      value = std::min(value, is_free ? *ceiling / 1024 : *ceiling);
    }
  });
  return status;
}

}  // namespace

void free_svm_in_queue(cl_command_queue /*queue*/, cl_uint count, void** pointers, void* context) {
  for (void* pointer : std::span{pointers, count}) free_svm(static_cast<cl_context>(context), pointer);
}

void hook_memory() {
  hook_buffer<&NextLayer::clCreateBuffer, 1>();
  hook_buffer<&NextLayer::clCreateBufferWithProperties, 2>();
  hook_buffer<&NextLayer::clCreateBufferWithPropertiesINTEL, 2>();
  hook_image<&NextLayer::clCreateImage, 1>();
  hook_image<&NextLayer::clCreateImageWithProperties, 2>();
  hook_image<&NextLayer::clCreateImage2D, 1>();
  hook_image<&NextLayer::clCreateImage3D, 1>();
  hook_image<&NextLayer::clCreatePipe, 1>();
  install(next.clCreateSubBuffer, create_sub_buffer);
  install(next.clRetainMemObject, [](cl_mem object) {
    if (is_traced()) state().blocks().retain_object(object);
    return next.clRetainMemObject(object);
  });
  install(next.clReleaseMemObject, release_memory_object);

  install(next.clSVMAlloc, allocate_svm);
  install(next.clSVMFree, free_svm);
  install(next.clHostMemAllocINTEL, allocate_host_usm);
  install(next.clDeviceMemAllocINTEL, allocate_usm_on<&NextLayer::clDeviceMemAllocINTEL, MemoryKind::device>);
  install(next.clSharedMemAllocINTEL,
          allocate_usm_on<&NextLayer::clSharedMemAllocINTEL, MemoryKind::managed>);
  install(next.clMemFreeINTEL, free_usm<&NextLayer::clMemFreeINTEL>);
  install(next.clMemBlockingFreeINTEL, free_usm<&NextLayer::clMemBlockingFreeINTEL>);
  install(next.clGetDeviceInfo, answer_from_budget);
}

}  // namespace plimsoll::tracer::opencl
