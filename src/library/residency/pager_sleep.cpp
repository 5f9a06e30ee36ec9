// This file has the pager's share of sleep and wake. Kept contents wait in the pager's own host pages. No
// gate is needed, because only pages move that the program has promised not to touch.

#include <algorithm>
#include <set>

#include "library/residency/pager.hpp"
#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {
namespace {

/// Sorts pages by their size, as a pool stocks one size at a time.
std::map<std::size_t, PageList> by_page_size(const PageList& pages) {
  std::map<std::size_t, PageList> sorted;
  for (MovablePage* page : pages) sorted[page->bytes].push_back(page);
  return sorted;
}

bool is_worth_keeping(const MovablePage& page) {
  return std::ranges::any_of(page.parts, [](const BlockPart* part) { return !part->is_discarded; });
}

}  // namespace

std::uint64_t Pager::mark_asleep(std::span<const Address> blocks, bool discards) {
  const std::lock_guard lock{mutex_};
  for_each_part(blocks, [&](BlockPart& part) {
    part.is_asleep = true;
    part.is_discarded = discards;
  });
  blocks_.count_allocation();
  return blocks_.allocation_count();
}

void Pager::send_sleepers_away(std::uint64_t marked_at) {
  const std::lock_guard lock{mutex_};
  PageList kept;
  PageList discarded;
  for (const auto& page : pages_.all()) {
    page->later_work.drop_finished();
    // The caller's wait has not covered a block that was freed since the marking.
    if (page->memory == nullptr || !PagingPolicy::is_asleep(*page) || page->emptied_at >= marked_at ||
        !page->later_work.empty() || std::ranges::any_of(page->parts, &BlockPart::is_pinned)) {
      continue;
    }
    if (!is_worth_keeping(*page)) {
      discarded.push_back(page.get());
    } else if (page->is_on_device()) {
      kept.push_back(page.get());
    }
  }
  take_memory_from(kept, discarded);
}

void Pager::take_memory_from(const PageList& kept, const PageList& discarded) {
  std::vector<PageMove> moves;
  moves.reserve(kept.size() + discarded.size());
  const auto sorted = by_page_size(kept);
  ScopeExit undo{[&] {
    for (const PageMove& move : moves) host_.keep(*move.to);
    host_.release_spares(SIZE_MAX);
  }};
  for (const auto& [bytes, pages] : sorted) {
    if (host_.stock(bytes, pages.size()) < pages.size()) {
      const auto host = host_.account().balance();
      throw OutOfMemory{
          {total_bytes_of(kept), host.budget_bytes,
           host.held_bytes + (pages.size() * bytes) - host_.spare_bytes()},
          fmt::format("out of host memory: cannot keep sleeping contents of {} for {}. It may use {}",
                      format_size(total_bytes_of(kept)), name(),
                      format_size(host.held_bytes + host_.room_bytes()))};
    }
    for (MovablePage* page : pages) moves.push_back({page, host_.take(bytes), true});
  }
  undo.dismiss();
  for (MovablePage* page : discarded) moves.push_back({page});
  if (!moves.empty() && !pages_.exchange(moves, is_reached_))
    fail(ErrorCode::driver_failure, "the driver of {} could not move the pages that were to sleep", name());
  for (MovablePage* page : discarded) blocks_.set_discarded(*page, true);
}

void Pager::wake(std::span<const Address> blocks, const std::function<void()>& wake_the_rest) {
  std::unique_lock lock{mutex_};
  blocks_.begin_call();
  std::set<std::shared_ptr<MovablePage>> vacant;
  for_each_part(blocks, [&](BlockPart& part) {
    if (!part.is_asleep) return;
    blocks_.protect(part, history_.now());
    std::ranges::copy_if(part.pages, std::inserter(vacant, vacant.end()),
                         [](const auto& page) { return page->memory == nullptr; });
  });
  for (const auto& page : pages_.all()) {
    // A graph may hold a block that was freed in its sleep.
    page->later_work.drop_finished();
    if (page->memory == nullptr && !page->later_work.empty()) vacant.insert(page);
  }
  blocks_.count_allocation();
  const std::uint64_t backed_at = blocks_.allocation_count();
  ScopeExit undo{[&] {
    if (!lock) lock.lock();
    for_each_part(blocks, [](BlockPart& part) { part.is_waking = false; });
    attempt([&] {
      PageList untouched;
      for (const auto& page : vacant) {
        if (page->memory != nullptr && page->emptied_at < backed_at && PagingPolicy::is_asleep(*page))
          untouched.push_back(page.get());
      }
      take_memory_from({}, untouched);
    });
    device_.release_spares(SIZE_MAX);
  }};

  PageList blank(vacant.size());
  std::ranges::transform(vacant, blank.begin(), &std::shared_ptr<MovablePage>::get);
  const bool is_backed = std::ranges::all_of(by_page_size(blank), [&](const auto& of_one_size) {
    return back_with_memory(of_one_size.second, true);
  });
  if (!is_backed) {
    throw OutOfMemory{{total_bytes_of(blank), device_.account().balance().budget_bytes,
                       device_.account().balance().budget_bytes + total_bytes_of(blank)},
                      fmt::format("out of memory on {}: cannot wake {}, even with paging", name(),
                                  format_size(total_bytes_of(blank)))};
  }
  for (MovablePage* page : blank) blocks_.set_discarded(*page, false);
  // A pressure callback may start a sleep meanwhile.
  for_each_part(blocks, [](BlockPart& part) { part.is_waking = part.is_asleep; });
  lock.unlock();
  wake_the_rest();
  undo.dismiss();

  lock.lock();
  const PageList on_host = mark_awake_locked(blocks);
  // The blocks can be used where they are, so the rest is only for speed.
  attempt([&] { load_into_free_room(on_host); });
}

void Pager::mark_awake(std::span<const Address> blocks) {
  const std::lock_guard lock{mutex_};
  mark_awake_locked(blocks);
}

PageList Pager::mark_awake_locked(std::span<const Address> blocks) {
  for_each_part(blocks, [](BlockPart& part) { part.is_asleep = part.is_waking = part.is_discarded = false; });
  PageList on_host;
  std::set<MovablePage*> seen;
  for_each_part(blocks, [&](const BlockPart& part) {
    for (const auto& page : part.pages) {
      if (page->is_on_host() && !PagingPolicy::is_pinned(*page) && seen.insert(page.get()).second)
        on_host.push_back(page.get());
    }
  });
  return on_host;
}

void Pager::load_into_free_room(const PageList& pages) {
  std::size_t room_bytes = device_.spare_bytes() + device_.room_bytes();
  PageList loaded;
  for (MovablePage* page : pages) {
    if (page->bytes > room_bytes) continue;
    room_bytes -= page->bytes;
    loaded.push_back(page);
  }
  blocks_.begin_call();
  load(loaded);
}

void Pager::for_each_part(std::span<const Address> blocks, const std::function<void(BlockPart&)>& visit) {
  for (const Address address : blocks) {
    PagedBlocks::Block* block = blocks_.find(address);
    if (block == nullptr) continue;
    for (auto& [start, part] : block->parts) visit(part);
  }
}

}  // namespace plimsoll::detail
