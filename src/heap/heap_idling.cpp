// What a thread in the background may do to a heap.

#include "heap/heap.hpp"

namespace plimsoll::detail {
namespace {

bool gives_back_quietly(const Store& store) {
  // Freeing a plain allocation there waits for the whole device, and would ruin a capture.
  const bool stalls = store.driver.family() == "cuda" || store.driver.family() == "hip";
  return !store.has_initial_bytes && !store.backing->is_frozen() &&
         (store.backing->releases_cheaply() || !stalls);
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
  pending_work(Scope::account).let_land(landing_patience);
  const std::lock_guard lock{mutex_};
  std::size_t released = 0;
  for_each_heap(Scope::account, [&](Heap& heap) {
    if (released >= bytes || !gives_back_quietly(heap.store_) || heap.store_.driver.is_gone()) return;
    released += heap.release_pages(bytes - released);
    heap.store_.footprint.restart(heap.store_.lanes.live_bytes());
  });
  return released;
}

}  // namespace plimsoll::detail
