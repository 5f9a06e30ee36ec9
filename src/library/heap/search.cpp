#include "library/heap/search.hpp"

#include <algorithm>
#include <limits>

#include "library/heap/stitch.hpp"
#include "library/heap/view_cache.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {
namespace {

constexpr std::size_t no_limit = std::numeric_limits<std::size_t>::max();

constexpr std::size_t host_cache_bytes = std::size_t{256} << 20U;

std::vector<Range> ranges_of(const std::vector<Node*>& nodes) {
  std::vector<Range> ranges(nodes.size());
  std::ranges::transform(nodes, ranges.begin(), &Node::range);
  return ranges;
}

/// Adds a range to sorted ones, joining it with those that it touches.
void merge_into(std::vector<Range>& ranges, Range range) {
  auto place = std::ranges::upper_bound(ranges, range.address, {}, &Range::address);
  if (place != ranges.end() && place->address == range.end()) {
    range.bytes += place->bytes;
    place = ranges.erase(place);
  }
  if (place != ranges.begin() && std::prev(place)->end() == range.address) {
    std::prev(place)->bytes += range.bytes;
  } else {
    ranges.insert(place, range);
  }
}

}  // namespace

template <class Way>
Node* Search::run(Way way) {
  if (store_.lanes.live_bytes() + request_.bytes > ceiling_bytes_) return nullptr;
  lane_.blocks.prepare();
  const std::size_t demand_bytes = store_.lanes.demand_bytes() + request_.live_bytes;
  limits_ = store_.footprint.limits(demand_bytes, store_.lanes.any_is_busy(), lane_.serves_cache());
  store_.update_split_rule(demand_bytes);
  if (way()) store_.footprint.note_demand(demand_bytes);
  return block_;
}

Node* Search::without_waits() {
  return run([&] {
    return fit() || grow_to_stop_lending() || try_without_waits(true) ||
           (store_.lanes.any_is_busy() && try_without_waits(false));
  });
}

Node* Search::in_one_range() {
  return run([&] {
    store_.settle(lane_);
    Borrower borrower{store_, lane_, stream_, request_.size_class, false};
    borrower.take_common();
    return fit() || (borrower.take_one(request_, Reach::finished) && fit()) ||
           (borrower.take_one(request_, Reach::fenced) && fit());
  });
}

Node* Search::by_any_means() {
  may_crowd_views_ = true;
  return run([&] {
    if (grow_or_trade(false)) return true;
    Borrower borrower{store_, lane_, stream_, request_.size_class, false};
    borrower.take_common();
    return fit() || (borrower.take_all(Reach::fenced) && (fit() || grow_or_trade(false)));
  });
}

bool Search::try_without_waits(bool is_polite) {
  Borrower borrower{store_, lane_, nullptr, request_.size_class, is_polite};
  // A small block needs one page at most, so joining other lanes' ranges would gain it nothing. Nor does
  // the soft limit suit it, as large blocks fill the heap right up to that.
  const bool is_large = request_.size_class == SizeClass::large;
  const std::size_t soft_bytes = is_large ? limits_.soft_bytes : limits_.hard_bytes;
  const auto stays_below_soft_limit = [&] {
    store_.catch_up(lane_, is_polite);
    borrower.take_common();
    return fit() || (borrower.take_one(request_, Reach::finished) && fit()) ||
           (is_large && borrower.take_all(Reach::finished) && fit()) || grow_or_stitch(soft_bytes);
  };
  if (stays_below_soft_limit() || (let_fences_land(is_polite) && stays_below_soft_limit())) return true;
  if (grow_or_stitch(limits_.hard_bytes)) return true;

  const Backing& backing = *store_.backing;
  if (backing.release_waits()) return grow_least();
  // Chunks are slow to get, so only the budget, or a hoard of host memory, is reason enough to free one.
  if (backing.releases_cheaply() && trade(limits_.hard_bytes, is_polite) && grow_least()) return true;
  if (backing.is_on_host()) trade(host_hoard_bytes(), is_polite);
  if (grow_or_trade(is_polite)) return true;
  borrower.take_common();
  return fit() || (borrower.take_all(Reach::finished) && (fit() || grow_least()));
}

