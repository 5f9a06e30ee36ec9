#pragma once

#include <algorithm>

#include "library/planner/method.hpp"

namespace plimsoll::detail::planner {

/// Keeps the top of the items that are piled up in each section. Each call takes logarithmic time.
class HeightMap {
 public:
  explicit HeightMap(const Problem& problem) : problem_{problem}, nodes_(2 * problem.loads.size()) {}

  /// Makes it flat.
  void reset(Bytes height) noexcept { std::ranges::fill(nodes_, Node{height, height}); }
  [[nodiscard]] Bytes height_under(const Item& item) const noexcept;
  /// Lower parts of the pile rise to `height` in the item's sections.
  void raise(const Item& item, Bytes height) noexcept;

 private:
  /// Of a segment tree whose second half is the sections.
  struct Node {
    Bytes everywhere = 0;
    Bytes somewhere = 0;
  };

  const Problem& problem_;
  std::vector<Node> nodes_;
};

/// The items by rising key, and by index among equals.
template <class KeyOf>
std::vector<Index> order_by(const Problem& problem, KeyOf key_of) {
  std::vector<std::pair<decltype(key_of(Index{})), Index>> keys(problem.items.size());
  for (Index index = 0; index < keys.size(); ++index) keys[index] = {key_of(index), index};
  std::ranges::sort(keys);
  std::vector<Index> order(keys.size());
  std::ranges::transform(keys, order.begin(), [](const auto& key) { return key.second; });
  return order;
}

/// Drops the items on the pile in this order, which must be that of the offsets of a valid plan.
void drop(const Problem& problem, std::span<const Index> order, HeightMap& heights, Offsets& offsets);

/// Offers a valid plan after letting its items drop.
void offer_compacted(const Problem& problem, Offsets offsets, SearchState& state);

}  // namespace plimsoll::detail::planner
