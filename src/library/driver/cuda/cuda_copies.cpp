// CudaDriver's fills and copies, within a device and with its peers.

#include <algorithm>
#include <cstring>

#include "library/driver/cuda/cuda_driver.hpp"

namespace plimsoll::detail {
namespace {

template <class CopyRun>
void copy_each_row(const Copy& rows, CopyRun copy_run) {
  for (std::size_t index = 0; index < rows.count; ++index) {
    const Copy row = rows.rows(index, 1);
    copy_run(row.to, row.from, row.bytes);
  }
}

/// The driver whose device holds `address` in memory of its own, if that is `driver`.
const CudaDriver* holder_of(Driver& driver, Address address) {
  const auto chunk = driver.allocations().find(address);
  const bool is_own =
      chunk && (chunk->kind.memory == MemoryKind::device || chunk->kind.memory == MemoryKind::shareable);
  return is_own ? dynamic_cast<const CudaDriver*>(&driver) : nullptr;
}

}  // namespace

void CudaDriver::fill(NativeStream stream, Range range, std::uint8_t value) {
  context_->checked(api_.fill, range.address, value, range.bytes, stream);
}

bool CudaDriver::is_pinned(Address address) {
  const auto chunk = allocations().find(address);
  return chunk ? chunk->kind.memory == MemoryKind::pinned : classify(address) == ForeignMemory::pinned;
}

template <class CopyRun>
void CudaDriver::copy_rows(NativeStream stream, const Copy& rows, CopyRun copy_run) {
  if (rows.total_bytes() == 0) return;
  const auto [least_pitch, most_pitch] = std::minmax(rows.to_pitch, rows.from_pitch);
  if (rows.count == 1 || (least_pitch == rows.bytes && most_pitch == rows.bytes)) {
    copy_run(rows.to, rows.from, rows.total_bytes());
    return;
  }
  if (least_pitch >= rows.bytes && most_pitch <= device_.max_pitch_bytes) {
    const cu::Copy2D all{.from = {.device = rows.from, .pitch = rows.from_pitch},
                         .to = {.device = rows.to, .pitch = rows.to_pitch},
                         .width_bytes = rows.bytes,
                         .height = rows.count};
    // Within a device, the driver may refuse any pitch that it did not choose itself.
    if (const cu::Result result = context_->call(api_.copy_2d, &all, stream); result != cu::invalid_value) {
      api_.check(result, api_.copy_2d.name);
      return;
    }
  }
  copy_each_row(rows, copy_run);
}

void CudaDriver::copy(NativeStream stream, const Copy& copy) {
  // From host to host the driver would make the caller wait for the stream, pinned or not.
  if (is_pinned(copy.to) && is_pinned(copy.from) && !is_capturing(stream)) {
    enqueue(stream, [copy] {
      copy_each_row(copy, [](Address to, Address from, std::size_t bytes) {
        std::memmove(pointer_to(to), pointer_to(from), bytes);
      });
    });
    return;
  }
  copy_rows(stream, copy, [&](Address to, Address from, std::size_t bytes) {
    context_->checked(api_.copy, to, from, bytes, stream);
  });
}

bool CudaDriver::gather(NativeStream stream, std::span<const Copy> copies) {
  return helpers_.gather.run(stream, copies);
}

bool CudaDriver::can_reach(const CudaDriver& owner) const {
  int is_possible = 0;
  context_->checked(api_.can_access_peer, &is_possible, device_.handle, owner.device_.handle);
  return is_possible != 0;
}

bool CudaDriver::reach(CudaDriver& owner) {
  const std::uint64_t bit = std::uint64_t{1} << (static_cast<unsigned>(owner.device_.handle) % 64U);
  const bool is_known = owner.device_.handle == device_.handle || (reached_devices_ & bit) != 0;
  if (is_known && owner.mappings_->has_user(device_.handle)) return true;
  if (!can_reach(owner)) return false;
  const cu::Result result = context_->call(api_.enable_peer, owner.context_->handle(), 0U);
  if (result != cu::success && result != cu::peer_access_already_enabled) return false;
  reached_devices_ |= bit;
  return owner.mappings_->add_user(device_.handle);
}

bool CudaDriver::share_pages_with(Driver& peer) {
  const auto* other = dynamic_cast<const CudaDriver*>(&peer);
  return other != nullptr && &other->api_ == &api_ && other->can_reach(*this) &&
         mappings_->add_user(other->device_.handle);
}

bool CudaDriver::connect(Driver& peer) {
  auto* other = dynamic_cast<CudaDriver*>(&peer);
  // Both ways, as the driver chooses which of the devices does a copy.
  return other != nullptr && &other->api_ == &api_ && reach(*other) && other->reach(*this);
}

void CudaDriver::copy_with_peer(NativeStream stream, const Copy& rows, Driver& to, Driver& from) {
  const CudaDriver* target = holder_of(to, rows.to);
  const CudaDriver* source = holder_of(from, rows.from);
  // The peer call takes only device memory, and cannot be captured. Once connected, a plain copy reaches as
  // far.
  if (target == nullptr || source == nullptr || is_capturing(stream)) {
    copy(stream, rows);
    return;
  }
  copy_rows(stream, rows, [&](Address to_address, Address from_address, std::size_t bytes) {
    context_->checked(api_.copy_peer, to_address, target->context_->handle(), from_address,
                      source->context_->handle(), bytes, stream);
  });
}

}  // namespace plimsoll::detail
