#include "library/planner/stacking_order.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "library/planner/exact_search.hpp"

namespace plimsoll::detail::planner {

bool StackingOrder::suits(const Problem& problem) noexcept {
  const auto is_plain = [](const Item& item) { return item.piece_count == 1 && !item.is_pinned(); };
  if (!ExactSearch::suits(problem) || !std::ranges::all_of(problem.items, is_plain)) return false;
  double area = 0;
  for (const Bytes load : problem.loads) area += static_cast<double>(load);
  return area >= 0.95 * static_cast<double>(std::ranges::max(problem.loads)) * problem.section_count();
}

StackingOrder::StackingOrder(const Problem& problem) : problem_{problem}, kinks_(problem.loads.size() + 1) {
  Bytes total = 0;
  for (const Item& item : problem.items) total += item.padded_bytes;
  const float mean = static_cast<float>(total) / static_cast<float>(problem.item_count());
  for (const Item& item : problem.items) {
    nodes_.push_back({item.hull, static_cast<float>(item.padded_bytes) / mean});
  }
  const Bytes peak_load = std::ranges::max(problem.loads);
  for (Index section = 0; section < problem.section_count(); ++section) {
    const float slack = static_cast<float>(peak_load - problem.loads[section]) / mean;
    if (slack == 0) continue;
    const float fillers = std::min(3.0F, std::ceil(2 * slack));
    nodes_.insert(nodes_.end(), static_cast<std::size_t>(fillers), {{section, section + 1}, slack / fillers});
  }

  const std::size_t count = nodes_.size();
  neighbours_.resize(count);
  for (std::size_t node = 0; node < count; ++node) {
    const Span hull = nodes_[node].hull;
    for (std::size_t other = 0; other < count; ++other) {
      const Span near = nodes_[other].hull;
      if (other == node || near.end < hull.begin || hull.end < near.begin) continue;
      neighbours_[node].push_back(static_cast<std::uint16_t>(other));
    }
  }
  ranks_.resize(count);
  rank_bits_.resize((count + 63) / 64);
  passes_.resize(count);
  floors_.resize(count + 1);
  weights_.resize(count);
}

void StackingOrder::follow(const Offsets& offsets, Rng& rng) {
  const Bytes peak = problem_.peak_of(offsets);
  std::vector<std::pair<Bytes, Index>> middles;
  middles.reserve(nodes_.size());
  for (Index node = 0; node < nodes_.size(); ++node) {
    const bool is_item = node < problem_.item_count();
    middles.emplace_back(is_item ? offsets[node] + (problem_.items[node].bytes / 2) : rng.below(peak), node);
  }
  std::ranges::sort(middles);
  order_.clear();
  for (const auto& [middle, node] : middles) {
    ranks_[node] = static_cast<Index>(order_.size());
    order_.push_back(node);
  }
}

std::vector<Index> StackingOrder::item_order() const {
  std::vector<Index> items = order_;
  std::erase_if(items, [&](Index node) { return node >= problem_.item_count(); });
  return items;
}

void StackingOrder::shake(float temperature, Rng& rng, WorkCounter& counter) {
  for (Index node = 0; node < order_.size() && !counter.is_spent(); ++node) {
    const std::size_t count = rank_neighbours(node);
    weigh_passes(nodes_[node], count);
    // Large items run hotter, or they would be stuck long before the small ones find their places.
    const std::size_t place = draw_place(count, temperature * std::sqrt(nodes_[node].size), rng);
    move_under(node, floors_[place] + rng.below(floors_[place + 1] - floors_[place]));
    counter.add(150 + (15 * count));
  }
}

/// Fills `floors_`, and returns the number of neighbours. A set of bits sorts them fastest.
std::size_t StackingOrder::rank_neighbours(Index node) noexcept {
  for (const Index other : neighbours_[node]) rank_bits_[ranks_[other] / 64] |= 1ULL << (ranks_[other] % 64);
  std::size_t count = 0;
  for (Index word = 0; word < rank_bits_.size(); ++word) {
    for (std::uint64_t bits = std::exchange(rank_bits_[word], 0); bits != 0; bits &= bits - 1) {
      floors_[++count] = (64 * word) + static_cast<Index>(std::countr_zero(bits)) + 1;
    }
  }
  floors_[count + 1] = static_cast<Index>(order_.size() + 1);
  return count;
}

/// Makes each weight what the sum of the kinks gains from the place below to this one.
void StackingOrder::weigh_passes(Node moved, std::size_t count) noexcept {
  const auto [begin, end] = moved.hull;
  std::fill(kinks_.begin() + begin, kinks_.begin() + end + 1, 0.0F);
  for (std::size_t place = 1; place <= count; ++place) {
    const Node other = nodes_[order_[floors_[place] - 1]];
    const Pass pass{other, kinks_[begin], kinks_[end], kinks_[other.hull.begin], kinks_[other.hull.end]};
    kinks_[other.hull.begin] = pass.at_other_begin + other.size;
    kinks_[other.hull.end] = pass.at_other_end - other.size;
    passes_[place] = pass;
  }
  // Without a branch, for vector code.
  const auto gain = [](Span bent, Index section, float kink, float change) {
    const int is_inside = static_cast<int>(bent.begin < section) & static_cast<int>(section < bent.end);
    return static_cast<float>(is_inside) * (std::abs(kink + change) - std::abs(kink));
  };
  weights_[0] = 0;
  for (std::size_t place = 1; place <= count; ++place) {
    const Pass& pass = passes_[place];
    const Node& other = pass.other;
    weights_[place] = gain(moved.hull, other.hull.begin, pass.at_other_begin, other.size) +
                      gain(moved.hull, other.hull.end, pass.at_other_end, -other.size) -
                      gain(other.hull, moved.hull.begin, pass.at_begin, moved.size) -
                      gain(other.hull, moved.hull.end, pass.at_end, -moved.size);
  }
}

std::size_t StackingOrder::draw_place(std::size_t count, float temperature, Rng& rng) noexcept {
  const std::span weights{weights_.data(), count + 1};
  float sum = 0;
  float least = 0;
  for (float& weight : weights) {
    weight = sum += weight;
    least = std::min(least, sum);
  }
  // Near to exp((least - weight) / temperature), and much faster. The small addend keeps denormals away.
  const float scale = 1 / (8 * temperature);
  for (float& weight : weights) {
    const float line = 1 - ((weight - least) * scale);
    weight = line + std::abs(line) + 1e-3F;
    for (int squarings = 0; squarings < 3; ++squarings) weight *= weight;
  }
  std::partial_sum(weights.begin(), weights.end(), weights.begin());
  const float lot = weights.back() * static_cast<float>(rng.fraction());
  return static_cast<std::size_t>(
      std::ranges::count_if(weights.first(count), [lot](float weight) { return weight < lot; }));
}

/// Puts the node just under the one that has this rank now.
void StackingOrder::move_under(Index node, Index rank) noexcept {
  const auto put = [&](Index placed, Index at) {
    order_[at] = placed;
    ranks_[placed] = at;
  };
  Index at = ranks_[node];
  for (; at + 1 < rank; ++at) put(order_[at + 1], at);
  for (; at > rank; --at) put(order_[at - 1], at);
  put(node, at);
}

}  // namespace plimsoll::detail::planner
