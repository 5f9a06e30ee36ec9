#include "library/driver/sycl/module/sycl_usm.hpp"

#include <ur_api.h>

#include <sycl/usm.hpp>
#include <sycl/usm/usm_pointer_info.hpp>

#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {
namespace {

constexpr std::size_t usm_alignment = 256;

sycl::usm::alloc usm_kind_of(MemoryKind kind) noexcept {
  if (kind == MemoryKind::pinned) return sycl::usm::alloc::host;
  return kind == MemoryKind::managed ? sycl::usm::alloc::shared : sycl::usm::alloc::device;
}

/// Managed memory does not count, as the runtime may move it out.
std::size_t bytes_on_device(std::size_t bytes, MemoryKind kind) noexcept {
  return usm_kind_of(kind) == sycl::usm::alloc::device ? bytes : 0;
}

}  // namespace

Address SyclUsm::allocate(std::size_t bytes, MemoryKind kind) {
  if (!info_.has(kind)) fail(ErrorCode::unsupported, "{} has only {}", info_.name, info_.memory_model);
  const std::size_t counted = bytes_on_device(bytes, kind);
  // A runtime that allocates lazily would grant more than there is, and fail at some later launch.
  const bool fits = counted <= excess(info_.total_bytes, taken_bytes_.fetch_add(counted));
  ScopeExit undo{[&] { note_returned(counted); }};
  const void* pointer = !fits ? nullptr : sycl_runtime::checked("allocate memory", [&] {
    return sycl::aligned_alloc(usm_alignment, bytes, place_->device, place_->context, usm_kind_of(kind));
  });
  if (pointer == nullptr) throw DriverOutOfMemory{fmt::format("{} refused {} bytes", info_.name, bytes)};
  undo.dismiss();
  return address_of(pointer);
}

void SyclUsm::free(Range range, MemoryKind kind) noexcept {
  sycl_runtime::quietly([&] { sycl::free(pointer_to(range.address), place_->context); });
  note_returned(bytes_on_device(range.bytes, kind));
}

void SyclUsm::advise(const Chunk& chunk, SyclQueue& idle) const noexcept {
  if (place_->device.get_backend() == sycl::backend::opencl) return;  // Its USM defines no advice.
  const auto give = [&](ur_usm_advice_flag_t advice) {
    sycl_runtime::quietly([&] {
      idle.mem_advise(pointer_to(chunk.range.address), chunk.range.bytes, static_cast<int>(advice)).wait();
    });
  };
  give(chunk.kind.affinity == Affinity::host ? UR_USM_ADVICE_FLAG_SET_PREFERRED_LOCATION_HOST
                                             : UR_USM_ADVICE_FLAG_SET_PREFERRED_LOCATION);
  if (chunk.kind.is_read_mostly) give(UR_USM_ADVICE_FLAG_SET_READ_MOSTLY);
}

std::optional<std::size_t> SyclUsm::measure_free_bytes(const sycl::device& device) noexcept {
  std::optional<std::size_t> bytes;
  // Level Zero answers through Sysman, which an integrated card may lack and a user may not be allowed.
  sycl_runtime::quietly([&] {
    if (device.has(sycl::aspect::ext_intel_free_memory))
      bytes = device.get_info<sycl::ext::intel::info::device::free_memory>();
  });
  return bytes;
}

std::size_t SyclUsm::free_bytes() const {
  sycl_runtime::refuse_if_gone();
  return std::min(measure_free_bytes(place_->device).value_or(excess(info_.total_bytes, taken_bytes_)),
                  info_.total_bytes);
}

ForeignMemory SyclUsm::classify(Address address) const {
  return sycl_runtime::checked("look a pointer up", [&] {
    const sycl::usm::alloc kind = sycl::get_pointer_type(pointer_to(address), place_->context);
    if (kind == sycl::usm::alloc::unknown) return ForeignMemory::unknown;
    if (kind == sycl::usm::alloc::host) return ForeignMemory::pinned;
    const bool is_ours = sycl::get_pointer_device(pointer_to(address), place_->context) == place_->device;
    return is_ours ? ForeignMemory::device : ForeignMemory::other_device;
  });
}

}  // namespace plimsoll::detail
