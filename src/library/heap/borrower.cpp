#include "library/heap/borrower.hpp"

#include <algorithm>

namespace plimsoll::detail {
namespace {

/// Small requests take more than they need, so that the next ones are hits.
constexpr std::size_t least_loan_bytes = std::size_t{256} << 10U;

}  // namespace

bool Borrower::can_reach(const Lane& lane, const Node& node, Reach reach) const noexcept {
  if (&lane == &lane_) return false;
  // A range larger than all that a busy lane has ever had live is surplus.
  if (is_polite_ && lane.activity.is_busy &&
      node.range.bytes <= 2 * (lane.credit_bytes + largest_small_bytes)) {
    return false;
  }
  return lane.is_finished(node) ||
         (reach == Reach::fenced && stream_ != nullptr && lane.timeline->is_fenced(node.stamp));
}

bool Borrower::can_reach(const Parcel& parcel, Reach reach) const noexcept {
  return reach == Reach::fenced && stream_ != nullptr && parcel.size_class == size_class_ &&
         parcel.claim == nullptr && std::ranges::all_of(parcel.marks, [&](const Mark& mark) {
           return mark.timeline == lane_.timeline || mark.is_fenced();
         });
}

Epoch Borrower::order_after(const Marks& marks) {
  if (marks.empty()) return 0;
  for (const Mark& mark : marks) {
    if (mark.timeline != lane_.timeline) mark.timeline->order_after(mark.epoch, store_.driver, stream_);
  }
  return lane_.timeline->mark(stream_);
}

void Borrower::take_common() {
  Lane& common = store_.lanes.common();
  if (&lane_ == &common) return;
  for (Node* node : common.ranges[size_class_].free_nodes()) {
    store_.move_free(common, size_class_, node, node->range, lane_, 0);
  }
}

void Borrower::take_parcels_from(std::vector<Parcel>::iterator first) {
  // A miss looks at every parcel, so where there are many it takes enough of them to pay for that.
  constexpr std::size_t share = 8;
  std::size_t wanted = store_.parcels.size() < share * share ? 1 : store_.parcels.size() / share;
  std::vector<bool> is_taken(store_.parcels.size());
  Marks marks;
  for (auto parcel = first; parcel != store_.parcels.end() && wanted != 0; ++parcel) {
    if (!can_reach(*parcel, Reach::fenced)) continue;
    is_taken[static_cast<std::size_t>(parcel - store_.parcels.begin())] = true;
    marks.add(parcel->marks);
    --wanted;
  }
  const Epoch stamp = order_after(marks);
  std::erase_if(store_.parcels, [&](const Parcel& parcel) {
    if (!is_taken[static_cast<std::size_t>(&parcel - store_.parcels.data())]) return false;
    store_.add_free(lane_, size_class_, parcel.range, stamp);
    return true;
  });
}

bool Borrower::take_one(const Request& request, Reach reach) {
  Lane* lender = nullptr;
  Node* best = nullptr;
  for (Lane* lane : store_.lanes.all()) {
    if (lane == &lane_) continue;
    Node* node = lane->ranges[size_class_].search(request.bytes, request.alignment, [&](const Node& free) {
      return can_reach(*lane, free, reach) && store_.may_cut(free.range, request);
    });
    if (node != nullptr && (best == nullptr || node->range.bytes < best->range.bytes)) {
      lender = lane;
      best = node;
    }
  }

  // The oldest parcel is the likeliest to finish first.
  const auto parcel = std::ranges::find_if(store_.parcels, [&](const Parcel& free) {
    return can_reach(free, reach) && place_in(free.range, request.bytes, request.alignment).bytes != 0 &&
           store_.may_cut(free.range, request);
  });
  if (parcel != store_.parcels.end() && (best == nullptr || parcel->range.bytes <= best->range.bytes)) {
    take_parcels_from(parcel);
    return true;
  }
  if (best == nullptr) return false;

  Marks marks;
  marks.add(lender->timeline, best->stamp);
  Range loan = place_in(best->range, request.bytes, request.alignment);
  loan.bytes = std::min(std::max(loan.bytes, least_loan_bytes), best->range.end() - loan.address);
  if (store_.split_rule.gives_whole(best->range, request)) loan = best->range;
  store_.move_free(*lender, size_class_, best, loan, lane_, order_after(marks));
  return true;
}

bool Borrower::take_all(Reach reach) {
  Marks marks;
  std::vector<std::pair<Lane*, Node*>> loans;
  for (Lane* lane : store_.lanes.all()) {
    if (lane == &lane_) continue;
    for (Node* node : store_.notable_nodes(*lane, size_class_)) {
      if (!can_reach(*lane, *node, reach)) continue;
      loans.emplace_back(lane, node);
      marks.add(lane->timeline, node->stamp);
    }
  }
  // Another thread may fence a timeline at any moment, so each parcel is judged once.
  const auto taken = std::ranges::stable_partition(
      store_.parcels, [&](const Parcel& parcel) { return !can_reach(parcel, reach); });
  if (loans.empty() && taken.empty()) return false;
  for (const Parcel& parcel : taken) marks.add(parcel.marks);

  const Epoch stamp = order_after(marks);
  for (const auto& [lane, node] : loans) {
    store_.move_free(*lane, size_class_, node, node->range, lane_, lane->is_finished(*node) ? 0 : stamp);
  }
  for (const Parcel& parcel : taken) store_.add_free(lane_, size_class_, parcel.range, stamp);
  store_.parcels.erase(taken.begin(), taken.end());
  return true;
}

}  // namespace plimsoll::detail