bool Search::let_fences_land(bool is_polite) {
  constexpr std::chrono::microseconds patience{50};
  Marks others;
  for (const auto& [timeline, epoch] : store_.pending_work(is_polite)) {
    // A small block may need one of its own stream's large pages to be released.
    if (timeline != lane_.timeline || request_.size_class == SizeClass::small) others.add(timeline, epoch);
  }
  others.let_land(patience);
  return std::ranges::any_of(others, &Mark::is_finished);
}

bool Search::grow_least() { return stitch(no_limit) || grow(no_limit); }

bool Search::grow_or_trade(bool is_polite) {
  while (!grow_least()) {
    if (!trade(no_limit, is_polite)) return false;
  }
  return true;
}

std::size_t Search::host_hoard_bytes() const {
  return (2 * store_.footprint.peak_demand_bytes()) + host_cache_bytes;
}

bool Search::fit() {
  Node* node = lane_.take(request_);
  if (node == nullptr) {
    RangeIndex& ranges = lane_.ranges[request_.size_class];
    node = ranges.search(request_.bytes, request_.alignment,
                         [&](const Node& free) { return store_.may_cut(free.range, request_); });
    if (node == nullptr) return false;
    ranges.carve(node, store_.split_rule.gives_whole(node->range, request_)
                           ? node->range
                           : place_in(node->range, request_.bytes, request_.alignment));
  }
  lane_.admit(node, request_);
  block_ = node;
  return true;
}

// Streams that take turns on one thread would lend small ranges back and forth for ever, and each loan costs
// a fence on every stream. One more page ends that. It may get pinned, so the budget must be far off.
bool Search::grow_to_stop_lending() {
  return request_.size_class == SizeClass::small && lane_.has_lent && store_.footprint.note_lenders_miss() &&
         headroom_bytes(no_limit) >= limits_.soft_bytes && grow(limits_.soft_bytes);
}

std::size_t Search::headroom_bytes(std::size_t limit_bytes) const {
  if (store_.backing->is_frozen()) return 0;
  const std::size_t bytes = std::min(excess(limit_bytes, store_.backing->pages().bytes()),
                                     excess(ceiling_bytes_, store_.account.balance().held_bytes));
  return round_down(bytes, store_.driver.info().page_bytes);
}

Range Search::take_pages(const Growth& growth, std::size_t limit_bytes) {
  const std::size_t budget_bytes = store_.account.balance().budget_bytes;
  return store_.backing->grow(
      growth,
      {.most_bytes = headroom_bytes(limit_bytes),
       .request_bytes = request_.bytes,
       .scale_bytes = store_.split_rule.is_strict() ? 0 : std::min(limits_.scale_bytes, budget_bytes),
       // Where a hoard cannot be freed without a wait, this keeps sizes that only grow from adding to it.
       .rounds_up = store_.backing->is_on_host() && store_.backing->pages().bytes() > host_hoard_bytes()});
}

bool Search::grow(std::size_t limit_bytes) {
  const std::size_t headroom = headroom_bytes(limit_bytes);
  if (headroom == 0) return false;
  const Growth growth = store_.backing->plan_growth(request_, &lane_.ranges[request_.size_class]);
  if (growth.needed_bytes > headroom) return false;
  store_.add_free(lane_, request_.size_class, take_pages(growth, limit_bytes), 0);
  return fit();
}

ViewCache* Search::views() const noexcept {
  return request_.size_class == SizeClass::large ? store_.backing->views() : nullptr;
}

std::vector<Node*> Search::own_free_nodes() const {
  std::vector<Node*> nodes = store_.notable_nodes(lane_, SizeClass::large);
  std::ranges::sort(nodes, {}, [](const Node* node) { return node->range.address; });
  return nodes;
}

