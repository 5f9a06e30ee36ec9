#include "library/device/arena_set.hpp"

#include <plimsoll/size.hpp>

#include "library/driver/runtime_task.hpp"
#include "support/base/error.hpp"

namespace plimsoll::detail {

ArenaHeap::ArenaHeap(Driver& driver, std::size_t bytes, Range borrowed)
    : group{bytes},
      heap{{fmt::format("{} of {}", borrowed.bytes == 0 ? "a reservation" : "wrapped memory",
                        driver.info().name)},
           driver,
           group,
           borrowed.bytes == 0 ? make_backing(driver, group.account())
                               : make_borrowed_backing(driver, group.account(), borrowed)},
      memory{heap.become_arena()},
      is_reservation{borrowed.bytes == 0} {}

std::shared_ptr<ArenaHeap> ArenaSet::reserve(std::size_t bytes) {
  if (bytes == 0) fail(ErrorCode::invalid_argument, "cannot reserve zero bytes");
  if (bytes > largest_block_bytes) device_heap_.refuse(bytes);
  bytes = round_up(bytes, driver_.info().page_bytes);
  collect(false);
  std::shared_ptr<ArenaHeap> arena;
  auto charge =
      device_heap_.reserve(bytes, [&] { arena = std::make_shared<ArenaHeap>(driver_, bytes, Range{}); });
  arena->charge = std::move(charge);
  try {
    if (driver_.info().has_pointers) driver_.commit(arena->memory);  // It takes long, so no lock is held.
  } catch (const Error& error) {
    give_back(*arena);
    throw OutOfMemory{{bytes, device_heap_.budget_bytes(), bytes},
                      fmt::format("out of memory on {}: cannot reserve {}. The device itself has no more: {}",
                                  driver_.info().name, format_size(bytes), error.what())};
  }
  add(arena);
  return arena;
}

std::shared_ptr<ArenaHeap> ArenaSet::wrap(Range memory) {
  if (!driver_.info().has_pointers)
    fail(ErrorCode::unsupported, "{} has no pointers to wrap", driver_.info().name);
  const Address first = align_up(memory.address, granule_bytes);
  const Range usable{first, excess(round_down(memory.end(), granule_bytes), first)};
  if (first == 0 || memory.bytes > largest_block_bytes || usable.bytes == 0) {
    fail(ErrorCode::invalid_argument, "cannot wrap {} bytes at {:#x}: they hold no block of {} aligned bytes",
         memory.bytes, memory.address, granule_bytes);
  }
  collect(false);
  auto arena = std::make_shared<ArenaHeap>(driver_, usable.bytes, usable);
  add(arena);
  return arena;
}

void ArenaSet::give_back(ArenaHeap& reservation) {
  // The pages go back before the charge ends, whoever still holds the object.
  reservation.heap.release_arena();
  reservation.charge = nullptr;
}

std::size_t ArenaSet::collectable_bytes() const {
  std::size_t bytes = 0;
  for (const auto& arena : all()) {
    if (arena->has_handle || !arena->is_reservation) continue;
    const Statistics statistics = arena->group.statistics();
    if (statistics.live_blocks == 0 && statistics.graph_bytes == 0) bytes += arena->memory.bytes;
  }
  return bytes;
}

void ArenaSet::add(const std::shared_ptr<ArenaHeap>& arena) {
  const std::unique_lock lock{mutex_};
  arenas_.push_back(arena);
  if (arena->is_reservation) reservations_.emplace(arena->memory.address, arena.get());
  ++count_;
  if (!arena->is_reservation) ++wrapped_count_;
}

void ArenaSet::close(std::shared_ptr<ArenaHeap> arena) noexcept {
  if (!arena->is_reservation) {
    attempt([&] { arena->heap.drain(); });
    driver_.set_poisoned(arena->memory, false);
  }
  ++closed_count_;
  arena->has_handle = false;
  arena = nullptr;
  attempt([&] { collect(false); });
}

std::vector<std::shared_ptr<ArenaHeap>> ArenaSet::all() const {
  const std::shared_lock lock{mutex_};
  return {arenas_.rbegin(), arenas_.rend()};
}

std::size_t ArenaSet::collect(bool wait_for_work) {
  if (closed_count_ == 0) return 0;
  std::size_t bytes = 0;
  for (const auto& arena : all()) {
    if (arena->has_handle) continue;
    Statistics statistics = arena->group.statistics();
    if (statistics.live_blocks == 0 && wait_for_work && !is_in_runtime_task()) {
      arena->heap.drain();
      statistics = arena->group.statistics();
    }
    if (statistics.cached_bytes != statistics.held_bytes) continue;
    {
      const std::unique_lock lock{mutex_};
      if (std::erase(arenas_, arena) == 0) continue;
      --count_;
      --closed_count_;
      if (arena->is_reservation) reservations_.erase(arena->memory.address);
      if (!arena->is_reservation) --wrapped_count_;
    }
    if (!arena->is_reservation) continue;
    give_back(*arena);
    bytes += arena->memory.bytes;
  }
  return bytes;
}

}  // namespace plimsoll::detail
