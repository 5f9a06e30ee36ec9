#include <ranges>
#include <tuple>

#include "library/planner/compaction.hpp"
#include "library/planner/exact_search.hpp"
#include "library/planner/method.hpp"

namespace plimsoll::detail::planner {
namespace {

/// Joins items into larger ones without waste: two of one lifetime, one on the other, or two of one size, one
/// after the other. A plan for the result is a plan for the original, but the reverse need not hold.
class ItemMerger {
 public:
  ItemMerger(const Problem& problem, Rng& rng, WorkCounter& counter)
      : problem_{problem}, items_{problem.items}, merge_chance_{0.3 + (0.7 * rng.fraction())} {
    for (Index index = 0; index < items_.size(); ++index) {
      Item& item = items_[index];
      item.origin = index;
      const bool can_join =
          !item.is_pinned() && item.piece_count == 1 && item.padded_bytes % item.alignment == 0;
      (can_join ? mergeable_ : unmergeable_).push_back(index);
    }
    // Where an item has several possible partners, any choice is a guess, so those come last if at all.
    const double guess_chance = rng.chance(0.4) ? 0 : rng.fraction();
    for (int round = 0, idle_rounds = 0; round < 60 && idle_rounds < 4; ++round) {
      const bool guesses = idle_rounds >= 2 && rng.chance(guess_chance);
      idle_rounds = join_some(round % 2 == 0, guesses, rng) ? 0 : idle_rounds + 1;
      counter.add(200 * mergeable_.size());
    }
  }

  [[nodiscard]] Problem joined() const {
    std::vector<Item> items;
    items.reserve(unmergeable_.size() + mergeable_.size());
    std::vector<Span> pieces = problem_.pieces;
    for (const Index index : unmergeable_) items.push_back(items_[index]);
    for (const Index index : mergeable_) {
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
    for (const Merge& merge : std::views::reverse(merges_)) {
      offsets[merge.added] = offsets[merge.base] + merge.rise;
    }
    return offsets;
  }

 private:
  struct Merge {
    Index base = 0;
    Index added = 0;
    Bytes rise = 0;
  };

  /// Items with equal keys can join.
  struct Edge {
    std::tuple<Index, Bytes, Bytes> key;
    bool is_begin = false;
    Index tie_breaker = 0;
    Index item = 0;

    friend auto operator<=>(const Edge&, const Edge&) = default;
  };

  std::vector<Edge> sorted_edges(bool in_time, Rng& rng) const {
    std::vector<Edge> edges;
    for (const Index index : mergeable_) {
      const Item& item = items_[index];
      const auto tie_breaker = static_cast<Index>(rng.next());
      if (in_time) {
        edges.push_back({{item.hull.end, item.padded_bytes, item.alignment}, false, tie_breaker, index});
        edges.push_back({{item.hull.begin, item.padded_bytes, item.alignment}, true, tie_breaker, index});
      } else {
        edges.push_back({{item.hull.begin, item.hull.end, item.alignment}, false, tie_breaker, index});
      }
    }
    std::ranges::sort(edges);
    return edges;
  }

  /// Whether there was anything to join.
  bool join_some(bool in_time, bool guesses, Rng& rng) {
    const std::vector<Edge> edges = sorted_edges(in_time, rng);
    std::vector<bool> is_changed(items_.size());
    bool has_found = false;
    for (std::size_t first = 0, last = 0; first < edges.size(); first = ++last) {
      while (last + 1 < edges.size() && edges[last + 1].key == edges[first].key) ++last;
      if (last == first || (last > first + 1 && !guesses)) continue;
      if (in_time && edges[first].is_begin == edges[last].is_begin) continue;
      has_found = true;
      const Index base = edges[first].item;
      const Index added = edges[last].item;
      if (is_changed[base] || is_changed[added] || !rng.chance(merge_chance_)) continue;
      is_changed[base] = is_changed[added] = true;
      join(items_[base], items_[added], in_time);
    }
    std::erase_if(mergeable_, [&](Index index) { return items_[index].bytes == 0; });
    return has_found;
  }

  void join(Item& base, Item& added, bool in_time) {
    const Bytes rise = in_time ? 0 : base.padded_bytes;
    merges_.push_back({base.origin, added.origin, rise});
    base.hull.end = added.hull.end;
    base.bytes = std::max(base.bytes, rise + std::exchange(added.bytes, 0));
    base.padded_bytes = rise + added.padded_bytes;
  }

  const Problem& problem_;
  /// The size of an item that is merged into another becomes zero.
  std::vector<Item> items_;
  std::vector<Index> mergeable_;
  std::vector<Index> unmergeable_;
  std::vector<Merge> merges_;
  double merge_chance_;
};

class Coalescing final : public Method {
 public:
  explicit Coalescing(const Problem& problem) noexcept : problem_{problem} {}

  void step(SearchState& state, Rng& rng, WorkCounter& counter) override {
    const ItemMerger merger{problem_, rng, counter};
    const Problem joined = merger.joined();
    counter.add(std::uint64_t{300} * problem_.item_count());
    if (!ExactSearch::suits(joined)) return;
    ExactSearch search{joined};
    const bool aims_at_end = rng.chance(state.has_capacity ? 0.8 : 0.4);
    for (int attempts = 3; attempts > 0 && !state.is_settled(); --attempts) {
      const Bytes capacity =
          aims_at_end ? state.enough : state.peak - 1 - rng.part_of(state.peak - 1 - state.enough, 0.3);
      const auto outcome = search.run(capacity, attempts == 1 ? 200 : 100, rng, counter);
      if (outcome == ExactSearch::Outcome::impossible) return;
      if (outcome == ExactSearch::Outcome::undecided) continue;
      offer_compacted(problem_, merger.taken_apart(joined, search.offsets()), state);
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