bool Search::stitch(std::size_t limit_bytes) {
  if (views() == nullptr) return false;
  std::vector<Range> free = ranges_of(own_free_nodes());
  if (View* view = views()->find(free, request_)) {
    place_in_view(*view);
    return true;
  }

  if (views()->is_crowded()) store_.footprint.note_churn(views()->evict());
  if (views()->is_crowded() && !may_crowd_views_) return false;

  Backing& backing = *store_.backing;
  const std::size_t page_bytes = store_.driver.info().page_bytes;
  Stitch plan = plan_stitch(free, backing.pages(), request_, page_bytes);
  if (plan.missing_bytes > headroom_bytes(limit_bytes)) return false;

  // Growing to the soft limit at once, and not by a little on each repetition, keeps the heap's shape
  // steady, so that its views are found again.
  const std::size_t spare_bytes = store_.lanes.any_is_busy() ? 0 : headroom_bytes(limits_.soft_bytes);
  const bool tops_up = spare_bytes >= backing.pages().bytes() / 512;
  const std::size_t bytes = std::max(round_up(plan.missing_bytes, page_bytes), tops_up ? spare_bytes : 0);
  Range grown;
  ScopeExit undo{[&] {
    if (grown.bytes != 0) backing.release(grown);
  }};
  if (bytes != 0) {
    grown = take_pages(backing.plan_growth({.bytes = bytes}, nullptr), limit_bytes);
    merge_into(free, grown);
    plan = plan_stitch(free, backing.pages(), request_, page_bytes);
  }

  const auto has_room = [&](Range range) {
    return place_in(range, request_.bytes, request_.alignment).bytes != 0;
  };
  View* view =
      std::ranges::any_of(free, has_room) ? nullptr : &views()->create(plan.pieces, request_.alignment);
  undo.dismiss();
  if (grown.bytes != 0) store_.add_free(lane_, SizeClass::large, grown, 0);
  if (view == nullptr) return fit();
  place_in_view(*view);
  store_.footprint.note_churn(views()->evict());
  return true;
}

void Search::place_in_view(View& view) {
  const std::vector<Node*> nodes = own_free_nodes();
  const std::vector<Range> free = ranges_of(nodes);
  Extras extras{.view = &view};
  Epoch stamp = 0;
  for (const Range piece : view.pieces_for(request_.bytes)) {
    const auto above = std::ranges::upper_bound(free, piece.address, {}, &Range::address);
    Node* node = nodes[static_cast<std::size_t>(above - free.begin()) - 1];
    // An earlier piece may have split the node.
    while (piece.address < node->range.address) node = node->before;
    while (piece.address >= node->range.end()) node = node->after;
    stamp = std::max(stamp, node->stamp);
    extras.pieces.push_back(lane_.ranges.large.carve(node, piece));
  }
  block_ = lane_.nodes.get();
  *block_ = Node{.range = {view.address, request_.bytes}, .stamp = stamp, .state = Node::State::taken};
  lane_.admit(block_, request_);
  lane_.extras_of(block_) = std::move(extras);
  views()->occupy(view);
}

bool Search::trade(std::size_t limit_bytes, bool is_polite) {
  const Backing& backing = *store_.backing;
  if (backing.is_frozen()) return false;
  const std::size_t page_bytes = store_.driver.info().page_bytes;
  const std::size_t needed_bytes =
      views() != nullptr
          ? plan_stitch(ranges_of(own_free_nodes()), backing.pages(), request_, page_bytes).missing_bytes
          : backing.plan_growth(request_, &lane_.ranges[request_.size_class]).needed_bytes;
  const std::size_t over_ceiling =
      excess(store_.account.balance().held_bytes + round_up(needed_bytes, page_bytes), ceiling_bytes_);
  const std::size_t wanted_bytes = std::max(over_ceiling, excess(needed_bytes, headroom_bytes(limit_bytes)));

  if (lane_.timeline) lane_.timeline->poll(lane_.newest_stamp);
  const SizeClass other = request_.size_class == SizeClass::small ? SizeClass::large : SizeClass::small;
  std::size_t released = store_.release_pages(other, wanted_bytes, is_polite);
  if (views() == nullptr && released < wanted_bytes) {
    released += store_.release_pages(request_.size_class, wanted_bytes - released, is_polite);
  }
  store_.footprint.note_churn(released);
  return released != 0;
}

}  // namespace plimsoll::detail
