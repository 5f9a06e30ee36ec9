// Buffers, images, SVM and USM, and the questions about a device's capacity.

#include <algorithm>
#include <cstring>

#include "support/base/error.hpp"
#include "tracer/hooks/opencl/layer.hpp"

namespace plimsoll::inject::opencl {
namespace {

using mirror::Request;

constinit std::atomic<bool> lacks_destructor_callbacks{false};

/// The status is the last argument.
template <class... Args>
void tell_status(const std::tuple<Args...>& args, Int status) noexcept {
  if (Int* const place = std::get<sizeof...(Args) - 1>(args)) *place = status;
}

template <class Function, class Args>
mirror::Attempt try_to_make(const Function& function, const Args& args) {
  const auto [made, status] = call_for_status(function, args);
  return {made,
          is_out_of_memory(status) || status == ocl::out_of_resources || status == ocl::invalid_buffer_size};
}

/// Null unless the request is one to follow.
const mirror::Device* device_for(const Call& call, Handle context, Handle device = nullptr) noexcept {
  const mirror::Device* found = nullptr;
  if (!call) return nullptr;
  detail::attempt([&] {
    found = device != nullptr ? state().devices().find(device) : state().devices().of_context(context);
  });
  return found;
}

Request request_with_flags(Handle context, const mirror::Device* device, Bits flags, Size bytes,
                           Event::Source source) noexcept {
  Request request = mirror::request_for_object(context, device, source, (flags & ocl::use_host_pointer) != 0,
                                               (flags & ocl::allocate_on_host) != 0);
  request.bytes = bytes;
  return request;
}

void end_of_object(Handle object, void* /*data*/) {
  if (is_traced()) state().blocks().remove(object);
}

template <std::size_t FlagsAt, class Function, class Args>
Handle settle_object(mirror::Blocks::Ticket ticket, mirror::Attempt attempt, const Function& function,
                     Args args) {
  const bool is_granted = ticket.is_granted;
  Handle object = state().blocks().settle(std::move(ticket), attempt, [&] {
    std::get<FlagsAt>(args) |= ocl::allocate_on_host;
    return std::apply(function, args);
  });
  if (object == nullptr) {
    if (!is_granted) tell_status(args, ocl::allocation_failure);
  } else if (next.buffer_on_end(object, reinterpret_cast<ocl::Callback>(end_of_object), nullptr) !=
             ocl::success) {
    lacks_destructor_callbacks = true;
  }
  return object;
}

/// The size follows the flags.
template <auto Member, std::size_t FlagsAt>
void hook_buffer() {
  install(next.*Member, [](Handle context, auto... rest) -> Handle {
    const Call call;
    const std::tuple args{context, rest...};
    const Size bytes = std::get<FlagsAt + 1>(args);
    const mirror::Device* const device = device_for(call, context);
    if (device == nullptr || bytes == 0) return std::apply(next.*Member, args);
    auto ticket = state().blocks().reserve(
        request_with_flags(context, device, std::get<FlagsAt>(args), bytes, Event::Source::plain));
    const auto attempt = ticket.is_granted ? try_to_make(next.*Member, args) : mirror::Attempt{};
    return settle_object<FlagsAt>(std::move(ticket), attempt, next.*Member, args);
  });
}

/// Only the runtime knows the size of an image or a pipe, so one that does not fit is made and taken back.
template <auto Member, std::size_t FlagsAt>
void hook_image() {
  install(next.*Member, [](Handle context, auto... rest) -> Handle {
    const Call call;
    const std::tuple args{context, rest...};
    const mirror::Device* const device = device_for(call, context);
    mirror::Attempt attempt = try_to_make(next.*Member, args);
    if (device == nullptr) return attempt.made;

    Size bytes = 0;
    if (Handle image = attempt.made) {
      if (auto* whole = mirror::Question{next.buffer_info.call, ocl::buffer_parent}.value<Handle>(image)) {
        detail::attempt([&] { state().blocks().add_part(image, whole, 0); });
        return image;
      }
      bytes = mirror::Question{next.buffer_info.call, ocl::buffer_bytes}.value<Size>(image);
    }
    const Request request =
        request_with_flags(context, device, std::get<FlagsAt>(args), bytes, Event::Source::image);
    if (attempt.made == nullptr) return state().blocks().settle({request, true}, attempt, nullptr);
    auto ticket = state().blocks().reserve(request);
    if (!ticket.is_granted) next.buffer_release(std::exchange(attempt.made, nullptr));
    return settle_object<FlagsAt>(std::move(ticket), attempt, next.*Member, args);
  });
}

Handle create_sub_buffer(Handle whole, Bits flags, Uint type, const void* region, Int* status) {
  Handle part = next.sub_buffer_create(whole, flags, type, region, status);
  if (part == nullptr || !is_traced()) return part;
  const Size offset = type == ocl::buffer_region ? static_cast<const ocl::Region*>(region)->offset : 0;
  detail::attempt([&] { state().blocks().add_part(part, whole, offset); });
  return part;
}

/// References are counted within other calls too: SYCL and the program's callbacks share the program's
/// objects.
Int release_memory_object(Handle object) {
  mirror::Charge charge;
  if (Handle whole = is_traced() ? state().blocks().release(object) : nullptr) {
    state().blocks().retire(whole);
    if (lacks_destructor_callbacks) charge = state().blocks().remove(whole);
  }
  return next.buffer_release(object);
}

void* allocate_svm(Handle context, Bits flags, Size bytes, Uint alignment) {
  const Call call;
  const mirror::Device* const device = device_for(call, context);
  if (device == nullptr || bytes == 0) return next.svm_allocate(context, flags, bytes, alignment);
  const bool is_fine = (flags & ocl::fine_grained) != 0;
  const Bits abilities = mirror::Question{next.device_info.call, ocl::device_svm}.value<Bits>(device->handle);
  auto ticket = state().blocks().reserve({.device = device,
                                          .bytes = bytes,
                                          .alignment = alignment,
                                          .kind = is_fine ? MemoryKind::managed : MemoryKind::device,
                                          .can_overflow = (abilities & ocl::svm_fine) != 0,
                                          .context = context});
  mirror::Attempt attempt;
  if (ticket.is_granted) {
    // Null is the only answer, also to programs that probe for what the device can do.
    attempt = {next.svm_allocate(context, flags, bytes, alignment),
               (abilities & (is_fine ? ocl::svm_fine : ocl::svm_coarse)) != 0};
  }
  // Fine-grained SVM is what the host holds and the device reaches.
  return state().blocks().settle(std::move(ticket), attempt, [&] {
    return next.svm_allocate(context, flags | ocl::fine_grained, bytes, alignment);
  });
}

void free_svm(Handle context, void* pointer) {
  const mirror::Charge charge = is_traced() ? state().blocks().remove(pointer) : nullptr;
  next.svm_free(context, pointer);
}

template <auto Member>
Int free_usm(Handle context, void* pointer) {
  const std::uint64_t id = is_traced() ? state().blocks().id_of(pointer) : 0;
  const Int status = (next.*Member)(context, pointer);
  if (id != 0 && status == ocl::success) state().blocks().remove(pointer, id);
  return status;
}

template <class Make>
void* allocate_usm(MemoryKind kind, Handle context, Handle on, Size bytes, Uint alignment, Int* status,
                   Make make) {
  const Call call;
  const mirror::Device* const device = device_for(call, context, on);
  if (device == nullptr || bytes == 0) return make(status);
  auto ticket =
      state().blocks().reserve({.device = device, .bytes = bytes, .alignment = alignment, .kind = kind});
  const bool is_granted = ticket.is_granted;
  const auto attempt = is_granted ? try_to_make(make, std::tuple{status}) : mirror::Attempt{};
  void* const pointer = state().blocks().settle(std::move(ticket), attempt, [&]() -> void* {
    auto* const platform = state().runtime().device_platform.value<Handle>(device->handle);
    void* const on_host = next.find_extension(platform, next.usm_allocate_host.name);
    using Signature = decltype(next.usm_allocate_host)::Signature;
    return on_host == nullptr
               ? nullptr
               : reinterpret_cast<Signature*>(on_host)(context, nullptr, bytes, alignment, status);
  });
  if (pointer == nullptr && !is_granted && status != nullptr) *status = ocl::allocation_failure;
  return pointer;
}

template <auto Member, MemoryKind Kind>
void* allocate_usm_on(Handle context, Handle device, const Bits* properties, Size bytes, Uint alignment,
                      Int* status) {
  return allocate_usm(Kind, context, device, bytes, alignment, status, [&](Int* own) {
    return (next.*Member)(context, device, properties, bytes, alignment, own);
  });
}

void* allocate_host_usm(Handle context, const Bits* properties, Size bytes, Uint alignment, Int* status) {
  return allocate_usm(MemoryKind::pinned, context, nullptr, bytes, alignment, status, [&](Int* own) {
    return next.usm_allocate_host(context, properties, bytes, alignment, own);
  });
}

Int answer_from_budget(Handle device, Uint what, Size room, void* answer, Size* answer_bytes) {
  const Int status = next.device_info(device, what, room, answer, answer_bytes);
  const bool is_free = what == ocl::device_free_kibibytes;
  if (!is_free && what != ocl::device_total_bytes && what != ocl::device_most_bytes) return status;
  const Call call;
  if (!call || status != ocl::success || answer == nullptr) return status;
  detail::attempt([&] {
    using enum mirror::Capacity;
    const auto ceiling = state().devices().ceiling(
        device, is_free ? free : (what == ocl::device_total_bytes ? total : largest_block));
    if (!ceiling) return;
    // AMD's answer is all that is free, and then the largest free block.
    for (Size index = 0; index < std::min<Size>(is_free ? 2 : 1, room / sizeof(Bits)); ++index) {
      Bits& value = static_cast<Bits*>(answer)[index];
      value = std::min(value, is_free ? *ceiling / 1024 : *ceiling);
    }
  });
  return status;
}

}  // namespace

void free_svm_in_queue(Handle /*queue*/, Uint count, void** pointers, void* context) {
  for (void* pointer : std::span{pointers, count}) free_svm(context, pointer);
}

void hook_memory() {
  hook_buffer<&Next::buffer_create, 1>();
  hook_buffer<&Next::buffer_create_with, 2>();
  hook_buffer<&Next::buffer_create_intel, 2>();
  hook_image<&Next::image_create, 1>();
  hook_image<&Next::image_create_with, 2>();
  hook_image<&Next::image_create_2d, 1>();
  hook_image<&Next::image_create_3d, 1>();
  hook_image<&Next::pipe_create, 1>();
  install(next.sub_buffer_create, create_sub_buffer);
  install(next.buffer_retain, [](Handle object) {
    if (is_traced()) state().blocks().retain(object);
    return next.buffer_retain(object);
  });
  install(next.buffer_release, release_memory_object);

  install(next.svm_allocate, allocate_svm);
  install(next.svm_free, free_svm);
  install(next.usm_allocate_host, allocate_host_usm);
  install(next.usm_allocate_device, allocate_usm_on<&Next::usm_allocate_device, MemoryKind::device>);
  install(next.usm_allocate_shared, allocate_usm_on<&Next::usm_allocate_shared, MemoryKind::managed>);
  install(next.usm_free, free_usm<&Next::usm_free>);
  install(next.usm_free_waiting, free_usm<&Next::usm_free_waiting>);
  install(next.device_info, answer_from_budget);
}

}  // namespace plimsoll::inject::opencl
