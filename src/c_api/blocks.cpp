#include <chrono>

#include "c_api/boundary.hpp"
#include "device/access.hpp"
#include "device/registry.hpp"

namespace {

using plimsoll::c_api::guarded;
using plimsoll::c_api::required;
using plimsoll::detail::Access;
using plimsoll::detail::address_of;
using plimsoll::detail::DeviceCore;

DeviceCore& core_of(const plimsoll_device* device) { return Access::core(required(device, "device").value); }

plimsoll::detail::StreamRef ref_of(const plimsoll_stream* stream, const DeviceCore& core) {
  return stream != nullptr ? Access::ref(stream->value, core) : core.default_stream();
}

plimsoll::AllocateOptions convert(const plimsoll_allocate_options* given) {
  plimsoll::AllocateOptions options;
  if (given == nullptr) return options;
  const auto theirs = plimsoll::c_api::read_struct(given);
  if (theirs.alignment != 0) options.alignment = theirs.alignment;
  if (theirs.label != nullptr) options.label = theirs.label;
  if (theirs.arena != nullptr) options.arena = &theirs.arena->value;
  options.timeout = std::chrono::nanoseconds{std::min<std::uint64_t>(theirs.timeout_ns, INT64_MAX)};
  options.avoid_stream_waits = theirs.avoid_stream_waits != 0;
  return options;
}

void free_anywhere(plimsoll::detail::Address address) {
  const std::vector<DeviceCore*> cores = plimsoll::detail::open_devices();
  if (std::ranges::any_of(cores, [&](DeviceCore* core) { return core->deallocate_anywhere(address); }))
    return;
  // In a forked child the block may be the parent's, whose heaps must not even be looked at.
  if (!plimsoll::detail::open_devices(true).empty()) return;
  for (DeviceCore* core : cores) {
    auto error = core->describe_misuse(address);
    if (error.code() != plimsoll::ErrorCode::foreign_pointer) throw std::move(error);
  }
  plimsoll::detail::fail(plimsoll::ErrorCode::foreign_pointer,
                         "foreign pointer: {:#x} was not allocated by Plimsoll", address);
}

}  // namespace

[[gnu::flatten]] plimsoll_status plimsoll_allocate(const plimsoll_device* device, size_t bytes,
                                                   const plimsoll_stream* stream,
                                                   const plimsoll_allocate_options* options, void** pointer) {
  const plimsoll::detail::Site site{.caller = __builtin_return_address(0)};
  return guarded([&] {
    void*& result = required(pointer, "pointer") = nullptr;
    DeviceCore& core = core_of(device);
    result = core.allocate_pointer(bytes, ref_of(stream, core), convert(options), site);
  });
}

[[gnu::flatten]] plimsoll_status plimsoll_deallocate(const plimsoll_device* device, void* pointer,
                                                     const plimsoll_stream* stream) {
  return guarded([&] {
    DeviceCore& core = core_of(device);
    if (pointer != nullptr) core.deallocate(address_of(pointer), ref_of(stream, core));
  });
}

plimsoll_status plimsoll_free(void* pointer) {
  return guarded([&] {
    if (pointer != nullptr) free_anywhere(address_of(pointer));
  });
}

plimsoll_status plimsoll_declare_use(const plimsoll_device* device, const void* pointer,
                                     const plimsoll_stream* stream) {
  return guarded([&] {
    const plimsoll::Device& owner = required(device, "device").value;
    owner.declare_use(pointer, stream != nullptr ? stream->value : owner.default_stream());
  });
}

plimsoll_status plimsoll_would_fit(const plimsoll_device* device, size_t bytes,
                                   const plimsoll_allocate_options* options, int* fits) {
  return guarded(
      [&] { required(fits, "fits") = core_of(device).would_fit(bytes, convert(options)) ? 1 : 0; });
}
