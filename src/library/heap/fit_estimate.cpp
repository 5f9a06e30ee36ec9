#include "library/heap/fit_estimate.hpp"

#include <algorithm>

#include "library/heap/alias_plan.hpp"

namespace plimsoll::detail {

FitEstimate::FitEstimate(const HeapState& state) : state_{state} {
  for (const PendingFree& pending_free : state.pending_frees) {
    const auto can_wait = [&](const SyncPoint& point) { return point.timeline->can_be_awaited(point.epoch); };
    if (!std::ranges::all_of(pending_free.points, can_wait)) continue;
    free_[pending_free.size_class].push_back(pending_free.range);
    unfinished_.push_back({pending_free.range, pending_free.size_class, pending_free.points});
  }
  for (const SizeClass size_class : size_classes) {
    for (const Subheap* subheap : state.subheaps.all()) {
      for (const Node* node : state.joinable_nodes(*subheap, size_class)) {
        if (subheap->timeline && !subheap->timeline->can_be_awaited(node->stamp)) continue;
        free_[size_class].push_back(node->range);
        if (subheap->is_finished(*node)) continue;
        unfinished_.emplace_back(PendingFree{node->range, size_class, {}})
            .points.add(subheap->timeline, node->stamp);
      }
    }
    free_[size_class] = state.backing->joined(std::move(free_[size_class]));
    if (state.backing->is_fixed()) continue;
    for (const Range run : free_[size_class]) {
      const std::size_t bytes = state.backing->pages().whole_pages_in(run).bytes;
      releasable_bytes_ += bytes;
      if (size_class != SizeClass::large) releasable_small_bytes_ += bytes;
    }
  }
}

bool FitEstimate::has_room(const Request& request, bool can_wait_on_device) const {
  const auto fits = [&](Range run) {
    return place_in(run, request.bytes, request.alignment).bytes != 0 && state_.may_cut(run, request);
  };
  const auto has_finished_or_fenced_room = [&](const Subheap* subheap) {
    const auto is_usable = [&](const Node& node) {
      // What must be waited for on the host counts only where `pending` has it.
      return state_.may_cut(node.range, request) &&
             (subheap->is_finished(node) || (can_wait_on_device && subheap->timeline->is_fenced(node.stamp)));
    };
    return subheap->ranges[request.size_class].search(request.bytes, request.alignment, is_usable) != nullptr;
  };
  return std::ranges::any_of(free_[request.size_class], fits) ||
         std::ranges::any_of(state_.subheaps.all(), has_finished_or_fenced_room);
}

std::size_t FitEstimate::held_bytes_for(const Request& request, bool can_wait_on_device) const {
  if (has_room(request, can_wait_on_device)) return 0;
  Backing& backing = *state_.backing;
  if (request.size_class != SizeClass::large || backing.aliases() == nullptr) {
    return least_held_bytes() + backing.plan_growth(request, nullptr).needed_bytes;
  }
  const std::size_t page_bytes = state_.driver.info().page_bytes;
  const std::size_t missing_bytes =
      plan_alias(free_[SizeClass::large], backing.pages(), request, page_bytes).missing_bytes;
  if (missing_bytes == 0) return 0;
  return state_.account.balance().held_bytes - releasable_small_bytes_ + round_up(missing_bytes, page_bytes);
}

SyncPoints FitEstimate::pending(const Request* request) const {
  const bool can_alias =
      request != nullptr && request->size_class == SizeClass::large && state_.backing->aliases() != nullptr;
  SyncPoints points;
  for (const auto& [range, size_class, its_points, claim, home] : unfinished_) {
    const Range run =
        *std::prev(std::ranges::upper_bound(free_[size_class], range.address, {}, &Range::address));
    const Range whole = state_.backing->pages().whole_pages_in(run);
    const bool holds_page = whole.bytes != 0 && whole.address < range.end() && range.address < whole.end();
    const bool is_wanted = request != nullptr && size_class == request->size_class &&
                           (place_in(run, request->bytes, request->alignment).bytes != 0 ||
                            (can_alias && run.bytes >= state_.driver.info().page_bytes / 2));
    if (holds_page || is_wanted) points.add(its_points);
  }
  return points;
}

std::size_t FitEstimate::least_held_bytes() const {
  return state_.account.balance().held_bytes - releasable_bytes();
}

}  // namespace plimsoll::detail
