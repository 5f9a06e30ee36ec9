#include <algorithm>
#include <array>
#include <cmath>

#include "library/planner/compaction.hpp"
#include "library/planner/method.hpp"

// Buffers that are replaced in turn, each by a slightly larger copy, fit best in a ring: the free space stays
// in one piece, and travels through the arena. No order of sizes or lengths gives that. So this method goes
// through time as an allocator does, but one that knows when each item ends, and puts it beside a neighbour
// that ends at about the same time. It starts at the fullest section, and goes both ways from there.

namespace plimsoll::detail::planner {
namespace {

/// Draws a number whose logarithm is spread evenly between these two powers of two.
double between_powers(Rng& rng, double low, double high) {
  return std::exp2(low + ((high - low) * rng.fraction()));
}

/// What a sweep prefers. Each attempt draws its own.
struct Preferences {
  /// A neighbour that ends earlier counts as so many times further off than one that ends later.
  double early_weight = 1;
  /// No neighbour that ends later counts as further off than this, and neither does the floor or the ceiling.
  double wall_distance = 0;
  /// The share of a gap that stays empty counts as up to so many sections.
  double rest_weight = 0;
  /// Each cost is raised by up to this share, at random.
  double noise = 0;
};

/// Holds the live items by address, between a floor and a ceiling.
class Column {
 public:
  Column(const Problem& problem, Offsets& offsets)
      : problem_{problem}, offsets_{offsets}, nodes_(problem.items.size() + 2) {}

  void reset(Bytes height) {
    gaps_.clear();
    nodes_[floor()] = {.end = no_index, .above = ceiling()};
    nodes_[ceiling()] = {.low = height, .end = no_index, .below = floor()};
    note_gap(floor());
  }

  /// This and the next return false if there is no room.
  bool put_on_top(Index index, Index end) {
    const Index below = nodes_[ceiling()].below;
    const Bytes offset = aligned(nodes_[below].high, problem_.items[index].alignment);
    put(index, end, offset, below);
    return nodes_[index].high <= nodes_[ceiling()].low;
  }

  bool place(Index index, Index end, const Preferences& preferences, Rng& rng, WorkCounter& counter) {
    counter.add(120 + (10 * gaps_.size()));
    const Item& item = problem_.items[index];
    double least_cost = HUGE_VAL;
    Index best_below = no_index;
    Bytes best_offset = 0;
    for (const Index below : gaps_) {
      const Node& lower = nodes_[below];
      const Node& upper = nodes_[lower.above];
      const Bytes lowest = aligned(lower.high, item.alignment);
      if (lowest + item.padded_bytes > upper.low) continue;
      const double rest =
          1 - (static_cast<double>(item.padded_bytes) / static_cast<double>(upper.low - lower.high));
      const auto consider = [&](Index other_end, Bytes offset) {
        const double distance = other_end >= end
                                    ? std::min<double>(other_end - end, preferences.wall_distance)
                                    : preferences.early_weight * (end - other_end);
        const double cost =
            (distance + (preferences.rest_weight * rest)) * (1 + (preferences.noise * rng.fraction()));
        if (cost >= least_cost) return;
        least_cost = cost;
        best_below = below;
        best_offset = offset;
      };
      consider(lower.end, lowest);
      consider(upper.end, aligned_down(upper.low - item.padded_bytes, item.alignment));
    }
    if (best_below != no_index) put(index, end, best_offset, best_below);
    return best_below != no_index;
  }

  void remove(Index index) {
    Node& node = nodes_[index];
    node.high = nodes_[node.above].low;
    note_gap(index);
    nodes_[node.below].above = node.above;
    nodes_[node.above].below = node.below;
    note_gap(node.below);
  }

  /// Undoes `remove`, once all that came after it has been undone.
  void restore(Index index) { put(index, nodes_[index].end, offsets_[index], nodes_[index].below); }

