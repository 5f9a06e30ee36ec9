#include "library/device/arena_set.hpp"

#include <plimsoll/size.hpp>

#include "library/driver/runtime_task.hpp"
#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"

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
  for (const auto& [arena, note] : leaving()) {
    if (!arena->is_reservation) continue;
    const Statistics statistics = arena->group.statistics();
    if (statistics.live_blocks == 0 && statistics.graph_bytes == 0) bytes += arena->memory.bytes;
  }
  return bytes;
}

void ArenaSet::add_place(ArenaHeap& arena, Range range) {
  Entry& entry = arenas_.at(arena.number);
  const auto place = places_.insert(range, &arena);
  ScopeExit undo{[&] { places_.erase(place); }};
  entry.places.emplace(range.address, place);
  undo.dismiss();
}

ArenaSet::FoundArenas ArenaSet::arenas_around(Address address) const {
  FoundArenas found;
  places_.for_each_meeting({address, 1}, [&](ArenaHeap* arena, auto /*place*/) { found.push_back(arena); });
  std::ranges::sort(found, std::greater{}, &ArenaHeap::number);
  return found;
}

void ArenaSet::add(const std::shared_ptr<ArenaHeap>& arena) {
  const std::unique_lock lock{mutex_};
  arena->number = ++last_number_;
  arenas_.emplace(arena->number, Entry{arena});
  add_place(*arena, arena->memory);
  ++count_;
  if (!arena->is_reservation) ++wrapped_count_;
}

void ArenaSet::note_block(ArenaHeap& arena, Range block) {
  if (arena.memory.contains(block.address)) return;
  const std::unique_lock lock{mutex_};
  add_place(arena, block);
}

void ArenaSet::note_free(std::uint64_t number, Address address) {
  {
    const std::unique_lock lock{mutex_};
    const auto known = arenas_.find(number);
    if (known == arenas_.end()) return;
    auto& [arena, places] = known->second;
    // Another thread may already have the same alias again, and then its place comes after this one.
    if (!arena->memory.contains(address)) {
      const auto oldest = places.lower_bound(address);
      places_.erase(oldest->second);
      places.erase(oldest);
    }
    if (arena->has_handle) return;
    note_leaving(number);
  }
  collect(false);
}

void ArenaSet::note_leaving(std::uint64_t number) {
  if (!arenas_.contains(number)) return;
  leaving_[number] = ++last_number_;
  has_leaving_ = true;
}

void ArenaSet::close(std::shared_ptr<ArenaHeap> arena) noexcept {
  if (!arena->is_reservation) {
    attempt([&] { arena->heap.drain(); });
    driver_.set_poisoned(arena->memory, false);
  }
  const std::uint64_t number = arena->number;
  arena->has_handle = false;
  arena = nullptr;
  attempt([&] {
    std::unique_lock lock{mutex_};
    note_leaving(number);
    lock.unlock();
    collect(false);
  });
}

std::vector<std::shared_ptr<ArenaHeap>> ArenaSet::all() const {
  const std::shared_lock lock{mutex_};
  std::vector<std::shared_ptr<ArenaHeap>> arenas;
  arenas.reserve(arenas_.size());
  for (const auto& [number, entry] : arenas_) arenas.push_back(entry.arena);
  return arenas;
}

std::vector<std::pair<std::shared_ptr<ArenaHeap>, std::uint64_t>> ArenaSet::leaving() const {
  std::vector<std::pair<std::shared_ptr<ArenaHeap>, std::uint64_t>> found;
  if (!has_leaving_) return found;
  const std::shared_lock lock{mutex_};
  for (const auto& [number, note] : leaving_) found.emplace_back(arenas_.at(number).arena, note);
  return found;
}

std::size_t ArenaSet::collect(bool wait_for_work) {
  std::size_t bytes = 0;
  for (const auto& [arena, note] : leaving()) {
    Statistics statistics = arena->group.statistics();
    if (statistics.live_blocks == 0 && wait_for_work && !is_in_runtime_task()) {
      arena->heap.drain();
      statistics = arena->group.statistics();
    }
    const bool is_unused = statistics.cached_bytes == statistics.held_bytes;
    if (!is_unused && statistics.live_blocks == 0) continue;
    {
      const std::unique_lock lock{mutex_};
      const auto entry = leaving_.find(arena->number);
      // One that has blocks is noted again when one is freed, which may have happened just now.
      if (entry == leaving_.end() || (!is_unused && entry->second != note)) continue;
      leaving_.erase(entry);
      has_leaving_ = !leaving_.empty();
      if (!is_unused) continue;
      for (const auto& [start, place] : arenas_.at(arena->number).places) places_.erase(place);
      arenas_.erase(arena->number);
      --count_;
      if (!arena->is_reservation) --wrapped_count_;
    }
    if (!arena->is_reservation) continue;
    give_back(*arena);
    bytes += arena->memory.bytes;
  }
  return bytes;
}

}  // namespace plimsoll::detail
