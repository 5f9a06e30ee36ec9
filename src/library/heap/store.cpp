#include "library/heap/store.hpp"

#include <algorithm>

#include "library/heap/view_cache.hpp"

namespace plimsoll::detail {
namespace {

bool has_spilled(const BudgetAccount& account) {
  Statistics statistics;
  if (const Spiller* spiller = account.spiller()) spiller->add_statistics(statistics);
  return statistics.spills != 0;
}

}  // namespace

void Store::update_split_rule(std::size_t demand_bytes) {
  if (backing->releases_cheaply() || backing->is_frozen()) return;
  const std::size_t page_bytes = driver.info().page_bytes;
  if (has_initial_bytes) {
    split_rule = {};
  } else if (has_spilled(account)) {
    split_rule = SplitRule::without_cuts(page_bytes);
  } else {
    split_rule = {account.balance().budget_bytes, std::max(demand_bytes, footprint.peak_demand_bytes()),
                  page_bytes};
  }
  for (Lane* lane : lanes.all()) lane->split_rule = split_rule;
}

void Store::remove_free(Lane& lane, SizeClass size_class, Node* node, Range part) {
  RangeIndex& ranges = lane.ranges[size_class];
  ranges.detach(ranges.carve(node, part));
}

void Store::add_free(Lane& lane, SizeClass size_class, Range range, Epoch stamp) const {
  lane.give(lane.ranges[size_class].attach(range, backing->seams_of(range)), size_class, stamp);
}

void Store::move_free(Lane& from, SizeClass size_class, Node* node, Range part, Lane& to, Epoch stamp) const {
  LaneSet::note_taken_from(from);
  from.has_lent = true;
  remove_free(from, size_class, node, part);
  add_free(to, size_class, part, stamp);
}

Node* Store::move_block(Lane& from, Node* block, Lane& to, Epoch stamp) const {
  to.blocks.prepare();
  const SizeClass size_class = Lane::class_of(*block);
  const auto move_node = [&](Node* node) {
    const Range range = node->range;
    from.ranges[size_class].detach(node);
    return to.ranges[size_class].attach(range, backing->seams_of(range));
  };

  const Node old = *from.leave(from.blocks.find(block->range.address));
  Extras extras = from.take_extras(block);
  Node* moved = nullptr;
  if (extras.view != nullptr) {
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
  to.newest_stamp = std::max(to.newest_stamp, stamp);
  to.enter(moved);
  if ((old.flags & Lane::has_extras) != 0) to.extras_of(moved) = std::move(extras);

  const std::size_t credit_bytes = std::min(from.credit_bytes, Lane::live_bytes_of(old));
  from.credit_bytes -= credit_bytes;
  to.credit_bytes += credit_bytes;
  return moved;
}

void Store::free_block(Lane& owner, Node*& link, const Marks& marks, bool stays) {
  Node* block = owner.dismiss(link);
  const SizeClass size_class = Lane::class_of(*block);
  const auto free_node = [&](Node* node) {
    if (stays) {
      owner.give(node, size_class, marks.empty() ? 0 : marks.begin()->epoch);
    } else {
      parcels.push_back({node->range, size_class, marks});
      owner.ranges[size_class].detach(node);
    }
  };

  const Extras extras = owner.take_extras(block);
  if (extras.view != nullptr) {
    std::ranges::for_each(extras.pieces, free_node);
    ViewCache::vacate(*extras.view, marks);
    owner.nodes.put(block);
  } else {
    free_node(block);
  }
}

Marks Store::pending_work(bool is_polite) const {
  Marks pending;
  for (const Lane* lane : lanes.all()) {
    if (!(is_polite && lane->activity.is_busy) && !lane->serves_cache())
      pending.add(lane->timeline, lane->newest_stamp);
  }
  for (const Parcel& parcel : parcels) pending.add(parcel.marks);
  return pending;
}

void Store::catch_up(Lane& visitor, bool is_polite) {
  for (const Mark& mark : pending_work(is_polite)) {
    // The visitor's own work is ordered before it anyway, and costs no event.
    if (mark.timeline != visitor.timeline) mark.timeline->poll(mark.epoch);
  }
  settle(visitor);
}

void Store::settle(Lane& visitor) {
  std::erase_if(parcels, [&](Parcel& parcel) {
    parcel.marks.drop_finished();
    if (parcel.claim != nullptr) return false;
    if (parcel.marks.empty()) {
      add_free(lanes.common(), parcel.size_class, parcel.range, 0);
    } else if (parcel.marks.is_only(visitor.timeline.get())) {
      add_free(visitor, parcel.size_class, parcel.range, parcel.marks.begin()->epoch);
    } else {
      return false;
    }
    return true;
  });

  for (std::size_t index = lanes.all().size() - 1; index > 0; --index) {
    Lane& lane = *lanes.all()[index];
    if (&lane != &visitor && lane.timeline->is_closed() && lane.timeline->is_finished(lane.newest_stamp)) {
      retire(lane);
    }
  }
}

void Store::sweep_lanes() {
  catch_up(lanes.common(), false);
  for (std::size_t index = lanes.all().size() - 1; index > 0; --index) {
    Lane& lane = *lanes.all()[index];
    const bool is_idle = std::exchange(lane.activity.swept_operations, lane.operations) == lane.operations;
    if (is_idle && !lane.timeline->is_anchored() && lane.timeline->is_finished(lane.newest_stamp))
      retire(lane);
  }
  lanes.note_sweep();
}

void Store::retire(Lane& lane) {
  Lane& common = lanes.common();
  for (Node* block : lane.blocks.all()) move_block(lane, block, common, 0);
  for (const SizeClass size_class : size_classes) {
    for (Node* node : lane.ranges[size_class].free_nodes()) {
      move_free(lane, size_class, node, node->range, common, 0);
    }
  }
  lanes.recycle(lane);
}

std::size_t Store::release_pages_of(Lane& lane, SizeClass size_class, std::size_t bytes) const {
  const PageTable& pages = backing->pages();
  std::vector<Node*> nodes = notable_nodes(lane, size_class);
  // Pages from the top down, which leaves the fewest holes. Chunks largest first, which takes the fewest
  // calls.
  std::ranges::sort(nodes, std::greater{}, [&](const Node* node) {
    return backing->releases_cheaply() ? node->range.address : node->range.bytes;
  });
  std::size_t released = 0;
  for (Node* node : nodes) {
    if (released >= bytes) break;
    Range whole = pages.whole_pages_in(node->range);
    if (whole.bytes == 0 || !lane.is_finished(*node)) continue;
    if (whole.bytes > bytes - released)
      whole = between(pages.floor(whole.end() - (bytes - released)), whole.end());
    remove_free(lane, size_class, node, whole);
    backing->release(whole);
    released += whole.bytes;
  }
  return released;
}

std::size_t Store::release_pages(SizeClass size_class, std::size_t bytes, bool is_polite) {
  if (backing->is_frozen()) return 0;
  const auto may_take_from = [&](const Lane* lane) { return !(is_polite && lane->activity.is_busy); };
  std::size_t released = 0;
  for (Lane* lane : lanes.all() | std::views::filter(may_take_from)) {
    if (released < bytes) released += release_pages_of(*lane, size_class, bytes - released);
  }
  if (released >= bytes) return released;

  // A page may be free in parts that lie in different lanes.
  Lane& common = lanes.common();
  for (Lane* lane : lanes.all().subspan(1) | std::views::filter(may_take_from)) {
    for (Node* node : lane->ranges[size_class].free_nodes(largest_block_bytes)) {
      if (lane->is_finished(*node)) move_free(*lane, size_class, node, node->range, common, 0);
    }
  }
  return released + release_pages_of(common, size_class, bytes - released);
}

void Store::claim_unfinished(const void* claim, const Marks& awaited) {
  const LaneSet::Lock lock{lanes};
  const auto is_awaited = [&](const std::shared_ptr<Timeline>& timeline, Epoch epoch) {
    return std::ranges::any_of(
        awaited, [&](const Mark& mark) { return mark.timeline == timeline && epoch <= mark.epoch; });
  };
  for (Lane* lane : lanes.all()) {
    for (const SizeClass size_class : size_classes) {
      for (Node* node : notable_nodes(*lane, size_class)) {
        if (!is_awaited(lane->timeline, node->stamp)) continue;
        parcels.emplace_back(Parcel{node->range, size_class, {}}).marks.add(lane->timeline, node->stamp);
        remove_free(*lane, size_class, node, node->range);
      }
    }
  }
  for (Parcel& parcel : parcels) {
    if (parcel.claim == nullptr) parcel.claim = claim;
  }
}

void Store::drop_claim(const void* claim) noexcept {
  for (Parcel& parcel : parcels) {
    if (parcel.claim == claim) parcel.claim = nullptr;
  }
}

}  // namespace plimsoll::detail
