#include <bit>
#include <chrono>

#include "library/c_api/boundary.hpp"
#include "library/device/access.hpp"
#include "library/device/block_lookup.hpp"
#include "library/device/registry.hpp"
#include "library/malloc/malloc.hpp"
#include "library/transfer/transfer.hpp"

using namespace plimsoll::c_api;

namespace {

using plimsoll::detail::Access;
using plimsoll::detail::address_of;
using plimsoll::detail::DeviceCore;

DeviceCore& core_of(const plimsoll_device* device) { return Access::core(device_of(device)); }

plimsoll::detail::StreamRef ref_of(const plimsoll_stream* stream, const DeviceCore& core) {
  return stream != nullptr ? Access::ref(stream->value, core) : core.default_stream();
}

plimsoll::AllocateOptions convert(const plimsoll_allocate_options* given) {
  plimsoll::AllocateOptions options;
  if (given == nullptr) return options;
  const auto theirs = read_struct(given);
  if (theirs.alignment != 0) options.alignment = theirs.alignment;
  if (theirs.label != nullptr) options.label = theirs.label;
  if (theirs.arena != nullptr) options.arena = &theirs.arena->value;
  options.timeout = std::chrono::nanoseconds{std::min<std::uint64_t>(theirs.timeout_ns, INT64_MAX)};
  options.avoid_stream_waits = theirs.avoid_stream_waits != 0;
  options.kind = enumerator(theirs.kind, plimsoll::MemoryKind::shared_address, "kind");
  options.affinity = enumerator(theirs.affinity, plimsoll::Affinity::host, "affinity");
  options.read_mostly = theirs.read_mostly != 0;
  options.overflow = theirs.overflow != 0;
  return options;
}

plimsoll_block allocate_block(const plimsoll_device* device, size_t bytes, const plimsoll_stream* stream,
                              const plimsoll::AllocateOptions& options, const void* caller) {
  DeviceCore& core = core_of(device);
  return block_for_c(
      describe_block(core, core.allocate(bytes, ref_of(stream, core), options, {.caller = caller}), bytes));
}

[[gnu::noinline]] void free_anywhere(plimsoll::detail::Address address) {
  const std::vector<DeviceCore*> cores = plimsoll::detail::open_devices();
  if (std::ranges::any_of(cores, [&](DeviceCore* core) { return core->deallocate_anywhere(address); }))
    return;
  // In a forked child the block may be the parent's, whose heaps must not even be looked at.
  if (!plimsoll::detail::open_devices(true).empty()) return;
  for (DeviceCore* core : cores) {
    auto error = describe_misuse(*core, address);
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

plimsoll_status plimsoll_allocate_block(const plimsoll_device* device, size_t bytes,
                                        const plimsoll_stream* stream,
                                        const plimsoll_allocate_options* options, plimsoll_block* block) {
  const void* caller = __builtin_return_address(0);
  return guarded([&] {
    plimsoll_block& result = required(block, "block");
    result = allocate_block(device, bytes, stream, convert(options), caller);
  });
}

plimsoll_status plimsoll_allocate_pitched(const plimsoll_device* device, plimsoll_extent extent,
                                          const plimsoll_stream* stream,
                                          const plimsoll_allocate_options* options, plimsoll_block* block,
                                          plimsoll_pitch* pitch) {
  const void* caller = __builtin_return_address(0);
  return guarded([&] {
    plimsoll_block& result = required(block, "block");
    plimsoll_pitch& result_pitch = required(pitch, "pitch");
    const plimsoll::AllocateOptions ours = convert(options);
    const auto [chosen, bytes] = plimsoll::detail::lay_out(extent_from(extent), ours.alignment);
    result = allocate_block(device, bytes, stream, ours, caller);
    result_pitch = {chosen.row_bytes, chosen.slice_bytes};
  });
}

plimsoll_status plimsoll_deallocate_after(const plimsoll_device* device, void* pointer, void* event) {
  return guarded([&] {
    DeviceCore& core = core_of(device);
    if (pointer != nullptr) core.deallocate_after(address_of(pointer), event);
  });
}

plimsoll_status plimsoll_deallocate_after_all(const plimsoll_device* device, void* pointer) {
  return guarded([&] {
    DeviceCore& core = core_of(device);
    if (pointer != nullptr) core.deallocate_after_all(address_of(pointer));
  });
}

plimsoll_status plimsoll_free(void* pointer) {
  return guarded([&] {
    if (pointer != nullptr && !plimsoll::detail::malloc_heap::free(address_of(pointer)))
      free_anywhere(address_of(pointer));
  });
}

plimsoll_status plimsoll_declare_use(const plimsoll_device* device, const void* pointer,
                                     const plimsoll_stream* stream) {
  return guarded([&] {
    const plimsoll::Device& owner = device_of(device);
    owner.declare_use(pointer, stream != nullptr ? stream->value : owner.default_stream());
  });
}

plimsoll_status plimsoll_would_fit(const plimsoll_device* device, size_t bytes,
                                   const plimsoll_allocate_options* options, int* fits) {
  return guarded(
      [&] { required(fits, "fits") = core_of(device).would_fit(bytes, convert(options)) ? 1 : 0; });
}

plimsoll_status plimsoll_find_pointer(const void* pointer, plimsoll_pointer_info* info,
                                      plimsoll_device** device) {
  return guarded([&] {
    thread_local std::string label;
    const auto found = plimsoll::find_pointer(pointer);
    if (!found)
      plimsoll::detail::fail(plimsoll::ErrorCode::foreign_pointer, "{} points into no live block", pointer);
    auto handle = std::make_unique<plimsoll_device>(plimsoll_device{found->device});
    label = found->label;
    write_struct<plimsoll_pointer_info>(
        {0, found->device.info().name.c_str(), label.c_str(), block_for_c(found->block),
         static_cast<plimsoll_kind>(found->kind), static_cast<int>(found->has_overflowed)},
        required(info, "info"));
    if (device != nullptr) *device = handle.release();
  });
}

plimsoll_status plimsoll_export_block(const plimsoll_device* device, const void* pointer,
                                      plimsoll_exported_block* exported) {
  return guarded([&] {
    required(exported, "exported") =
        std::bit_cast<plimsoll_exported_block>(device_of(device).export_block(pointer));
  });
}

plimsoll_status plimsoll_import_block(const plimsoll_device* device, const plimsoll_exported_block* exported,
                                      plimsoll_block* block, plimsoll_hold** hold) {
  return create(hold, "hold", [&] {
    plimsoll_block& result = required(block, "block");
    auto imported = std::make_shared<plimsoll::ImportedBlock>(device_of(device).import_block(
        std::bit_cast<plimsoll::ExportedBlock>(required(exported, "exported"))));
    result = {imported->data(), nullptr, 0, imported->size_bytes()};
    return imported;
  });
}

plimsoll_status plimsoll_set_opencl_argument(const plimsoll_device* device, void* kernel, unsigned index,
                                             const void* pointer, plimsoll_hold** hold) {
  return create(hold, "hold", [&] { return device_of(device).bind_argument(kernel, index, pointer); });
}

void plimsoll_hold_release(plimsoll_hold* hold) { delete hold; }
