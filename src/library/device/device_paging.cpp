// This file serves a device's blocks that may overflow, where there is a pager.

#include "library/device/block_lookup.hpp"
#include "library/residency/pager.hpp"
#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {

Address DeviceCore::try_place_paged(Request request, const StreamRef& stream, bool may_overflow) {
  Heap& heap = overflow_.paged_heap();
  Pager& pager = *overflow_.pager();
  // The heap would hand out any number of addresses.
  if (request.bytes > budget_bytes() && (!may_overflow || request.bytes > pager.room_bytes())) return 0;
  request.size_class = heap.class_for(request.bytes);
  Address address = place(heap, request, stream, {});
  ScopeExit undo{[&] {
    if (address != 0) return_untraced(address, stream);
  }};
  const auto admit = [&](bool overflows) { return pager.admit({address, request.bytes}, overflows); };
  const Pager::Admission first = admit(false);
  if (first == Pager::Admission::lacks_gate) {
    // A page whose work has finished needs no gate to give up its memory, if the heap releases it.
    return_untraced(std::exchange(address, 0), stream);
    heap.trim(false);
    address = place(heap, request, stream, {});
  }
  if (first != Pager::Admission::done) {
    heap_group_->trim_quietly(request.bytes);
    pager.trim_others();
    if (admit(may_overflow) != Pager::Admission::done) return 0;
  }
  undo.dismiss();
  return address;
}

Address DeviceCore::place_paged(const Request& request, const StreamRef& stream) {
  if (const Address address = try_place_paged(request, stream, true)) return address;
  // A callback that asks for more tries than this is not freeing anything.
  constexpr unsigned most_callbacks = 16;
  const bool may_wait = fast_id(stream) != 0;
  for (unsigned callbacks = 0;; ++callbacks) {
    trim({.wait = may_wait});
    overflow_.pager()->trim_others();
    if (const Address address = try_place_paged(request, stream, true)) return address;
    OutOfMemory refusal = overflow_.pager()->refusal_of(request);
    if (callbacks == most_callbacks || PressureHandler::is_running() ||
        !pressure_handler_.reclaim(refusal.shortage(), request.bytes)) {
      throw std::move(refusal);
    }
  }
}

Address DeviceCore::take_paged(std::size_t bytes, std::size_t alignment, LabelId label, bool may_overflow) {
  const Request request{bytes, align_up(bytes, alignment), alignment, label, SizeClass::large, false};
  return may_overflow ? place_paged(request, owned_streams_.idle())
                      : try_place_paged(request, owned_streams_.idle(), false);
}

bool DeviceCore::free_paged(Address address, const StreamRef& stream, std::optional<ActiveStream> active) {
  Pager* pager = overflow_.pager();
  return pager != nullptr && pager->free(address, stream.is_cache(), [&] {
    if (!active && !driver_->is_gone()) active = streams_.activate_for_use(stream);
    SyncPoints outside_work;
    overflow_.paged_heap().deallocate(address, active ? &*active : nullptr, &outside_work);
    return outside_work;
  });
}

bool DeviceCore::move_paged(Range range, Affinity to) {
  const auto block = find_block(*this, range.address);
  if (!block || range.bytes > block->range.end() - range.address ||
      (block->kind != MemoryKind::device && !block->has_overflowed)) {
    return false;
  }
  sleepers_.refuse_if_asleep(range);
  if (Pager* pager = overflow_.pager())
    pager->move(range, to == Affinity::host ? PageKind::Location::host : PageKind::Location::device);
  return true;
}

void DeviceCore::pin(Address address) noexcept {
  if (Pager* pager = overflow_.pager()) pager->pin(address);
}

}  // namespace plimsoll::detail
