#include <array>
#include <bit>
#include <cmath>
#include <ranges>

#include "library/planner/compaction.hpp"
#include "library/planner/exact_search.hpp"
#include "library/planner/method.hpp"

namespace plimsoll::detail::planner {
namespace {

/// Holds a plan as an order from bottom to top. A step frees a band of items, lets all below it drop and all
/// above it rise, and searches the room between. The peak never grows.
class BandRepair final : public Method {
 public:
  explicit BandRepair(const Problem& problem)
      : problem_{problem},
        heights_{problem},
        can_turn_{std::ranges::all_of(problem.items,
                                      [&](const Item& item) {
                                        return !item.is_pinned() && item.bytes == item.padded_bytes &&
                                               item.alignment == problem.items.front().alignment;
                                      })},
        lowest_(problem.items.size()),
        highest_(problem.items.size()) {}

  void step(SearchState& state, Rng& rng, WorkCounter& counter) override {
    if (peak_ > state.peak) {
      order_ = order_by(problem_, [&](Index index) { return (*state.best)[index]; });
      settle();
    }
    counter.add(22 * problem_.pieces.size() * std::bit_width(problem_.section_count()));
    // The search fills from below, so each way up finds other plans.
    if (can_turn_ && rng.chance(0.2)) {
      std::ranges::reverse(order_);
      settle();
    }
    state.offer(lowest_, peak_);
    if (state.is_settled()) return;

    // Most steps only stir the plan. Without them it soon has no band that can be improved.
    const bool improves = rng.chance(0.3);
    Bytes capacity = improves ? peak_ - 1 - rng.part_of(peak_ - 1 - state.enough, 0.05) : peak_;
    lift(capacity);
    double& band_size = band_sizes_[improves ? 1 : 0];
    const auto [below, band, above] = cut(choose_centre(rng), static_cast<std::size_t>(band_size), rng);
    if (!improves) capacity -= keep_slack(band);
    const Problem part = part_of(problem_, band);
    auto outcome = ExactSearch::Outcome::undecided;
    if (ExactSearch::suits(part)) {
      ExactSearch search{part};
      outcome = search.run(rooms_of(part, below, above, capacity), 50, rng, counter);
      if (outcome == ExactSearch::Outcome::found) {
        order_ = below;
        for (const Index index : order_by(part, [&](Index own) { return search.offsets()[own]; })) {
          order_.push_back(part.items[index].origin);
        }
        order_.insert(order_.end(), above.begin(), above.end());
        settle();
        state.offer(lowest_, peak_);
      }
    }
    // The band is kept at the size where about half of the searches come to an end.
    band_size = std::clamp(band_size * (outcome == ExactSearch::Outcome::undecided ? 0.97 : 1.025), 8.0,
                           static_cast<double>(ExactSearch::most_items));
  }

 private:
  struct Layers {
    std::vector<Index> below;
    std::vector<Index> band;
    std::vector<Index> above;
  };

  void settle() {
    drop(problem_, order_, heights_, lowest_);
    peak_ = problem_.peak_of(lowest_);
  }

  /// The room of an item under a pile that hangs from above, whose heights are therefore negated.
  Room room_under_heights(const Item& item, Bytes floor, Bytes capacity) const noexcept {
    return room_between(item, floor, std::min(capacity, -heights_.height_under(item)));
  }

  /// Finds how high each item could be. Those on a stack that exceeds `capacity` get less than their lowest.
  void lift(Bytes capacity) {
    heights_.reset(-unbounded);
    for (const Index index : std::views::reverse(order_)) {
      highest_[index] = room_under_heights(problem_.items[index], 0, capacity).highest;
      heights_.raise(problem_.items[index], -highest_[index]);
    }
    order_ = order_by(problem_, [&](Index index) { return level_of(index); });
  }

  /// Lowers everything by the least slack in the band, so that stirring cannot use up what was won there.
  Bytes keep_slack(const std::vector<Index>& band) noexcept {
    Bytes slack = unbounded;
    for (const Index index : band) slack = std::min(slack, highest_[index] - lowest_[index]);
    for (Bytes& highest : highest_) highest -= slack;
    return slack;
  }

