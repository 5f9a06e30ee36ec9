#include "library/planner/tangle.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "library/planner/exact_search.hpp"

namespace plimsoll::detail::planner {

bool Tangle::suits(const Problem& problem) noexcept {
  const auto is_plain = [](const Item& item) { return item.piece_count == 1 && !item.is_pinned(); };
  if (!ExactSearch::suits(problem) || !std::ranges::all_of(problem.items, is_plain)) return false;
  double area = 0;
  for (const Bytes load : problem.loads) area += static_cast<double>(load);
  return area >= 0.95 * static_cast<double>(std::ranges::max(problem.loads)) * problem.section_count();
}

Tangle::Tangle(const Problem& problem) : problem_{problem}, kinks_(problem.loads.size() + 1) {
  Bytes total = 0;
  for (const Item& item : problem.items) total += item.padded_bytes;
  const float mean = static_cast<float>(total) / static_cast<float>(problem.item_count());
  for (const Item& item : problem.items) {
    strands_.push_back({item.hull, static_cast<float>(item.padded_bytes) / mean});
  }
  const Bytes peak_load = std::ranges::max(problem.loads);
  for (Index section = 0; section < problem.section_count(); ++section) {
    const float slack = static_cast<float>(peak_load - problem.loads[section]) / mean;
    if (slack == 0) continue;
    const float fillers = std::min(3.0F, std::ceil(2 * slack));
    strands_.insert(strands_.end(), static_cast<std::size_t>(fillers),
                    {{section, section + 1}, slack / fillers});
  }

  const std::size_t count = strands_.size();
  neighbours_.resize(count);
  for (std::size_t strand = 0; strand < count; ++strand) {
    const Span hull = strands_[strand].hull;
    for (std::size_t other = 0; other < count; ++other) {
      const Span near = strands_[other].hull;
      if (other == strand || near.end < hull.begin || hull.end < near.begin) continue;
      neighbours_[strand].push_back(static_cast<std::uint16_t>(other));
    }
  }
  ranks_.resize(count);
  rank_bits_.resize((count + 63) / 64);
  passes_.resize(count);
  floors_.resize(count + 1);
  weights_.resize(count);
}

void Tangle::follow(const Offsets& offsets, Dice& dice) {
  const Bytes peak = problem_.peak_of(offsets);
  std::vector<std::pair<Bytes, Index>> middles;
  middles.reserve(strands_.size());
  for (Index strand = 0; strand < strands_.size(); ++strand) {
    const bool is_item = strand < problem_.item_count();
    middles.emplace_back(is_item ? offsets[strand] + (problem_.items[strand].bytes / 2) : dice.below(peak),
                         strand);
  }
  std::ranges::sort(middles);
  order_.clear();
  for (const auto& [middle, strand] : middles) {
    ranks_[strand] = static_cast<Index>(order_.size());
    order_.push_back(strand);
  }
}

std::vector<Index> Tangle::item_order() const {
  std::vector<Index> items = order_;
  std::erase_if(items, [&](Index strand) { return strand >= problem_.item_count(); });
  return items;
}

void Tangle::shake(float temperature, Dice& dice, Meter& meter) {
  for (Index strand = 0; strand < order_.size() && !meter.is_spent(); ++strand) {
    const std::size_t count = rank_neighbours(strand);
    weigh_passes(strands_[strand], count);
    // Large items run hotter, or they would be stuck long before the small ones find their places.
    const std::size_t place = draw_place(count, temperature * std::sqrt(strands_[strand].size), dice);
    move_under(strand, floors_[place] + dice.below(floors_[place + 1] - floors_[place]));
    meter.add(150 + (15 * count));
  }
}

/// Fills `floors_`, and returns the number of neighbours. A set of bits sorts them fastest.
std::size_t Tangle::rank_neighbours(Index strand) noexcept {
  for (const Index other : neighbours_[strand])
    rank_bits_[ranks_[other] / 64] |= 1ULL << (ranks_[other] % 64);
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
void Tangle::weigh_passes(Strand moved, std::size_t count) noexcept {
  const auto [begin, end] = moved.hull;
  std::fill(kinks_.begin() + begin, kinks_.begin() + end + 1, 0.0F);
  for (std::size_t place = 1; place <= count; ++place) {
    const Strand other = strands_[order_[floors_[place] - 1]];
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
    const Strand& other = pass.other;
    weights_[place] = gain(moved.hull, other.hull.begin, pass.at_other_begin, other.size) +
                      gain(moved.hull, other.hull.end, pass.at_other_end, -other.size) -
                      gain(other.hull, moved.hull.begin, pass.at_begin, moved.size) -
                      gain(other.hull, moved.hull.end, pass.at_end, -moved.size);
  }
}

std::size_t Tangle::draw_place(std::size_t count, float temperature, Dice& dice) noexcept {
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
  const float lot = weights.back() * static_cast<float>(dice.fraction());
  return static_cast<std::size_t>(
      std::ranges::count_if(weights.first(count), [lot](float weight) { return weight < lot; }));
}

/// Puts the strand just under the one that has this rank now.
void Tangle::move_under(Index strand, Index rank) noexcept {
  const auto put = [&](Index placed, Index at) {
    order_[at] = placed;
    ranks_[placed] = at;
  };
  Index at = ranks_[strand];
  for (; at + 1 < rank; ++at) put(order_[at + 1], at);
  for (; at > rank; --at) put(order_[at - 1], at);
  put(strand, at);
}

}  // namespace plimsoll::detail::planner
