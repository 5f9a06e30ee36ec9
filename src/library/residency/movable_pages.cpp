#include "library/residency/movable_pages.hpp"

#include <algorithm>
#include <thread>

#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"
#include "support/trace/tracer_link.hpp"

namespace plimsoll::detail {

Address MovablePages::take_addresses(std::size_t bytes, std::size_t alignment) {
  return driver_.pages()->reserve_addresses(bytes, alignment);
}

void MovablePages::return_addresses(Range range) noexcept { driver_.pages()->free_addresses(range); }

PageHandle MovablePages::create_page(std::size_t bytes, PageKind /*kind*/) {
  auto page = std::make_shared<MovablePage>();
  page->bytes = bytes;
  const std::lock_guard lock{mutex_};
  by_handle_.emplace(++last_handle_, std::move(page));
  return last_handle_;
}

void MovablePages::release_page(PageHandle page, std::size_t /*bytes*/) noexcept {
  const std::lock_guard lock{mutex_};
  const auto entry = by_handle_.extract(page);
  PageMemory* memory = std::exchange(entry.mapped()->memory, nullptr);
  if (memory != nullptr) pool_of(*memory).keep(*memory);
}

void MovablePages::map(Range range, PageHandle page) {
  const std::lock_guard lock{mutex_};
  by_place_.emplace(range.address, by_handle_.at(page).get());
}

void MovablePages::unmap(Range range) noexcept {
  const std::lock_guard lock{mutex_};
  const auto places = touching(range);
  for (const auto& [address, page] : places) {
    if (std::erase(page->places, address) != 0 && page->memory != nullptr)
      driver_.pages()->unmap({address, page->bytes});
  }
  by_place_.erase(places.begin(), places.end());
}

void MovablePages::add_places(Range range) {
  std::vector<Mapping> mappings;
  for (const auto& [address, page] : touching(range)) {
    if (std::ranges::count(page->places, address) != 0) continue;
    page->places.reserve(page->places.size() + 2);
    if (page->memory != nullptr) mappings.push_back({{address, page->bytes}, page->memory});
  }
  if (!mappings.empty()) {
    const HeapCall own;
    map_all(mappings);
  }
  for (const auto& [address, page] : touching(range)) {
    if (std::ranges::count(page->places, address) == 0) page->places.push_back(address);
    page->last_place = address;
  }
}

/// A run is a stretch of sorted mappings that one call of the driver can cover.
template <class Visit>
void MovablePages::for_each_run(std::span<const Mapping> mappings, Visit visit) const {
  while (!mappings.empty()) {
    const Mapping& first = mappings.front();
    const Range reserved = driver_.allocations().find(first.range.address).value_or(Chunk{}).range;
    const auto last = std::ranges::adjacent_find(mappings, [&](const Mapping& lower, const Mapping& upper) {
      return lower.range.end() != upper.range.address || !reserved.contains(upper.range.address) ||
             upper.memory->is_on_host != first.memory->is_on_host;
    });
    const auto run =
        mappings.first(std::min(static_cast<std::size_t>(last - mappings.begin()) + 1, mappings.size()));
    visit(between(first.range.address, run.back().range.end()), run);
    mappings = mappings.subspan(run.size());
  }
}

/// If it throws, none of them is mapped.
void MovablePages::map_all(std::span<const Mapping> mappings) {
  std::size_t count = 0;
  ScopeExit undo{[&] { unmap_all(mappings.first(count)); }};
  for_each_run(mappings, [&](Range run, std::span<const Mapping> its) {
    for (const Mapping& mapping : its) {
      driver_.pages()->map(mapping.range, mapping.memory->handle);
      ++count;
    }
    driver_.pages()->grant_access(run);
  });
  undo.dismiss();
}

void MovablePages::unmap_all(std::span<const Mapping> mappings) noexcept {
  for_each_run(mappings, [&](Range run, std::span<const Mapping> /*its*/) { driver_.pages()->unmap(run); });
}

/// The driver had these mappings a moment ago, so a refusal is likely to pass.
void MovablePages::restore(std::span<const Mapping> mappings) noexcept {
  constexpr unsigned most_tries = 1000;
  unsigned failures = 0;
  for (const Mapping& mapping : mappings) {
    while (!attempt([&] { map_all({&mapping, 1}); }) && ++failures < most_tries && !driver_.is_gone())
      std::this_thread::sleep_for(std::chrono::milliseconds{1});
  }
  if (failures >= most_tries)
    warn("the driver refuses to map pages where they were, so work that touches them will fail");
}

void MovablePages::start_copy(const PageMove& move) {
  PageMemory& from = *move.page->memory;
  pool_of(from).map_for_copies(from);
  pool_of(*move.to).map_for_copies(*move.to);
  std::optional<OwnedStream>& stream = streams_.at(move.to->is_on_host ? 1 : 0);
  const NativeStream handle = stream ? stream->get() : stream.emplace(driver_).get();
  driver_.copy(handle, {move.to->copy_address, from.copy_address, from.bytes});
}

void MovablePages::finish_copies() {
  std::exception_ptr failure;
  for (const std::optional<OwnedStream>& stream : streams_) {
    try {
      if (stream) driver_.synchronize(stream->get());
    } catch (const Error&) {
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

/// The copies use addresses of their own, so the driver's slow work on the mappings runs beside them. The old
/// memory keeps its contents until they have ended, and so a failure can put it back.
void MovablePages::copy_and_switch(std::span<const PageMove> moves, const IsReached& is_reached) {
  std::vector<Mapping> before;
  std::vector<Mapping> after;
  for (const auto& [page, to, keeps_contents] : moves) {
    for (const Address place : page->places) {
      if (page->memory != nullptr) before.push_back({{place, page->bytes}, page->memory});
      if (to != nullptr && is_reached(*page, place)) after.push_back({{place, page->bytes}, to});
    }
  }
  std::ranges::sort(before, {}, [](const Mapping& mapping) { return mapping.range.address; });
  std::ranges::sort(after, {}, [](const Mapping& mapping) {
    return std::pair{mapping.memory->is_on_host, mapping.range.address};
  });

  const bool copies = std::ranges::any_of(moves, &PageMove::keeps_contents);
  ScopeExit wait{[&] {
    if (copies) attempt([&] { finish_copies(); });
  }};
  // To map a host page, the driver first works and then waits for all queued downloads. So those pages come
  // last, and most downloads start one by one, each beside one mapping. The first few cover the other calls.
  std::vector<const PageMove*> downloads;
  for (const PageMove& move : moves) {
    if (move.keeps_contents) move.to->is_on_host ? downloads.push_back(&move) : start_copy(move);
  }
  const auto start_downloads = [&](std::size_t count) {
    for (; count != 0 && !downloads.empty(); --count, downloads.pop_back()) start_copy(*downloads.back());
  };
  start_downloads((downloads.size() + 2) / 3);
  unmap_all(before);
  ScopeExit put_back{[&] { restore(before); }};

  std::span<const Mapping> mapped{after.begin(), std::ranges::find_if(after, [&](const Mapping& mapping) {
                                    return mapping.memory->is_on_host && copies;
                                  })};
  map_all(mapped);
  ScopeExit take_away{[&] { unmap_all(mapped); }};
  while (mapped.size() < after.size()) {
    start_downloads(1);
    map_all({&after[mapped.size()], 1});
    mapped = std::span{after}.first(mapped.size() + 1);
  }
  start_downloads(downloads.size());
  if (copies) finish_copies();
  take_away.dismiss();
  put_back.dismiss();
  wait.dismiss();
  for (const PageMove& move : moves) {
    std::vector<Address>& places = move.page->places;
    std::erase_if(places, [&](Address place) { return !is_reached(*move.page, place); });
  }
}

std::optional<std::chrono::nanoseconds> MovablePages::exchange(std::span<const PageMove> moves,
                                                               const IsReached& is_reached) noexcept {
  const HeapCall own;
  const auto start = std::chrono::steady_clock::now();
  const bool has_moved = attempt([&] { copy_and_switch(moves, is_reached); });
  const std::chrono::nanoseconds duration = std::chrono::steady_clock::now() - start;

  for (const PageMove& move : moves) {
    if (PageMemory* used = has_moved ? move.to : move.page->memory) used->is_needed = true;
  }
  for (const PageMove& move : moves) {
    PageMemory* other = has_moved ? std::exchange(move.page->memory, move.to) : move.to;
    if (other != nullptr && !other->is_needed) pool_of(*other).keep(*other);
  }
  for (const PageMove& move : moves) {
    if (move.page->memory != nullptr) move.page->memory->is_needed = false;
  }
  return has_moved ? std::optional{duration} : std::nullopt;
}

}  // namespace plimsoll::detail