  /// Of two items that meet, the upper has the higher level.
  [[nodiscard]] Bytes level_of(Index index) const noexcept {
    return lowest_[index] + highest_[index] + problem_.items[index].padded_bytes;
  }

  /// An item of a stack that is too high, if there is one.
  Index choose_centre(Rng& rng) const {
    std::vector<Index> tightest;
    Bytes least_slack = -1;
    for (const Index index : order_) {
      const Bytes slack = highest_[index] - lowest_[index];
      if (slack < least_slack) tightest.clear();
      least_slack = std::min(least_slack, slack);
      if (slack == least_slack) tightest.push_back(index);
    }
    const std::vector<Index>& choices = tightest.empty() ? order_ : tightest;
    return choices[rng.below(choices.size())];
  }

  /// The band has the items nearest to the centre in a window of time, and all that lie between two of them.
  Layers cut(Index centre, std::size_t size, Rng& rng) {
    const Span hull = problem_.items[centre].hull;
    const Index middle = hull.begin + rng.below(hull.length());
    const auto reach = static_cast<Index>(std::pow(problem_.section_count(), 0.3 + (0.6 * rng.fraction())));
    const Span window{middle - std::min(middle, reach), middle + reach + 1};
    std::vector<std::pair<Bytes, Index>> nearest;
    for (Index place = 0; place < order_.size(); ++place) {
      if (!problem_.items[order_[place]].hull.meets(window)) continue;
      nearest.emplace_back(std::abs(level_of(order_[place]) - level_of(centre)), place);
    }
    std::ranges::sort(nearest);
    nearest.resize(std::min(size, nearest.size()));

    std::vector<bool> is_over(order_.size());
    std::size_t first = order_.size();
    std::size_t last = 0;
    for (const auto& [distance, place] : nearest) {
      is_over[place] = true;
      first = std::min<std::size_t>(first, place);
      last = std::max<std::size_t>(last, place);
    }
    std::vector<bool> is_under = is_over;
    const auto spread = [&](std::vector<bool>& is_reached, std::size_t place) {
      const Item& item = problem_.items[order_[place]];
      if (heights_.height_under(item) != 0) is_reached[place] = true;
      if (is_reached[place]) heights_.raise(item, 1);
    };
    heights_.reset(0);
    for (std::size_t place = first; place <= last; ++place) spread(is_over, place);
    heights_.reset(0);
    for (std::size_t place = last + 1; place-- > first;) spread(is_under, place);

    Layers layers;
    for (std::size_t place = 0; place < order_.size(); ++place) {
      auto& not_under = place > last || is_over[place] ? layers.above : layers.below;
      (is_over[place] && is_under[place] ? layers.band : not_under).push_back(order_[place]);
    }
    return layers;
  }

  std::vector<Room> rooms_of(const Problem& part, const std::vector<Index>& below,
                             const std::vector<Index>& above, Bytes capacity) {
    heights_.reset(0);
    for (const Index index : below) {
      heights_.raise(problem_.items[index], lowest_[index] + problem_.items[index].padded_bytes);
    }
    std::vector<Room> rooms;
    rooms.reserve(part.items.size());
    for (const Item& item : part.items) rooms.push_back({heights_.height_under(problem_.items[item.origin])});
    heights_.reset(-unbounded);
    for (const Index index : above) heights_.raise(problem_.items[index], -highest_[index]);
    for (Index own = 0; own < part.item_count(); ++own) {
      rooms[own] = room_under_heights(problem_.items[part.items[own].origin], rooms[own].lowest, capacity);
    }
    return rooms;
  }

  const Problem& problem_;
  HeightMap heights_;
  /// Whether a plan is still valid, and no higher, upside down.
  bool can_turn_;
  std::vector<Index> order_;
  Offsets lowest_;
  Offsets highest_;
  Bytes peak_ = unbounded;
  /// For stirring and for improving.
  std::array<double, 2> band_sizes_{30, 40};
};

}  // namespace

std::unique_ptr<Method> make_band_repair(const Problem& problem) {
  return std::make_unique<BandRepair>(problem);
}

}  // namespace plimsoll::detail::planner