 private:
  struct Node {
    Bytes low = 0;
    Bytes high = 0;
    /// It is counted in the direction of the sweep.
    Index end = 0;
    Index below = no_index;
    Index above = no_index;
    /// Its place among the gaps, if there is one above it.
    Index gap = no_index;
  };

  [[nodiscard]] Index floor() const noexcept { return problem_.item_count(); }
  [[nodiscard]] Index ceiling() const noexcept { return floor() + 1; }

  void put(Index index, Index end, Bytes offset, Index below) {
    const Index above = nodes_[below].above;
    nodes_[index] = {offset, offset + problem_.items[index].padded_bytes, end, below, above};
    nodes_[below].above = nodes_[above].below = index;
    offsets_[index] = offset;
    note_gap(below);
    note_gap(index);
  }

  void note_gap(Index below) {
    Node& node = nodes_[below];
    const bool has_gap = node.high < nodes_[node.above].low;
    if (has_gap && node.gap == no_index) {
      node.gap = static_cast<Index>(gaps_.size());
      gaps_.push_back(below);
    } else if (!has_gap && node.gap != no_index) {
      nodes_[gaps_[node.gap] = gaps_.back()].gap = node.gap;
      node.gap = no_index;
      gaps_.pop_back();
    }
  }

  const Problem& problem_;
  Offsets& offsets_;
  std::vector<Node> nodes_;
  /// The items that have a gap above them.
  std::vector<Index> gaps_;
};

/// The items on one side of the fullest section, as seen from there.
struct Direction {
  Direction(const Problem& problem, Index start, bool is_backward) : spans(problem.items.size()) {
    const Index count = problem.section_count();
    for (Index index = 0; index < spans.size(); ++index) {
      const Span hull = problem.items[index].hull;
      spans[index] = is_backward ? Span{count - hull.end, count - hull.begin} : hull;
    }
    if (is_backward) start = count - 1 - start;
    arrivals =
        order_by(problem, [&](Index index) { return std::pair{spans[index].begin, ~spans[index].end}; });
    departures = order_by(problem, [&](Index index) { return spans[index].end; });
    std::erase_if(arrivals, [&](Index index) { return spans[index].begin <= start; });
    std::erase_if(departures, [&](Index index) { return spans[index].end <= start; });
  }

  std::vector<Span> spans;
  std::vector<Index> arrivals;
  std::vector<Index> departures;
};

class Sweeping final : public Method {
 public:
  explicit Sweeping(const Problem& problem)
      : problem_{problem},
        start_{static_cast<Index>(std::ranges::max_element(problem.loads) - problem.loads.begin())},
        directions_{Direction{problem, start_, false}, Direction{problem, start_, true}},
        offsets_(problem.items.size()),
        column_{problem, offsets_} {
    for (Index index = 0; index < problem.item_count(); ++index) {
      if (problem.items[index].hull.meets({start_, start_ + 1})) first_items_.push_back(index);
    }
  }

  /// Looks for the least height that a sweep can keep to, until some in a row have failed.
  void step(SearchState& state, Rng& rng, WorkCounter& counter) override {
    constexpr int most_failures = 4;
    Bytes low = state.enough;
    const std::uint64_t patience = std::uint64_t{600} * problem_.item_count();
    std::uint64_t until = counter.steps() + patience;
    for (int failures = 0; failures < most_failures && !state.is_settled() && !counter.is_spent();) {
      if (counter.steps() > until) return;
      stack_first_items(rng, counter);
      const Bytes height = low + rng.part_of(state.peak - low, 0.75);
      if (!std::ranges::all_of(directions_,
                               [&](const Direction& each) { return sweep(each, height, rng, counter); })) {
        low = height;
        ++failures;
        continue;
      }
      counter.add(std::uint64_t{200} * problem_.item_count());
      const Bytes before = state.peak;
      offer_compacted(problem_, offsets_, state);
      // Small gains could go on for long.
      failures = before - state.peak > (before - state.enough) / 8 ? 0 : failures + 1;
      if (failures == 0) until = counter.steps() + patience;
      low = state.enough;
    }
  }

