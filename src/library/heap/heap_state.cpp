#include "library/heap/heap_state.hpp"

#include <algorithm>

#include "library/heap/alias_cache.hpp"

namespace plimsoll::detail {
namespace {

bool has_spilled(const BudgetAccount& account) {
  Statistics statistics;
  for (const Reclaimer* reclaimer : account.reclaimers()) reclaimer->add_statistics(statistics);
  return statistics.spills != 0;
}

}  // namespace

void HeapState::update_split_rule(std::size_t demand_bytes) {
  if (backing->releases_cheaply() || backing->is_fixed()) return;
  const std::size_t page_bytes = driver.info().page_bytes;
  if (has_initial_bytes) {
    split_rule = {};
  } else if (has_spilled(account)) {
    split_rule = SplitRule::without_cuts(page_bytes);
  } else {
    split_rule = {account.balance().budget_bytes, std::max(demand_bytes, footprint.peak_demand_bytes()),
                  page_bytes, sharing.is_on()};
  }
  for (Subheap* subheap : subheaps.all()) subheap->split_rule = split_rule;
}

void HeapState::split_small_class_if_large() noexcept {
  constexpr std::size_t least_bytes = std::size_t{16} << 20U;
  if (least_class == SizeClass::small && backing->pages().bytes_of(SizeClass::small) >= least_bytes)
    least_class = SizeClass::up_to_2_kib;
}

boost::container::static_vector<Request, size_classes.size()> HeapState::in_each_size_class(
    const Request& request) const {
  boost::container::static_vector<Request, size_classes.size()> variants{request};
  if (request.size_class == SizeClass::large) return variants;
  for (const SizeClass size_class : size_classes | std::views::reverse) {
    if (size_class != request.size_class && size_class >= least_class)
      variants.emplace_back(request).size_class = size_class;
  }
  return variants;
}

void HeapState::remove_free(Subheap& subheap, SizeClass size_class, Node* node, Range part) {
  RangeIndex& ranges = subheap.ranges[size_class];
  ranges.detach(ranges.carve(node, part));
}

void HeapState::add_free(Subheap& subheap, SizeClass size_class, Range range, Epoch stamp) const {
  subheap.give(subheap.ranges[size_class].attach(range, backing->boundaries_of(range)), size_class, stamp);
}

void HeapState::move_free(Subheap& from, SizeClass size_class, Node* node, Range part, Subheap& to,
                          Epoch stamp) const {
  SubheapSet::note_taken_from(from);
  from.has_lent = true;
  remove_free(from, size_class, node, part);
  add_free(to, size_class, part, stamp);
}

Node* HeapState::move_block(Subheap& from, Node* block, Subheap& to, Epoch stamp) const {
  to.prepare(block->label);
  const SizeClass size_class = Subheap::class_of(*block);
  const auto move_node = [&](Node* node) {
    const Range range = node->range;
    from.ranges[size_class].detach(node);
    return to.ranges[size_class].attach(range, backing->boundaries_of(range));
  };

  const Node old = *from.remove_block(from.blocks.find(block->range.address));
  Extras extras = from.take_extras(block);
  Node* moved = nullptr;
  if (extras.alias != nullptr) {
    std::ranges::transform(extras.pieces, extras.pieces.begin(), move_node);
    from.nodes.put(block);
    moved = to.nodes.get();
    *moved = old;
  } else {
    moved = move_node(block);
    moved->label = old.label;
    moved->padding_bytes = old.padding_bytes;
    moved->flags = old.flags;
  }
  moved->stamp = stamp;
  moved->stream_id = 0;
  to.newest_stamp = std::max(to.newest_stamp, stamp);
  to.add_block(moved);
  if ((old.flags & Subheap::has_extras) != 0) to.extras_of(moved) = std::move(extras);

  const std::size_t peak_share_bytes = std::min(from.peak_share_bytes, Subheap::live_bytes_of(old));
  from.peak_share_bytes -= peak_share_bytes;
  to.peak_share_bytes += peak_share_bytes;
  return moved;
}

void HeapState::free_block(Subheap& owner, Node*& link, const SyncPoints& points, bool stays) {
  Node* block = owner.end_block(link);
  const SizeClass size_class = Subheap::class_of(*block);
  const auto sleeping = sleeping_blocks.extract(block->range.address);
  const auto free_node = [&](Node* node) {
    if (sleeping) {
      add_or_withhold({node->range, size_class, points});
      owner.ranges[size_class].detach(node);
    } else if (stays) {
      owner.give(node, size_class, points.empty() ? 0 : points.begin()->epoch);
    } else {
      pending_frees.push_back({node->range, size_class, points, nullptr, &owner});
      owner.ranges[size_class].detach(node);
    }
  };

  const Extras extras = owner.take_extras(block);
  if (extras.alias != nullptr) {
    std::ranges::for_each(extras.pieces, free_node);
    AliasCache::make_idle(*extras.alias, points);
    owner.nodes.put(block);
  } else {
    free_node(block);
  }
  if (!sleeping) return;
  subheaps.note_awake(sleeping.mapped().live_bytes);
  for (const Range piece : sleeping.mapped().pieces) drop_empty_closed_pages(piece);
}

void HeapState::add_or_withhold(const PendingFree& pending_free) {
  Range rest = pending_free.range;
  const auto add_up_to = [&](Address end) {
    if (end > rest.address) pending_frees.emplace_back(pending_free).range = between(rest.address, end);
  };
  for (auto page = closed_pages.lower_bound(backing->pages().floor(rest.address));
       page != closed_pages.end() && page->first < rest.end(); ++page) {
    auto& [home, closed] = *page;
    add_up_to(home);
    const Range part = between(std::max(home, rest.address), std::min(home + closed.bytes, rest.end()));
    closed.frees.push_back({part, pending_free.size_class, pending_free.points});
    closed.free_bytes += part.bytes;
    rest = between(part.end(), rest.end());
  }
  add_up_to(rest.end());
}

void HeapState::drop_empty_closed_pages(Range range) noexcept {
  if (are_closed_pages_busy) return;
  auto page = closed_pages.lower_bound(backing->pages().floor(range.address));
  while (page != closed_pages.end() && page->first < range.end()) {
    const auto& [home, closed] = *page;
    // The sleep waited for all other work.
    if (closed.free_bytes == closed.bytes && !closed.is_held_by_graph()) {
      backing->release({home, closed.bytes});
      page = closed_pages.erase(page);
    } else {
      ++page;
    }
  }
}

SyncPoints HeapState::pending_work(bool skips_busy) const {
  SyncPoints pending;
  for (const Subheap* subheap : subheaps.all()) {
    if (!(skips_busy && subheap->activity.is_busy) && !subheap->serves_cache())
      pending.add(subheap->timeline, subheap->newest_stamp);
    if (!subheap->foreign_frees.empty()) pending.add(subheap->timeline, subheap->foreign_frees.back().epoch);
  }
  for (const PendingFree& pending_free : pending_frees) pending.add(pending_free.points);
  return pending;
}

void HeapState::poll_and_settle(Subheap& requester, bool skips_busy) {
  for (const SyncPoint& point : pending_work(skips_busy)) {
    // The requester's own work is ordered before it anyway, and costs no event.
    if (point.timeline != requester.timeline) point.timeline->poll(point.epoch);
  }
  settle(requester);
}

bool HeapState::poll_briefly(const SyncPoints& points) noexcept {
  constexpr std::chrono::microseconds longest_poll{50};
  constexpr unsigned most_failures = 6;
  auto& [failures, skips_left] = brief_polls_;
  if (std::ranges::none_of(points, &SyncPoint::is_fenced)) return false;
  if (skips_left != 0) {
    --skips_left;
    return false;
  }
  points.poll_briefly(longest_poll);
  const bool has_helped = std::ranges::any_of(points, &SyncPoint::is_finished);
  failures = has_helped ? 0 : std::min(failures + 1, most_failures);
  skips_left = (1U << failures) / 4;
  return has_helped;
}

void HeapState::settle(Subheap& requester) {
  for (Subheap* subheap : subheaps.all()) return_foreign_frees(*subheap, true);
  std::erase_if(pending_frees, [&](PendingFree& pending_free) {
    pending_free.points.drop_finished();
    if (pending_free.claim != nullptr) return false;
    if (pending_free.points.empty()) {
      const bool has_home = pending_free.home != nullptr && pending_free.home->is_fenced_freely();
      add_free(has_home ? *pending_free.home : subheaps.common(), pending_free.size_class, pending_free.range,
               0);
    } else if (pending_free.points.is_only(requester.timeline.get())) {
      add_free(requester, pending_free.size_class, pending_free.range, pending_free.points.begin()->epoch);
    } else {
      return false;
    }
    return true;
  });

  for (std::size_t index = subheaps.all().size() - 1; index > 0; --index) {
    Subheap& subheap = *subheaps.all()[index];
    if (&subheap != &requester && &subheap != sharer && subheap.timeline->is_closed() &&
        subheap.timeline->is_finished(subheap.newest_stamp)) {
      retire(subheap);
    }
  }
}

Subheap& HeapState::subheap_for(const ActiveStream& stream) {
  if (subheaps.is_sweep_due()) sweep_subheaps();
  Subheap& subheap = subheaps.subheap_for(stream);
  subheaps.observe(subheap);
  return subheap;
}

void HeapState::sweep_subheaps() {
  const SubheapSet::Lock lock{subheaps};
  poll_and_settle();
  for (std::size_t index = subheaps.all().size() - 1; index > 0; --index) {
    Subheap& subheap = *subheaps.all()[index];
    const bool is_idle =
        std::exchange(subheap.activity.swept_operations, subheap.operations) == subheap.operations;
    if (is_idle && !subheap.timeline->has_owner() && subheap.timeline->is_finished(subheap.newest_stamp))
      retire(subheap);
  }
  subheaps.note_sweep();
}

void HeapState::retire(Subheap& subheap) {
  detach_all_foreign_frees();
  Subheap& common = subheaps.common();
  for (Node* block : subheap.blocks.all()) move_block(subheap, block, common, 0);
  for (const SizeClass size_class : size_classes) {
    for (Node* node : subheap.ranges[size_class].free_nodes()) {
      move_free(subheap, size_class, node, node->range, common, 0);
    }
  }
  subheaps.recycle(subheap);
}

std::size_t HeapState::release_pages_of(Subheap& subheap, SizeClass size_class, std::size_t bytes) const {
  const PageTable& pages = backing->pages();
  std::vector<Node*> nodes = joinable_nodes(subheap, size_class);
  // Pages go from the top down, for the fewest holes. The largest chunks go first, for the fewest calls.
  std::ranges::sort(nodes, std::greater{}, [&](const Node* node) {
    return backing->releases_cheaply() ? node->range.address : node->range.bytes;
  });
  std::size_t released = 0;
  for (Node* node : nodes) {
    if (released >= bytes) break;
    Range whole = pages.whole_pages_in(node->range);
    if (whole.bytes == 0 || !subheap.is_finished(*node)) continue;
    if (whole.bytes > bytes - released)
      whole = between(pages.floor(whole.end() - (bytes - released)), whole.end());
    remove_free(subheap, size_class, node, whole);
    backing->release(whole);
    released += whole.bytes;
  }
  return released;
}

std::size_t HeapState::release_pages(SizeClass size_class, std::size_t bytes, bool skips_busy) {
  if (backing->is_fixed() || backing->pages().bytes_of(size_class) == 0) return 0;
  const auto may_take_from = [&](const Subheap* subheap) {
    return !(skips_busy && subheap->activity.is_busy);
  };
  std::size_t released = 0;
  for (Subheap* subheap : subheaps.all() | std::views::filter(may_take_from)) {
    if (released < bytes) released += release_pages_of(*subheap, size_class, bytes - released);
  }
  if (released >= bytes) return released;

  // A page may be free in parts that lie in different subheaps.
  Subheap& common = subheaps.common();
  for (Subheap* subheap : subheaps.all().subspan(1) | std::views::filter(may_take_from)) {
    for (Node* node : subheap->ranges[size_class].free_nodes(largest_block_bytes)) {
      if (subheap->is_finished(*node)) move_free(*subheap, size_class, node, node->range, common, 0);
    }
  }
  return released + release_pages_of(common, size_class, bytes - released);
}

std::size_t HeapState::release_pages(std::size_t bytes) {
  std::size_t released = 0;
  for (const SizeClass size_class : size_classes)
    released += release_pages(size_class, excess(bytes, released), false);
  return released;
}

void HeapState::claim_unfinished(const void* claim, const SyncPoints& awaited) {
  const SubheapSet::Lock lock{subheaps};
  const auto is_awaited = [&](const std::shared_ptr<Timeline>& timeline, Epoch epoch) {
    return std::ranges::any_of(
        awaited, [&](const SyncPoint& point) { return point.timeline == timeline && epoch <= point.epoch; });
  };
  for (Subheap* subheap : subheaps.all()) {
    for (const SizeClass size_class : size_classes) {
      for (Node* node : joinable_nodes(*subheap, size_class)) {
        if (!is_awaited(subheap->timeline, node->stamp)) continue;
        pending_frees.emplace_back(PendingFree{node->range, size_class, {}})
            .points.add(subheap->timeline, node->stamp);
        remove_free(*subheap, size_class, node, node->range);
      }
    }
  }
  for (PendingFree& pending_free : pending_frees) {
    if (pending_free.claim == nullptr) pending_free.claim = claim;
  }
}

void HeapState::drop_claim(const void* claim) noexcept {
  for (PendingFree& pending_free : pending_frees) {
    if (pending_free.claim == claim) pending_free.claim = nullptr;
  }
}

}  // namespace plimsoll::detail
