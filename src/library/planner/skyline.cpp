#include "library/planner/skyline.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <queue>
#include <utility>

namespace plimsoll::detail::planner {
namespace {

struct Segment {
  Span span;
  Bytes height = 0;
};

/// The segments to the left of a cursor, each lower than the one before, and those from the cursor on.
class Segments {
 public:
  /// Starts on top of the pinned items.
  explicit Segments(const Problem& problem) {
    std::priority_queue<std::pair<Bytes, Index>> pinned;
    auto item = problem.items.begin();
    for (Index section = 0; section < problem.section_count(); ++section) {
      for (; item != problem.items.end() && item->hull.begin == section; ++item) {
        if (item->is_pinned()) pinned.emplace(item->pin + item->padded_bytes, item->hull.end);
      }
      while (!pinned.empty() && pinned.top().second <= section) pinned.pop();
      right_.push_back({{section, section + 1}, pinned.empty() ? 0 : pinned.top().first});
    }
    std::ranges::reverse(right_);
  }

  /// Removes the leftmost valley. Its neighbours cannot change before it does, so any valley would do.
  Segment take_valley() {
    Segment valley = pop(right_);
    while (true) {
      if (!left_.empty() && left_.back().height == valley.height) {
        valley.span.begin = pop(left_).span.begin;
      } else if (right_.empty() || right_.back().height > valley.height) {
        if (left_.empty() || left_.back().height > valley.height) return valley;
        right_.push_back(std::exchange(valley, pop(left_)));
      } else if (right_.back().height == valley.height) {
        valley.span.end = pop(right_).span.end;
      } else {
        left_.push_back(std::exchange(valley, pop(right_)));
      }
    }
  }

  /// The parts of a valley go back from right to left.
  void put_back(Segment segment) {
    if (segment.span.length() != 0) right_.push_back(segment);
  }

  [[nodiscard]] Bytes lower_rim() const noexcept {
    return std::min(left_.empty() ? unbounded : left_.back().height,
                    right_.empty() ? unbounded : right_.back().height);
  }

 private:
  static Segment pop(std::vector<Segment>& side) noexcept {
    const Segment segment = side.back();
    side.pop_back();
    return segment;
  }

  std::vector<Segment> left_;
  std::vector<Segment> right_;
};

}  // namespace

Skyline::Skyline(const Problem& problem)
    : problem_{problem}, nodes_(2 * std::bit_ceil(problem.items.size())), leaf_of_(problem.items.size()) {
  std::vector<Index> items(problem.items.size());
  std::iota(items.begin(), items.end(), 0);
  split(items, 1);
}

void Skyline::split(std::span<Index> items, std::size_t node) {
  if (items.empty()) return;
  if (2 * node >= nodes_.size()) {
    leaf_of_[items.front()] = static_cast<Index>(node);
    return;
  }
  const bool by_begin = std::bit_width(node) % 2 == 1;
  const std::size_t half = items.size() / 2;
  std::ranges::nth_element(items, items.begin() + static_cast<std::ptrdiff_t>(half), {}, [&](Index index) {
    const Span hull = problem_.items[index].hull;
    return (std::uint64_t{by_begin ? hull.begin : hull.end} << 32U) | index;
  });
  split(items.first(half), 2 * node);
  split(items.subspan(half), (2 * node) + 1);
}

void Skyline::refresh(std::size_t node) noexcept {
  const Node& left = nodes_[2 * node];
  const Node& right = nodes_[(2 * node) + 1];
  nodes_[node] = left.rank < right.rank ? left : right;
  nodes_[node].innermost = {std::max(left.innermost.begin, right.innermost.begin),
                            std::min(left.innermost.end, right.innermost.end)};
}

void Skyline::find_first_within(Span valley, std::size_t node, Index& rank) noexcept {
  ++visits_;
  const Node& here = nodes_[node];
  if (here.rank >= rank || !valley.contains(here.innermost)) return;
  if (valley.contains(here.hull)) {
    rank = here.rank;
    return;
  }
  const std::size_t better = (2 * node) + (nodes_[2 * node].rank < nodes_[(2 * node) + 1].rank ? 0 : 1);
  find_first_within(valley, better, rank);
  find_first_within(valley, better ^ 1U, rank);
}

bool Skyline::place(std::span<const Index> order, Offsets& offsets, WorkCounter& counter) {
  offsets.resize(order.size());
  for (Index rank = 0; rank < order.size(); ++rank) {
    const Item& item = problem_.items[order[rank]];
    offsets[order[rank]] = item.pin;
    if (!item.is_pinned()) nodes_[leaf_of_[order[rank]]] = {item.hull, item.hull, rank};
  }
  for (std::size_t node = (nodes_.size() / 2) - 1; node >= 1; --node) refresh(node);

  Segments segments{problem_};
  while (nodes_[1].rank != no_index) {
    counter.add(9 * std::exchange(visits_, 0));
    if (counter.is_spent()) return false;
    const auto [valley, height] = segments.take_valley();
    Index rank = no_index;
    find_first_within(valley, 1, rank);
    if (rank == no_index) {
      segments.put_back({valley, segments.lower_rim()});
      continue;
    }
    const Index index = order[rank];
    const Item& item = problem_.items[index];
    offsets[index] = aligned(height, item.alignment);
    segments.put_back({{item.hull.end, valley.end}, height});
    segments.put_back({item.hull, offsets[index] + item.padded_bytes});
    segments.put_back({{valley.begin, item.hull.begin}, height});
    nodes_[leaf_of_[index]] = {};
    for (std::size_t node = leaf_of_[index] / 2; node >= 1; node /= 2, ++visits_) refresh(node);
  }
  return true;
}

}  // namespace plimsoll::detail::planner