 private:
  void stack_first_items(Rng& rng, WorkCounter& counter) {
    const double weight = rng.chance(0.5) ? 0.5 : rng.fraction();
    const auto hull_of = [&](Index index) { return problem_.items[index].hull; };
    // Those that last much longer than most lie at the bottom, and the others make the ring.
    std::ranges::sort(first_items_, {},
                      [&](Index index) { return std::pair{~hull_of(index).length(), index}; });
    usual_length_ =
        hull_of(first_items_[first_items_.size() - 1 - rng.below((first_items_.size() / 2) + 1)]).length();
    const double longest = usual_length_ * between_powers(rng, 1, 5);
    const auto ring =
        std::ranges::find_if(first_items_, [&](Index index) { return hull_of(index).length() <= longest; });
    std::ranges::sort(ring, first_items_.end(), {}, [&](Index index) {
      return std::pair{(weight * hull_of(index).begin) + ((1 - weight) * hull_of(index).end), index};
    });
    if (rng.chance(0.5)) std::rotate(ring, ring + rng.below(first_items_.end() - ring), first_items_.end());
    counter.add(200 * first_items_.size());
  }

  [[nodiscard]] Preferences draw_preferences(Rng& rng) const {
    return {.early_weight = between_powers(rng, 0, 3),
            .wall_distance = usual_length_ * between_powers(rng, -3, 1.5),
            .rest_weight = usual_length_ * between_powers(rng, -9, 1),
            .noise = between_powers(rng, -5, 1)};
  }

  /// Where an item finds no room, it goes back some way and tries with other preferences. False if it gave
  /// up.
  bool sweep(const Direction& direction, Bytes height, Rng& rng, WorkCounter& counter) {
    constexpr int most_failures = 32;
    const auto& [spans, arrivals, departures] = direction;
    column_.reset(height);
    counter.add(40 * first_items_.size());
    if (!std::ranges::all_of(first_items_,
                             [&](Index index) { return column_.put_on_top(index, spans[index].end); }))
      return false;
    const std::uint64_t most_steps = counter.steps() + 1'000'000 + (std::uint64_t{800} * spans.size());
    Preferences preferences = draw_preferences(rng);
    std::size_t next = 0;
    std::size_t furthest = 0;
    int failures = 0;
    auto leaving = departures.begin();
    while (next < arrivals.size()) {
      if (counter.steps() > most_steps || counter.is_spent()) return false;
      const Span span = spans[arrivals[next]];
      for (; spans[*leaving].end <= span.begin; ++leaving) column_.remove(*leaving);
      if (column_.place(arrivals[next], span.end, preferences, rng, counter)) {
        ++next;
        continue;
      }
      failures = next > furthest ? 1 : failures + 1;
      furthest = std::max(furthest, next);
      if (failures == most_failures) return false;
      const double way_back = usual_length_ * between_powers(rng, -1, failures / 4.0);
      do {
        const Index moment = next == 0 ? 0 : spans[arrivals[next - 1]].begin;
        while (leaving != departures.begin() && spans[leaving[-1]].end > moment) column_.restore(*--leaving);
        if (next != 0) column_.remove(arrivals[--next]);
      } while (next != 0 && span.begin - spans[arrivals[next]].begin < way_back);
      preferences = draw_preferences(rng);
    }
    return true;
  }

  const Problem& problem_;
  Index start_;
  std::array<Direction, 2> directions_;
  /// Those of the fullest section, from the bottom up.
  std::vector<Index> first_items_;
  /// This is the lifetime of the items in the ring, in sections.
  double usual_length_ = 0;
  Offsets offsets_;
  Column column_;
};

}  // namespace

std::unique_ptr<Method> make_sweeping(const Problem& problem) { return std::make_unique<Sweeping>(problem); }

}  // namespace plimsoll::detail::planner
