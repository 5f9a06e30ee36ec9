#pragma once

#include <bitset>

#include "library/planner/effort.hpp"
#include "library/planner/problem.hpp"

namespace plimsoll::detail::planner {

/// The offsets that an item may have. Both are aligned.
struct Room {
  Bytes lowest = 0;
  Bytes highest = 0;
};

/// The room of an item whose bytes must lie between `floor` and `ceiling`.
Room room_between(const Item& item, Bytes floor, Bytes ceiling) noexcept;

/// A complete search for offsets within given rooms.
///
/// Any plan can be compacted until each item lies at its lowest offset or on another item, so only such plans
/// are searched, from the bottom up. A node takes an item that can lie lowest, and either puts it there or
/// *blocks* it: it must then lie on an item that is still waiting.
///
/// Each failure names a set of items that cannot be placed even with all others gone. A choice that touched
/// none of them is not the cause, and its alternative is skipped.
class ExactSearch {
 public:
  static constexpr std::size_t most_items = 1024;
  enum class Outcome : std::uint8_t { found, impossible, undecided };

  /// Whether the problem is small enough.
  static bool suits(const Problem& problem) noexcept;

  explicit ExactSearch(const Problem& problem);

  /// Each run draws another order to try the items in.
  Outcome run(std::span<const Room> rooms, std::uint64_t most_failures, Rng& rng, WorkCounter& counter);
  Outcome run(Bytes capacity, std::uint64_t most_failures, Rng& rng, WorkCounter& counter);

  /// After Outcome::found.
  [[nodiscard]] const Offsets& offsets() const noexcept { return offsets_; }

 private:
  using ItemSet = std::bitset<most_items>;

  struct Waiting {
    /// No solution has it lower. This is above `rest` while the item is blocked.
    Bytes low = 0;
    /// Where it would lie on the placed items.
    Bytes rest = 0;
    /// With padding.
    Bytes bytes = 0;
    Bytes ceiling = 0;
    Span hull;
    std::uint16_t item = 0;
    bool has_gaps = false;
    /// While it is blocked: the index of the items that rule out `rest`.
    Index reason = 0;

    [[nodiscard]] bool is_blocked() const noexcept { return low > rest; }
  };
  /// The items of one node, by rising `low`.
  using Node = std::vector<Waiting>;

  [[nodiscard]] bool meet(const Waiting& a, const Waiting& b) const noexcept {
    return a.hull.meets(b.hull) && (!(a.has_gaps || b.has_gaps) || neighbours_[a.item][b.item]);
  }
  [[nodiscard]] const Item& item_of(const Waiting& waiting) const noexcept {
    return problem_.items[waiting.item];
  }

  // exact_search.cpp: the tree.
  void draw_priorities(Rng& rng);
  bool solve(Node node);
  bool branch(Node& node, ItemSet& peeled);
  bool solve_apart(const Node& node, const std::vector<Span>& parts);
  const Waiting& choose(const Node& node, Span hull);
  Index tightest_section(std::span<const Waiting> candidates, Span hull);
  Node with_placed(const Node& node, const Waiting& placed);
  [[nodiscard]] bool is_to_blame(const Node& node, const Waiting& placed) const noexcept;
  void block(Node& node, const Waiting& refuted);

  // exact_bounds.cpp: what follows from a node without a choice.
  static void restore_order(Node& node) noexcept;
  bool lift_blocked(Node& node);
  bool check_sections(const Node& node, Span hull);
  void blame_section(const Node& node, const Waiting& lowest);
  bool peel(Node& node, Span hull, ItemSet& peeled);
  std::vector<Span> independent_parts(const Node& node, Span hull);
  bool fail_on(const Node& node, const Waiting& waiting);
  bool fail(const Node& node);
  void add_reasons(const Node& node);

  const Problem& problem_;
  /// Only if some item has gaps.
  std::vector<ItemSet> neighbours_;
  std::vector<Bytes> largest_loads_;
  Offsets offsets_;

  /// By item. Activity grows with each failure that the item has a part in, and recent ones count more.
  std::vector<double> priorities_;
  std::vector<double> activities_;
  double activity_step_ = 1;

  /// By section. The last three are scratch of the node in hand.
  std::vector<Bytes> ceilings_;
  std::vector<Bytes> floors_;
  /// The ceiling less the waiting bytes.
  std::vector<Bytes> latest_floors_;
  std::vector<Index> marks_;

  ItemSet conflict_;
  std::vector<ItemSet> reasons_;
  Bytes height_ = 0;
  std::uint64_t failures_left_ = 0;
  bool has_given_up_ = false;
  WorkCounter* counter_ = nullptr;
};

}  // namespace plimsoll::detail::planner
