#include <ranges>
#include <tuple>

#include "library/planner/exact_search.hpp"
#include "library/planner/gravity.hpp"
#include "library/planner/method.hpp"

namespace plimsoll::detail::planner {
namespace {

/// Joins items into larger ones without waste: two of one lifetime, one on the other, or two of one size, one
/// after the other. A plan for the result is a plan for the original, but the reverse need not hold.
class Joinery {
 public:
  Joinery(const Problem& problem, Dice& dice, Meter& meter)
      : problem_{problem}, items_{problem.items}, eagerness_{0.3 + (0.7 * dice.fraction())} {
    for (Index index = 0; index < items_.size(); ++index) {
      Item& item = items_[index];
      item.origin = index;
      const bool can_join =
          !item.is_pinned() && item.piece_count == 1 && item.padded_bytes % item.alignment == 0;
      (can_join ? loose_ : apart_).push_back(index);
    }
    // Where an item has several possible partners, any choice is a guess, so those come last if at all.
    const double boldness = dice.chance(0.4) ? 0 : dice.fraction();
    for (int round = 0, idle_rounds = 0; round < 60 && idle_rounds < 4; ++round) {
      const bool guesses = idle_rounds >= 2 && dice.chance(boldness);
      idle_rounds = join_some(round % 2 == 0, guesses, dice) ? 0 : idle_rounds + 1;
      meter.add(200 * loose_.size());
    }
  }

  [[nodiscard]] Problem joined() const {
    std::vector<Item> items;
    items.reserve(apart_.size() + loose_.size());
    std::vector<Span> pieces = problem_.pieces;
    for (const Index index : apart_) items.push_back(items_[index]);
    for (const Index index : loose_) {
      items.push_back(items_[index]);
      pieces[items_[index].first_piece] = items_[index].hull;
    }
    return make_problem(std::move(items), pieces);
  }

  [[nodiscard]] Offsets taken_apart(const Problem& joined, const Offsets& its_offsets) const {
    Offsets offsets(items_.size());
    for (Index index = 0; index < joined.item_count(); ++index) {
      offsets[joined.items[index].origin] = its_offsets[index];
    }
    for (const Joint& joint : std::views::reverse(joints_)) {
      offsets[joint.guest] = offsets[joint.host] + joint.rise;
    }
    return offsets;
  }

 private:
  struct Joint {
    Index host = 0;
    Index guest = 0;
    Bytes rise = 0;
  };

  /// Items with equal keys can join.
  struct Edge {
    std::tuple<Index, Bytes, Bytes> key;
    bool is_begin = false;
    Index lot = 0;
    Index item = 0;

    friend auto operator<=>(const Edge&, const Edge&) = default;
  };

  std::vector<Edge> sorted_edges(bool in_time, Dice& dice) const {
    std::vector<Edge> edges;
    for (const Index index : loose_) {
      const Item& item = items_[index];
      const auto lot = static_cast<Index>(dice.next());
      if (in_time) {
        edges.push_back({{item.hull.end, item.padded_bytes, item.alignment}, false, lot, index});
        edges.push_back({{item.hull.begin, item.padded_bytes, item.alignment}, true, lot, index});
      } else {
        edges.push_back({{item.hull.begin, item.hull.end, item.alignment}, false, lot, index});
      }
    }
    std::ranges::sort(edges);
    return edges;
  }

  /// Whether there was anything to join.
  bool join_some(bool in_time, bool guesses, Dice& dice) {
    const std::vector<Edge> edges = sorted_edges(in_time, dice);
    std::vector<bool> is_changed(items_.size());
    bool has_found = false;
    for (std::size_t first = 0, last = 0; first < edges.size(); first = ++last) {
      while (last + 1 < edges.size() && edges[last + 1].key == edges[first].key) ++last;
      if (last == first || (last > first + 1 && !guesses)) continue;
      if (in_time && edges[first].is_begin == edges[last].is_begin) continue;
      has_found = true;
      const Index host = edges[first].item;
      const Index guest = edges[last].item;
      if (is_changed[host] || is_changed[guest] || !dice.chance(eagerness_)) continue;
      is_changed[host] = is_changed[guest] = true;
      join(items_[host], items_[guest], in_time);
    }
    std::erase_if(loose_, [&](Index index) { return items_[index].bytes == 0; });
    return has_found;
  }

  void join(Item& host, Item& guest, bool in_time) {
    const Bytes rise = in_time ? 0 : host.padded_bytes;
    joints_.push_back({host.origin, guest.origin, rise});
    host.hull.end = guest.hull.end;
    host.bytes = std::max(host.bytes, rise + std::exchange(guest.bytes, 0));
    host.padded_bytes = rise + guest.padded_bytes;
  }

  const Problem& problem_;
  /// A guest's size becomes zero.
  std::vector<Item> items_;
  std::vector<Index> loose_;
  std::vector<Index> apart_;
  std::vector<Joint> joints_;
  double eagerness_;
};

class Coalescing final : public Method {
 public:
  explicit Coalescing(const Problem& problem) noexcept : problem_{problem} {}

  void step(Standing& standing, Dice& dice, Meter& meter) override {
    const Joinery joinery{problem_, dice, meter};
    const Problem joined = joinery.joined();
    meter.add(std::uint64_t{300} * problem_.item_count());
    if (!ExactSearch::suits(joined)) return;
    ExactSearch search{joined};
    const bool aims_at_end = dice.chance(standing.has_capacity ? 0.8 : 0.4);
    for (int attempts = 3; attempts > 0 && !standing.is_settled(); --attempts) {
      const Bytes capacity = aims_at_end
                                 ? standing.enough
                                 : standing.peak - 1 - dice.part_of(standing.peak - 1 - standing.enough, 0.3);
      const auto outcome = search.run(capacity, attempts == 1 ? 200 : 100, dice, meter);
      if (outcome == ExactSearch::Outcome::impossible) return;
      if (outcome == ExactSearch::Outcome::undecided) continue;
      offer_compacted(problem_, joinery.taken_apart(joined, search.offsets()), standing);
      attempts = 4;
    }
  }

 private:
  const Problem& problem_;
};

}  // namespace

std::unique_ptr<Method> make_coalescing(const Problem& problem) {
  return std::make_unique<Coalescing>(problem);
}

}  // namespace plimsoll::detail::planner
