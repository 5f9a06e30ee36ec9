// What a thread in the background may do to a heap.

#include "library/heap/heap.hpp"

namespace plimsoll::detail {
namespace {

bool gives_back_quietly(const Store& store) {
  return !store.has_initial_bytes && !store.backing->is_frozen() && !store.backing->release_waits();
}

}  // namespace

Heap::Pulse Heap::pulse() {
  const std::lock_guard lock{mutex_};
  Pulse pulse;
  for_each_heap(Scope::account, [&](const Heap& heap) {
    if (!gives_back_quietly(heap.store_)) return;
    pulse.held_bytes += heap.store_.backing->pages().bytes();
    pulse.live_bytes += heap.store_.lanes.live_bytes();
    for (const Lane* lane : heap.store_.lanes.all()) pulse.allocations += lane->operations;
  });
  return pulse;
}

std::size_t Heap::trim_quietly(std::size_t bytes) {
  constexpr std::chrono::microseconds landing_patience{1000};
  // Any call on the legacy stream ruins a capture that another thread has just begun on a blocking stream.
  Marks pending;
  for (const auto& [timeline, epoch] : pending_work(Scope::account)) {
    if (timeline->fencing() == Timeline::Fencing::freely || timeline->is_fenced(epoch))
      pending.add(timeline, epoch);
  }
  pending.let_land(landing_patience);
  const std::lock_guard lock{mutex_};
  std::size_t released = 0;
  for_each_heap(Scope::account, [&](Heap& heap) {
    if (released >= bytes || !gives_back_quietly(heap.store_) || heap.store_.driver.is_gone()) return;
    heap.store_.settle(heap.store_.lanes.common());
    released += heap.release_finished_pages(bytes - released);
    heap.store_.footprint.restart(heap.store_.lanes.live_bytes());
  });
  return released;
}

}  // namespace plimsoll::detail
