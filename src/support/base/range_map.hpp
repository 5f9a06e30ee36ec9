#pragma once

#include <algorithm>
#include <bit>
#include <map>

#include "support/base/range.hpp"

namespace plimsoll::detail {

/// Holds values for ranges that may overlap, and finds those that meet a range in about logarithmic time.
template <class Value>
class RangeMap {
 public:
  struct Entry {
    Range range;
    Value value;
  };

 private:
  /// The key has the bit width of the size before the address. That bounds how far below a range those start
  /// that meet it.
  using Entries = std::multimap<std::pair<unsigned, Address>, Entry>;

 public:
  /// It stays valid until its entry is erased.
  using Place = typename Entries::const_iterator;

  Place insert(Range range, Value value) {
    const auto width = static_cast<unsigned>(std::bit_width(range.bytes));
    return entries_.emplace(std::pair{width, range.address}, Entry{range, std::move(value)});
  }
  void erase(Place place) noexcept { entries_.erase(place); }

  [[nodiscard]] bool empty() const noexcept { return entries_.empty(); }
  [[nodiscard]] std::size_t size() const noexcept { return entries_.size(); }
  [[nodiscard]] static const Value& at(Place place) noexcept { return place->second.value; }
  /// Returns one of the values. There must be one.
  [[nodiscard]] const Value& any() const noexcept { return at(entries_.begin()); }

  /// Calls `visit` with each value and its place, which it may erase.
  template <class Visit>
  void for_each(Visit visit) const {
    for (auto next = entries_.begin(); next != entries_.end();) {
      const auto place = next++;
      visit(at(place), place);
    }
  }

  /// Does the same for those whose ranges share an address with `range`.
  template <class Visit>
  void for_each_meeting(Range range, Visit visit) const {
    for (auto next = entries_.begin(); next != entries_.end();) {
      const unsigned width = next->first.first;
      const std::pair lowest{width, excess(range.address, std::size_t{1} << width)};
      if (next->first < lowest) next = entries_.lower_bound(lowest);
      while (next != entries_.end() && next->first < std::pair{width, range.end()}) {
        const auto place = next++;
        const Range own = place->second.range;
        if (std::max(own.address, range.address) < std::min(own.end(), range.end())) visit(at(place), place);
      }
      if (next != entries_.end() && next->first.first == width) next = entries_.lower_bound({width + 1, 0});
    }
  }

 private:
  Entries entries_;
};

}  // namespace plimsoll::detail
