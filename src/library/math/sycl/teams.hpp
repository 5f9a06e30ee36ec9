#pragma once

#include "library/math/sycl/kernel_parts.hpp"

// The work-items that share a row: some of a sub-group, or a whole work-group.

namespace plimsoll::detail::sycl_math {

/// A member's place among those that want one, and how many do.
template <class N>
struct Turn {
  N before;
  N total;
};

/// Neighbours in a sub-group: as many as are wished for, a power of two, or the whole sub-group. SYCL lets
/// only a whole sub-group exchange values, so all of its teams must call each member function together.
struct Team {
  Team(Item item, int wished) : sub_group{item.get_sub_group()} {
    const auto size = static_cast<int>(sub_group.get_local_linear_range());
    const auto place = static_cast<int>(sub_group.get_local_linear_id());
    lanes = std::min(wished, size);
    const int shift = sycl::ctz(lanes);
    lane = place & (lanes - 1);
    first = place - lane;
    index = ((static_cast<int>(sub_group.get_group_linear_id()) * size) + place) >> shift;
    count = (static_cast<int>(sub_group.get_group_linear_range()) * size) >> shift;
  }

  void meet() const { sycl::group_barrier(sub_group); }
  /// The condition of a loop that keeps the teams in step: whether any of them has work left.
  [[nodiscard]] bool goes_on(bool has_work) const { return sycl::any_of_group(sub_group, has_work); }

  /// A bit for each member, from the lowest. The team has 32 members at most.
  [[nodiscard]] std::uint32_t vote(bool yes) const {
    std::uint64_t bits = 0;
    sycl::ext::oneapi::group_ballot(sub_group, yes).extract_bits(bits);
    return static_cast<std::uint32_t>(bits >> first) & (~0U >> (32 - lanes));
  }

  [[nodiscard]] Turn<int> take_turn(bool wants) const {
    const std::uint32_t votes = vote(wants);
    return {static_cast<int>(sycl::popcount(votes & ((1U << lane) - 1))),
            static_cast<int>(sycl::popcount(votes))};
  }

  template <class N>
  N from(int member, N value) const {
    return sycl::select_from_group(sub_group, value, static_cast<unsigned>(first + member));
  }

  template <class T>
  T sum(T term) const {
    if constexpr (is_complex_number<T>) {
      return {sum(term.re), sum(term.im)};
    } else {
      for (auto distance = static_cast<unsigned>(lanes) / 2; distance != 0; distance /= 2) {
        term += sycl::permute_group_by_xor(sub_group, term, distance);
      }
      return term;
    }
  }

  template <class N>
  N sum_up_to_here(N term) const {
    for (int distance = 1; distance < lanes; distance *= 2) {
      const N other = sycl::shift_group_right(sub_group, term, static_cast<unsigned>(distance));
      if (lane >= distance) term += other;
    }
    return term;
  }

  /// Each member tests a row, and all then work on each that is wanted. A team that only keeps in step gets
  /// the row -1. Neighbouring teams have neighbouring rows, which share what they read.
  template <class Wanted, class Work>
  void for_rows(Item item, std::int64_t rows, Wanted is_wanted, Work work) const {
    const std::int64_t teams = groups_of(item) * count;
    for (std::int64_t start = group_of(item) * count; start < rows; start += teams * lanes) {
      const std::int64_t own = start + index + (lane * teams);
      for (std::uint32_t left = vote(own < rows && is_wanted(own)); goes_on(left != 0); left &= left - 1) {
        work(left == 0 ? -1 : start + index + (sycl::ctz(left) * teams));
        meet();
      }
    }
  }

  sycl::sub_group sub_group;
  int lanes;
  int lane;
  /// The place of its first member in the sub-group.
  int first;
  /// Among the teams of the work-group.
  int index;
  int count;
};

/// A work-group in the place of a Team.
struct WholeGroup {
  explicit WholeGroup(Item item)
      : group{item.get_group()},
        lanes{static_cast<int>(group_size_of(item))},
        lane{static_cast<int>(local_place_of(item))} {}

  void meet() const { sycl::group_barrier(group); }
  [[nodiscard]] static bool goes_on(bool has_work) { return has_work; }

  /// Each member takes `wanted` places.
  template <class N>
  [[nodiscard]] Turn<N> take_turns(N wanted) const {
    const N before = sycl::exclusive_scan_over_group(group, wanted, sycl::plus<N>{});
    return {before, sycl::group_broadcast(group, before + wanted, static_cast<std::size_t>(lanes - 1))};
  }
  [[nodiscard]] Turn<int> take_turn(bool wants) const { return take_turns(wants ? 1 : 0); }

  template <class N>
  N least(N value) const {
    return sycl::reduce_over_group(group, value, sycl::minimum<N>{});
  }

  template <class Wanted, class Work>
  void for_rows(Item item, std::int64_t rows, Wanted is_wanted, Work work) const {
    for (std::int64_t start = group_of(item); start < rows; start += items_of(item)) {
      const std::int64_t own = start + (lane * groups_of(item));
      const int mark = own < rows && is_wanted(own) ? lane : lanes;
      for (int next = least(mark); next != lanes; next = least(mark > next ? mark : lanes)) {
        work(start + (next * groups_of(item)));
        meet();
      }
    }
  }

  sycl::group<1> group;
  int lanes;
  int lane;
};

}  // namespace plimsoll::detail::sycl_math
