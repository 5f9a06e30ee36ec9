#include "library/heap/borrower.hpp"

#include <algorithm>

namespace plimsoll::detail {
namespace {

/// Small requests take more than they need, so that the next ones are hits.
constexpr std::size_t least_loan_bytes = std::size_t{256} << 10U;

}  // namespace

bool Borrower::can_reach(const Subheap& subheap, const Node& node, Reach reach) const noexcept {
  if (&subheap == &subheap_) return false;
  // A range larger than all that a busy subheap has ever had live is surplus.
  if (skips_busy_ && subheap.activity.is_busy &&
      node.range.bytes <= 2 * (subheap.peak_share_bytes + largest_small_bytes)) {
    return false;
  }
  return subheap.is_finished(node) ||
         (reach == Reach::fenced && stream_ != nullptr && subheap.timeline->is_fenced(node.stamp));
}

bool Borrower::can_reach(const PendingFree& pending_free, Reach reach) const noexcept {
  return reach == Reach::fenced && stream_ != nullptr && pending_free.size_class == size_class_ &&
         pending_free.claim == nullptr &&
         std::ranges::all_of(pending_free.points, [&](const SyncPoint& point) {
           return point.timeline == subheap_.timeline || point.is_fenced();
         });
}

Epoch Borrower::order_after(const SyncPoints& points) {
  if (points.empty()) return 0;
  for (const SyncPoint& point : points) {
    if (point.timeline != subheap_.timeline) point.timeline->order_after(point.epoch, state_.driver, stream_);
  }
  return subheap_.timeline->stamp_now(stream_);
}

void Borrower::note_loan_from(const Subheap& lender) const noexcept {
  if (size_class_ == SizeClass::large && lender.activity.thread == std::this_thread::get_id())
    state_.sharing.note_loan(subheap_);
}

void Borrower::take_common() {
  Subheap& common = state_.subheaps.common();
  if (&subheap_ == &common) return;
  for (Node* node : common.ranges[size_class_].free_nodes()) {
    state_.move_free(common, size_class_, node, node->range, subheap_, 0);
  }
}

void Borrower::take_pending_frees_from(std::vector<PendingFree>::iterator first) {
  // A miss looks at every pending free, so where there are many it takes enough of them to pay for that.
  constexpr std::size_t share = 8;
  std::size_t wanted = state_.pending_frees.size() < share * share ? 1 : state_.pending_frees.size() / share;
  std::vector<bool> is_taken(state_.pending_frees.size());
  SyncPoints points;
  for (auto pending_free = first; pending_free != state_.pending_frees.end() && wanted != 0; ++pending_free) {
    if (!can_reach(*pending_free, Reach::fenced)) continue;
    is_taken[static_cast<std::size_t>(pending_free - state_.pending_frees.begin())] = true;
    points.add(pending_free->points);
    --wanted;
  }
  const Epoch stamp = order_after(points);
  std::erase_if(state_.pending_frees, [&](const PendingFree& pending_free) {
    if (!is_taken[static_cast<std::size_t>(&pending_free - state_.pending_frees.data())]) return false;
    state_.add_free(subheap_, size_class_, pending_free.range, stamp);
    return true;
  });
}

bool Borrower::take_one(const Request& request, Reach reach) {
  Subheap* lender = nullptr;
  Node* best = nullptr;
  for (Subheap* subheap : state_.subheaps.all()) {
    if (subheap == &subheap_) continue;
    Node* node = subheap->ranges[size_class_].search(request.bytes, request.alignment, [&](const Node& free) {
      return can_reach(*subheap, free, reach) && state_.may_cut(free.range, request);
    });
    if (node != nullptr && (best == nullptr || node->range.bytes < best->range.bytes)) {
      lender = subheap;
      best = node;
    }
  }

  // The oldest pending free is the likeliest to finish first.
  const auto pending_free = std::ranges::find_if(state_.pending_frees, [&](const PendingFree& free) {
    return can_reach(free, reach) && place_in(free.range, request.bytes, request.alignment).bytes != 0 &&
           state_.may_cut(free.range, request);
  });
  if (pending_free != state_.pending_frees.end() &&
      (best == nullptr || pending_free->range.bytes <= best->range.bytes)) {
    take_pending_frees_from(pending_free);
    return true;
  }
  if (best == nullptr) return false;

  note_loan_from(*lender);
  SyncPoints points;
  points.add(lender->timeline, best->stamp);
  Range loan = place_in(best->range, request.bytes, request.alignment);
  loan.bytes = std::min(std::max(loan.bytes, least_loan_bytes), best->range.end() - loan.address);
  if (state_.split_rule.gives_whole(best->range, request)) loan = best->range;
  state_.move_free(*lender, size_class_, best, loan, subheap_, order_after(points));
  return true;
}

bool Borrower::take_run(const Request& request) {
  struct Part {
    Subheap* subheap;
    Node* node;
  };
  std::vector<Part> parts;
  for (Subheap* subheap : state_.subheaps.all()) {
    for (Node* node : state_.joinable_nodes(*subheap, size_class_)) {
      if (subheap == &subheap_ || can_reach(*subheap, *node, Reach::finished))
        parts.push_back({subheap, node});
    }
  }
  std::ranges::sort(parts, {}, [](const Part& part) { return part.node->range.address; });
  std::span<const Part> best;
  std::size_t best_bytes = SIZE_MAX;
  for (auto first = parts.begin(), last = first; first != parts.end(); first = last) {
    Range run = first->node->range;
    for (++last; last != parts.end() && last->node->range.address == run.end() &&
                 !state_.backing->boundaries_of(last->node->range).below;
         ++last)
      run.bytes += last->node->range.bytes;
    if (run.bytes >= best_bytes || place_in(run, request.bytes, request.alignment).bytes == 0 ||
        !state_.may_cut(run, request))
      continue;
    best = {first, last};
    best_bytes = run.bytes;
  }
  for (const auto& [subheap, node] : best) {
    if (subheap != &subheap_) state_.move_free(*subheap, size_class_, node, node->range, subheap_, 0);
  }
  return !best.empty();
}

bool Borrower::take_all(Reach reach) {
  SyncPoints points;
  std::vector<std::pair<Subheap*, Node*>> loans;
  for (Subheap* subheap : state_.subheaps.all()) {
    if (subheap == &subheap_) continue;
    for (Node* node : state_.joinable_nodes(*subheap, size_class_)) {
      if (!can_reach(*subheap, *node, reach)) continue;
      loans.emplace_back(subheap, node);
      points.add(subheap->timeline, node->stamp);
    }
  }
  // Another thread may fence a timeline at any moment, so each pending free is judged once.
  const auto taken = std::ranges::stable_partition(
      state_.pending_frees, [&](const PendingFree& pending_free) { return !can_reach(pending_free, reach); });
  if (loans.empty() && taken.empty()) return false;
  for (const PendingFree& pending_free : taken) points.add(pending_free.points);

  const Epoch stamp = order_after(points);
  for (const auto& [subheap, node] : loans) {
    state_.move_free(*subheap, size_class_, node, node->range, subheap_,
                     subheap->is_finished(*node) ? 0 : stamp);
  }
  for (const PendingFree& pending_free : taken)
    state_.add_free(subheap_, size_class_, pending_free.range, stamp);
  state_.pending_frees.erase(taken.begin(), taken.end());
  return true;
}

}  // namespace plimsoll::detail
