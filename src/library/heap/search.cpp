#include "library/heap/search.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "library/heap/alias_cache.hpp"
#include "library/heap/alias_plan.hpp"
#include "library/heap/page_rule.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {
namespace {

constexpr std::size_t no_limit = std::numeric_limits<std::size_t>::max();

/// Empty host allocations go back once the heap holds twice its peak of live bytes and this much more,
/// because nothing else limits a host heap without a budget.
constexpr std::size_t host_cache_bytes = std::size_t{256} << 20U;

std::vector<Range> ranges_of(const std::vector<Node*>& nodes) {
  std::vector<Range> ranges(nodes.size());
  std::ranges::transform(nodes, ranges.begin(), &Node::range);
  return ranges;
}

/// Returns the free bytes between large blocks that are in no whole page.
std::size_t stranded_bytes(const HeapState& state) {
  std::size_t bytes = 0;
  for (const Subheap* subheap : state.subheaps.all()) {
    for (const Node* node : state.joinable_nodes(*subheap, SizeClass::large))
      bytes += node->range.bytes - state.backing->pages().whole_pages_in(node->range).bytes;
  }
  return bytes;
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

bool Search::without_waits() {
  static constexpr std::array in_own_subheap{&Search::use_own_ranges, &Search::grow_to_stop_lending};
  static constexpr std::array in_whole_heap{
      &Search::borrow_without_asking,         //
      &Search::borrow_after_asking,           //
      &Search::borrow_if_work_just_finished,  //
      &Search::use_own_foreign_frees,         //
      &Search::borrow_all,                    //
      &Search::release_oversized_pages,       //
      &Search::grow_or_move_near_peak,        //

      &Search::grow_or_move_to_hard_limit,    //
      &Search::convert_small_page,            //
      &Search::replace_pages_of_other_class,  //
      &Search::grow_to_budget,                //
      &Search::join_finished_ranges,          //
      &Search::convert_any_page,
  };
  skips_busy_ = true;
  if (take_first(in_own_subheap) || take_first(in_whole_heap)) return true;
  skips_busy_ = false;
  return state_.subheaps.any_is_busy() && take_first(in_whole_heap);
}

bool Search::in_all_finished_ranges() {
  const auto gather = [&] {
    state_.settle(subheap_);
    return use_own_ranges() || borrow_all();
  };
  if (gather()) return true;
  state_.poll_and_settle(subheap_, false);
  return gather() || (poll_briefly() && gather());
}

bool Search::after_any_waits() {
  may_crowd_aliases_ = true;
  return take_first(std::array{&Search::release_pages_and_grow, &Search::wait_for_all_ranges});
}

Node* Search::run(Step way) {
  if (state_.subheaps.live_bytes() + request_.bytes > ceiling_bytes_) return nullptr;
  subheap_.prepare(request_.label);
  const std::size_t demand_bytes = state_.subheaps.demand_bytes() + request_.live_bytes;
  limits_ = state_.footprint.limits(demand_bytes, state_.subheaps.any_is_busy(), subheap_.serves_cache());
  state_.update_split_rule(demand_bytes);
  if ((this->*way)()) state_.footprint.note_demand(demand_bytes);
  return block_;
}

bool Search::take_first(std::span<const Step> steps) {
  return std::ranges::any_of(steps, [this](Step step) { return (this->*step)(); });
}

bool Search::use_own_ranges() {
  Node* node = subheap_.take(request_);
  if (node == nullptr) {
    RangeIndex& ranges = subheap_.ranges[request_.size_class];
    node = ranges.search(request_.bytes, request_.alignment,
                         [&](const Node& free) { return state_.may_cut(free.range, request_); });
    if (node == nullptr) return false;
    ranges.carve(node, state_.split_rule.gives_whole(node->range, request_)
                           ? node->range
                           : place_in(node->range, request_.bytes, request_.alignment));
  }
  subheap_.begin_block(node, request_);
  block_ = node;
  return true;
}

// Streams that take turns on one thread would lend small ranges back and forth for ever, and each loan costs
// a fence on every stream. One more page ends that. It may get pinned, so the budget must be far off.
bool Search::grow_to_stop_lending() {
  return request_.size_class != SizeClass::large && subheap_.has_lent &&
         state_.footprint.note_lenders_miss() && headroom_bytes(no_limit) >= limits_.soft_bytes &&
         grow(limits_.soft_bytes);
}

bool Search::borrow_without_asking() {
  state_.settle(subheap_);
  if (use_own_ranges()) return true;
  if (!state_.sharing.includes(request_.size_class)) borrower().take_common();
  return use_own_ranges() || (borrower().take_one(request_, Reach::finished) && use_own_ranges());
}

bool Search::use_own_foreign_frees() {
  if (subheap_.foreign_frees.empty()) return false;
  state_.detach_foreign_frees(subheap_);
  state_.settle(subheap_);
  return use_own_ranges();
}

bool Search::borrow_after_asking() {
  state_.poll_and_settle(subheap_, skips_busy_);
  return borrow_without_asking() || borrow_run();
}

bool Search::borrow_run() {
  return request_.size_class == SizeClass::large && borrower().take_run(request_) && use_own_ranges();
}

bool Search::borrow_all() {
  // A small block needs one page at most, so to join other subheaps' ranges would gain it nothing.
  return request_.size_class == SizeClass::large && borrower().take_all(Reach::finished) && use_own_ranges();
}

bool Search::grow_or_move_near_peak() {
  // The soft limit does not suit small blocks, as large ones fill the heap right up to it.
  const std::size_t limit_bytes =
      request_.size_class == SizeClass::large ? limits_.soft_bytes : limits_.hard_bytes;
  return grow(limit_bytes) || move_pages(limit_bytes);
}

// The fences that were just recorded on idle streams need a moment to read as done.
bool Search::borrow_if_work_just_finished() {
  return poll_briefly() && (borrow_without_asking() || borrow_run());
}

bool Search::poll_briefly() {
  SyncPoints others;
  for (const auto& [timeline, epoch] : state_.pending_work(skips_busy_)) {
    // A small block may need one of its own stream's large pages to be released.
    if (timeline != subheap_.timeline || request_.size_class != SizeClass::large) others.add(timeline, epoch);
  }
  return state_.poll_briefly(others);
}

bool Search::grow_or_move_to_hard_limit() {
  return grow(limits_.hard_bytes) || move_pages(limits_.hard_bytes);
}

bool Search::convert_small_page() { return convert_page(false); }

// To go between large blocks instead would undo what the classes are for.
bool Search::convert_any_page() {
  const bool has_many_small = state_.least_class < SizeClass::small;
  return has_many_small && state_.backing->varies_page_sizes() && convert_page(true);
}

bool Search::convert_page(bool takes_large) {
  if (request_.size_class == SizeClass::large) return false;
  const PageTable& pages = state_.backing->pages();
  for (const SizeClass other : size_classes | std::views::reverse) {
    if (other == request_.size_class || (other == SizeClass::large && !takes_large)) continue;
    for (Node* node : state_.joinable_nodes(subheap_, other)) {
      const Range whole = pages.whole_pages_in(node->range);
      if (whole.bytes == 0) continue;
      const Range page = between(pages.floor(whole.end() - 1), whole.end());
      // Large blocks lose the whole page, so it must be little beside what the small ones have.
      if (place_in(page, request_.bytes, request_.alignment).bytes == 0 ||
          (other == SizeClass::large && 4 * page.bytes > pages.bytes_of(SizeClass::small))) {
        continue;
      }
      const Epoch stamp = node->stamp;
      HeapState::remove_free(subheap_, other, node, page);
      state_.backing->set_class(page.address, request_.size_class);
      state_.add_free(subheap_, request_.size_class, page, stamp);
      return use_own_ranges();
    }
  }
  return false;
}

bool Search::replace_pages_of_other_class() {
  return state_.backing->releases_cheaply() && release_unusable_pages(limits_.hard_bytes) && grow_least();
}

bool Search::grow_to_budget() {
  if (state_.backing->release_waits()) return grow_least();
  // Chunks are slow to get, so only the budget, or far too much host memory, is reason enough to free one.
  if (state_.backing->is_on_host()) release_unusable_pages(host_limit_bytes());
  return release_pages_and_grow();
}

bool Search::join_finished_ranges() {
  if (state_.backing->release_waits()) return false;
  borrower().take_common();
  return use_own_ranges() || (borrower().take_all(Reach::finished) && (use_own_ranges() || grow_least()));
}

bool Search::wait_for_one_range() {
  state_.settle(subheap_);
  borrower().take_common();
  return use_own_ranges() || (borrower().take_one(request_, Reach::finished) && use_own_ranges()) ||
         (borrower().take_one(request_, Reach::fenced) && use_own_ranges());
}

bool Search::release_pages_and_grow() {
  while (!grow_least()) {
    if (!release_unusable_pages(no_limit)) return false;
  }
  return true;
}

bool Search::wait_for_all_ranges() {
  borrower().take_common();
  return use_own_ranges() ||
         (borrower().take_all(Reach::fenced) && (use_own_ranges() || release_pages_and_grow()));
}

bool Search::grow_least() { return move_pages(no_limit) || grow(no_limit); }

Borrower Search::borrower() const noexcept {
  return {state_, subheap_, stream_, request_.size_class, skips_busy_};
}

std::size_t Search::host_limit_bytes() const {
  return (2 * state_.footprint.peak_demand_bytes()) + host_cache_bytes;
}

std::size_t Search::headroom_bytes(std::size_t limit_bytes) const {
  if (state_.backing->is_fixed()) return 0;
  const std::size_t bytes = std::min(excess(limit_bytes, state_.backing->pages().bytes()),
                                     excess(ceiling_bytes_, state_.account.balance().held_bytes));
  return round_down(bytes, state_.driver.info().page_bytes);
}

std::size_t Search::scale_bytes() const {
  const std::size_t budget_bytes = state_.account.balance().budget_bytes;
  return std::min(limits_.scale_bytes, state_.footprint.has_many_gaps() ? budget_bytes / 4 : budget_bytes);
}

bool Search::release_oversized_pages() {
  const PageTable& pages = state_.backing->pages();
  const std::size_t budget_bytes = state_.account.balance().budget_bytes;
  if (aliases() == nullptr || !state_.backing->varies_page_sizes() || state_.has_initial_bytes ||
      limits_.scale_bytes < budget_bytes) {
    return false;
  }
  if (!state_.footprint.has_many_gaps()) {
    // Streams that share will have many gaps, and by the time that these show, most pages have been made.
    if (!state_.sharing.is_on() && stranded_bytes(state_) <= budget_bytes / 80) return false;
    state_.footprint.note_many_gaps();
  }

  const std::size_t largest_bytes =
      std::max(wanted_page_bytes(SIZE_MAX, scale_bytes()), state_.driver.info().page_bytes);
  for (Node* node : own_free_nodes()) {
    if (node->range.bytes <= largest_bytes || !subheap_.is_finished(*node)) continue;
    const Range whole = pages.whole_pages_in(node->range);
    if (whole.bytes == 0) continue;
    std::vector<Range> oversized;
    for (const auto& [address, page] : pages.touching(whole)) {
      if (page.bytes > largest_bytes) merge_into(oversized, {address, page.bytes});
    }
    for (const Range range : oversized | std::views::reverse) {
      // What is left below the range stays free, and has the next one.
      Node* const before = node->before;
      HeapState::remove_free(subheap_, SizeClass::large, node, range);
      state_.backing->release(range);
      if (range.address != oversized.front().address) node = before->after;
    }
  }
  return false;
}

Range Search::take_pages(const Growth& growth, std::size_t limit_bytes) {
  state_.split_small_class_if_large();
  if (request_.size_class == SizeClass::large) {
    if (!state_.first_growths_label) state_.first_growths_label = request_.label;
    if (state_.first_growths_label != request_.label) state_.has_mixed_labels = true;
  }
  return state_.backing->grow(growth, {.most_bytes = headroom_bytes(limit_bytes),
                                       .request_bytes = request_.bytes,
                                       .scale_bytes = state_.split_rule.is_strict() ? 0 : scale_bytes(),
                                       // Where spare host memory cannot be freed without a wait, this keeps
                                       // sizes that only grow from adding to it.
                                       .rounds_up = state_.backing->is_on_host() &&
                                                    state_.backing->pages().bytes() > host_limit_bytes(),
                                       // A page that two labels share cannot sleep with one of them.
                                       .ends_closely = state_.has_mixed_labels});
}

bool Search::grow(std::size_t limit_bytes) {
  const std::size_t headroom = headroom_bytes(limit_bytes);
  if (headroom == 0) return false;
  const Growth growth = state_.backing->plan_growth(request_, &subheap_.ranges[request_.size_class]);
  if (growth.needed_bytes > headroom) return false;
  state_.add_free(subheap_, request_.size_class, take_pages(growth, limit_bytes), 0);
  return use_own_ranges();
}

AliasCache* Search::aliases() const noexcept {
  return request_.size_class == SizeClass::large ? state_.backing->aliases() : nullptr;
}

std::vector<Node*> Search::own_free_nodes() const {
  std::vector<Node*> nodes = state_.joinable_nodes(subheap_, SizeClass::large);
  std::ranges::sort(nodes, {}, [](const Node* node) { return node->range.address; });
  return nodes;
}

bool Search::move_pages(std::size_t limit_bytes) {
  if (aliases() == nullptr) return false;
  std::vector<Range> free = ranges_of(own_free_nodes());
  if (AliasMapping* alias = aliases()->find(free, request_)) {
    place_in_alias(*alias);
    return true;
  }

  if (aliases()->is_crowded()) state_.footprint.note_wasted_mapping(aliases()->evict());
  if (aliases()->is_crowded() && !may_crowd_aliases_) return false;

  Backing& backing = *state_.backing;
  const std::size_t page_bytes = state_.driver.info().page_bytes;
  AliasPlan plan = plan_alias(free, backing.pages(), request_, page_bytes);
  if (plan.missing_bytes > headroom_bytes(limit_bytes)) return false;

  // Growing to the soft limit at once, and not by a little on each repetition, keeps the heap's shape
  // steady, so that its aliases are found again.
  const std::size_t spare_bytes = state_.subheaps.any_is_busy() ? 0 : headroom_bytes(limits_.soft_bytes);
  const bool tops_up = spare_bytes >= backing.pages().bytes() / 512;
  const std::size_t bytes = std::max(round_up(plan.missing_bytes, page_bytes), tops_up ? spare_bytes : 0);
  Range grown;
  ScopeExit undo{[&] {
    if (grown.bytes != 0) backing.release(grown);
  }};
  if (bytes != 0) {
    grown = take_pages(backing.plan_growth({.bytes = bytes}, nullptr), limit_bytes);
    merge_into(free, grown);
    plan = plan_alias(free, backing.pages(), request_, page_bytes);
  }

  const auto has_room = [&](Range range) {
    return place_in(range, request_.bytes, request_.alignment).bytes != 0;
  };
  AliasMapping* alias =
      std::ranges::any_of(free, has_room) ? nullptr : &aliases()->create(plan.pieces, request_.alignment);
  undo.dismiss();
  if (grown.bytes != 0) state_.add_free(subheap_, SizeClass::large, grown, 0);
  if (alias == nullptr) return use_own_ranges();
  place_in_alias(*alias);
  // Where streams share, the places of blocks depend on timing, and an alias is seldom found again.
  if (state_.sharing.is_on()) state_.footprint.note_wasted_mapping(4 * request_.bytes);
  state_.footprint.note_wasted_mapping(aliases()->evict());
  return true;
}

void Search::place_in_alias(AliasMapping& alias) {
  const std::vector<Node*> nodes = own_free_nodes();
  const std::vector<Range> free = ranges_of(nodes);
  Extras extras{.alias = &alias};
  Epoch stamp = 0;
  for (const Range piece : alias.pieces_for(request_.bytes)) {
    const auto above = std::ranges::upper_bound(free, piece.address, {}, &Range::address);
    Node* node = nodes[static_cast<std::size_t>(above - free.begin()) - 1];
    // An earlier piece may have split the node.
    while (piece.address < node->range.address) node = node->before;
    while (piece.address >= node->range.end()) node = node->after;
    stamp = std::max(stamp, node->stamp);
    extras.pieces.push_back(subheap_.ranges[SizeClass::large].carve(node, piece));
  }
  block_ = subheap_.nodes.get();
  *block_ = Node{.range = {alias.address, request_.bytes}, .stamp = stamp, .state = Node::State::taken};
  subheap_.begin_block(block_, request_);
  subheap_.extras_of(block_) = std::move(extras);
  aliases()->occupy(alias);
}

bool Search::release_unusable_pages(std::size_t limit_bytes) {
  const Backing& backing = *state_.backing;
  if (backing.is_fixed()) return false;
  const std::size_t page_bytes = state_.driver.info().page_bytes;
  const std::size_t needed_bytes =
      aliases() != nullptr
          ? plan_alias(ranges_of(own_free_nodes()), backing.pages(), request_, page_bytes).missing_bytes
          : backing.plan_growth(request_, &subheap_.ranges[request_.size_class]).needed_bytes;
  const std::size_t over_ceiling =
      excess(state_.account.balance().held_bytes + round_up(needed_bytes, page_bytes), ceiling_bytes_);
  const std::size_t wanted_bytes = std::max(over_ceiling, excess(needed_bytes, headroom_bytes(limit_bytes)));

  if (subheap_.timeline) subheap_.timeline->poll(subheap_.newest_stamp);
  std::size_t released = 0;
  for (const SizeClass other : size_classes) {
    if (other != request_.size_class && released < wanted_bytes)
      released += state_.release_pages(other, wanted_bytes - released, skips_busy_);
  }
  if (aliases() == nullptr && released < wanted_bytes) {
    released += state_.release_pages(request_.size_class, wanted_bytes - released, skips_busy_);
  }
  state_.footprint.note_wasted_mapping(4 * released);
  return released != 0;
}

}  // namespace plimsoll::detail
