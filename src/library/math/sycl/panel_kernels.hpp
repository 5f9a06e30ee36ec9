#pragma once

#include <bit>
#include <limits>

#include "library/math/sycl/spgemm_kernels.hpp"
#include "library/math/sycl/teams.hpp"

// Sparse times sparse for a GPU, with all working memory in the work-group's local memory.
//
// The columns of a row are found first, and its values are then summed at the places of those columns. Each
// of the two passes has tiers: teams take the short rows, and whole work-groups take the rest.

namespace plimsoll::detail::sycl_math {

/// A column in local memory, where not every GPU has atomics of 64 bits. A wider result does without these.
using ColumnKey = std::uint32_t;
constexpr ColumnKey no_key = std::numeric_limits<ColumnKey>::max();

/// The local memory that each member adds to its team's.
constexpr int lane_bytes = 128;

/// The longest rows, of `a` and of `c`, that a tier takes.
struct RowLimits {
  std::int64_t entries = -1;
  std::int64_t results = -1;
};

template <class T, class I>
struct Tier : SparseProduct<T, I> {
  RowLimits own;
  /// Of the tier before.
  RowLimits taken;
  std::int64_t lanes;

  [[nodiscard]] bool has_row(std::int64_t row) const {
    const auto is_within = [&](RowLimits limits) {
      return size_of(span_of(this->a, row)) <= limits.entries &&
             size_of(span_of(this->c, row)) <= limits.results;
    };
    return is_within(own) && !is_within(taken);
  }

  /// Is beyond every stored column of `c`.
  [[nodiscard]] I column_limit() const { return static_cast<I>(this->width + this->c.base); }

  /// The row -1 is empty.
  static Span<I> span_of(const Csr<T, I>& matrix, std::int64_t row) {
    return row < 0 ? Span<I>{0, 0} : Span<I>{matrix.row_offsets[row], matrix.row_offsets[row + 1]};
  }
  static I size_of(Span<I> span) { return span.end - span.begin; }

  /// Deals the products of some entries of `a` out evenly, however long the rows of `b` are. All call
  /// `visit(has one, place in a, place in b)` together. The team has no more once that returns false.
  template <class Visit>
  void deal_products(const Team& team, Span<I> entries, Visit visit) const {
    const I stride = team.lanes;
    for (; team.goes_on(size_of(entries) != 0); entries.begin += std::min(size_of(entries), stride)) {
      const Span<I> mine =
          span_of(this->b, team.lane < size_of(entries) ? this->a.columns[entries.begin + team.lane] : -1);
      const I ends = team.sum_up_to_here(size_of(mine));
      Span<I> products{0, team.from(team.lanes - 1, ends)};
      for (; team.goes_on(size_of(products) != 0); products.begin += std::min(size_of(products), stride)) {
        const bool has_one = team.lane < size_of(products);
        const I product = has_one ? products.begin + team.lane : 0;
        int owner = 0;
        for (int step = team.lanes / 2; step != 0; step /= 2) {
          owner += team.from(owner + step - 1, ends) <= product ? step : 0;
        }
        if (!visit(has_one, entries.begin + owner, team.from(owner, mine.end - ends) + product)) {
          products.end = products.begin;
          entries.end = entries.begin;
        }
      }
    }
  }

  /// The local memory of a whole work-group, which stays below the 48 KiB that CUDA gives without asking.
  struct LongRoom {
    static constexpr int bytes = (46 * 1024) - static_cast<int>(2 * sizeof(I) * largest_group_size);
    alignas(16) std::array<ColumnKey, bytes / sizeof(ColumnKey)> words;
    /// For each member's row of `b`: the number of its first product, and its place less that number.
    std::array<I, largest_group_size> starts;
    std::array<I, largest_group_size> shifts;
  };

  /// Calls `visit(place in a, place in b)` for the products of a row that fall into a window of columns.
  /// Returns the least column that this member has seen beyond the window, or the column limit.
  template <class Visit>
  I deal_products(const WholeGroup& team, LongRoom& room, std::int64_t row, Span<I> window,
                  Visit visit) const {
    const auto lane = static_cast<std::size_t>(team.lane);
    const Span<I> entries = span_of(this->a, row);
    I beyond = column_limit();
    for (std::int64_t first = entries.begin; first < entries.end; first += team.lanes) {
      Span<I> mine =
          span_of(this->b, first + team.lane < entries.end ? this->a.columns[first + team.lane] : -1);
      if (window.begin != 0) mine.begin = find_column(this->b.columns, mine.begin, mine.end, window.begin);
      if (window.end != column_limit()) {
        const I stop = find_column(this->b.columns, mine.begin, mine.end, window.end);
        if (stop != mine.end) beyond = std::min(beyond, this->b.columns[stop]);
        mine.end = stop;
      }
      const auto [start, total] = team.take_turns(size_of(mine));
      room.starts[lane] = start;
      room.shifts[lane] = mine.begin - start;
      team.meet();
      for (std::int64_t product = team.lane; product < total; product += team.lanes) {
        unsigned owner = 0;
        for (auto step = static_cast<unsigned>(team.lanes) / 2; step != 0; step /= 2) {
          owner += room.starts[owner + step] <= static_cast<I>(product) ? step : 0;
        }
        visit(first + owner, room.shifts[owner] + product);
      }
      team.meet();
    }
    return beyond;
  }
};

template <class Room>
Room& local_room(Item item) {
  return *sycl::ext::oneapi::group_local_memory_for_overwrite<Room>(item.get_group());
}

struct ShortRoom {
  static constexpr int lane_words = lane_bytes / sizeof(ColumnKey);
  alignas(16) std::array<ColumnKey, std::size_t{usual_group_size} * lane_words> words;

  ColumnKey* of(const Team& team) {
    return words.data() + (std::ptrdiff_t{team.index} * team.lanes * lane_words);
  }
};

/// A hash set in local memory. Its slots are a power of two, at least four for each member, and never all
/// used.
template <class Members>
class ColumnSet {
 public:
  ColumnSet(const Members& team, ColumnKey* keys, int slots) : team_{team}, keys_{keys}, slots_{slots} {
    using Four [[gnu::vector_size(16), gnu::may_alias]] = ColumnKey;
    PLIMSOLL_KEEP_LOOP
    for (int i = team.lane; i < slots / 4; i += team.lanes) reinterpret_cast<Four*>(keys)[i] = ~Four{};
    team.meet();
  }

  static int slots_for(const Members& team, int least) {
    return 1 << (32 - sycl::clz(std::max(least, 4 * team.lanes) - 1));
  }

  /// Returns whether the column is new.
  bool insert(std::int64_t column) const {
    const auto key = static_cast<ColumnKey>(column);
    const auto last = static_cast<unsigned>(slots_) - 1;
    unsigned slot = (key * 0x9E3779B1U) >> sycl::clz(last);
    for (unsigned probe = 1;; slot = (slot + probe++) & last) {
      const LocalAtomic<ColumnKey> place{keys_[slot]};
      ColumnKey seen = place.load();
      if (seen == no_key && place.compare_exchange_strong(seen, key)) return true;
      if (seen == key) return false;
    }
  }

  /// Ends its use. It returns the number of columns, and if it `writes` puts them in order into `columns`.
  template <class I>
  int collect(I* columns, bool writes) const {
    int length = 0;
    for (int slot = team_.lane; team_.goes_on(slot < slots_); slot += team_.lanes) {
      const ColumnKey key = slot < slots_ ? keys_[slot] : no_key;
      const auto [before, total] = team_.take_turn(key != no_key);
      team_.meet();
      if (key != no_key) keys_[length + before] = key;
      length += total;
    }
    if (!writes) return length;
    team_.meet();
    sort(length);
    for (int i = team_.lane; i < length; i += team_.lanes) columns[i] = static_cast<I>(keys_[i]);
    return length;
  }

 private:
  /// A bitonic network. All of its comparisons point one way, so the missing keys can count as the largest.
  void sort(int length) const {
    for (int run = 1; team_.goes_on(run < length); run *= 2) {
      for (int gap = run; gap != 0; gap /= 2) {
        const int partner_bits = gap == run ? (2 * run) - 1 : gap;
        PLIMSOLL_KEEP_LOOP
        for (int pair = team_.lane;; pair += team_.lanes) {
          const int low = pair + (pair & -gap);
          if (low >= length) break;
          const int high = low ^ partner_bits;
          if (high < length && keys_[high] < keys_[low]) std::swap(keys_[low], keys_[high]);
        }
        team_.meet();
      }
    }
  }

  const Members& team_;
  ColumnKey* keys_;
  int slots_;
};

/// With `c.columns` a tier writes the columns of its rows. Without, it leaves the length of each row after
/// its offset, or -1 for the next tier.
template <class I>
struct PatternTier : Tier<void, I> {
  [[nodiscard]] bool counts() const { return this->c.columns == nullptr; }

  template <class Members, class Work>
  void for_rows(Item item, const Members& team, Work work) const {
    const auto is_wanted = [&](std::int64_t row) {
      return counts() ? this->taken.entries < 0 || this->c.row_offsets[row + 1] < 0 : this->has_row(row);
    };
    team.for_rows(item, this->rows, is_wanted, work);
  }
};

template <class I>
struct FindShortRows : PatternTier<I> {
  /// A table is three quarters full at most.
  static constexpr std::int64_t most_results(int team_size) {
    return team_size * ShortRoom::lane_words * 3 / 4;
  }

  void operator()(Item item) const {
    const Team team{item, static_cast<int>(this->lanes)};
    ColumnKey* const keys = local_room<ShortRoom>(item).of(team);
    const int most_slots = team.lanes * ShortRoom::lane_words;
    const auto limit = static_cast<int>(this->own.results);
    this->for_rows(item, team, [&](std::int64_t row) {
      const Span<I> results = this->span_of(this->c, this->counts() ? -1 : row);
      const int slots = ColumnSet<Team>::slots_for(team, 2 * static_cast<int>(this->size_of(results)));
      const ColumnSet set{team, keys, this->counts() ? most_slots : std::min(slots, most_slots)};
      Span<I> entries = this->span_of(this->a, row);
      const bool is_short = this->size_of(entries) <= this->own.entries;
      if (!is_short) entries.end = entries.begin;
      int found = 0;
      this->deal_products(team, entries, [&](bool has_one, I /*in_a*/, I in_b) {
        found += team.take_turn(has_one && set.insert(this->b.columns[in_b])).total;
        return found <= limit;
      });
      team.meet();
      if (!this->counts()) {
        set.collect(this->c.columns + results.begin, true);
      } else if (row >= 0 && team.lane == 0) {
        this->c.row_offsets[row + 1] = is_short && found <= limit ? found : -1;
      }
    });
  }
};

template <class I>
struct FindLongRows : PatternTier<I> {
  static constexpr bool has_largest_groups = true;
  using Room = typename Tier<void, I>::LongRoom;

  void operator()(Item item) const {
    const WholeGroup team{item};
    Room& room = local_room<Room>(item);
    this->for_rows(item, team, [&](std::int64_t row) {
      I* const columns = this->counts() ? nullptr : this->c.columns + this->c.row_offsets[row];
      const int slots = slots_for(team, row);
      const I length = slots != 0 ? hash(team, room, row, slots, columns) : mark(team, room, row, columns);
      if (this->counts() && team.lane == 0) this->c.row_offsets[row + 1] = length;
    });
  }

 private:
  /// Returns the size of a set with room for all products, or zero where a bitmap is the better way.
  [[nodiscard]] int slots_for(const WholeGroup& team, std::int64_t row) const {
    constexpr auto most_slots = static_cast<int>(std::bit_floor(Room::bytes / sizeof(ColumnKey)));
    const auto is_worth = [&](int slots) { return slots <= most_slots && slots < this->width / 64; };
    const Span<I> entries = this->span_of(this->a, row);
    if (this->width >= no_key || this->size_of(entries) > most_slots || !is_worth(4 * team.lanes)) return 0;
    int products = 0;
    for (std::int64_t place = std::int64_t{entries.begin} + team.lane; place < entries.end;
         place += team.lanes) {
      products += static_cast<int>(
          std::min<I>(this->size_of(this->span_of(this->b, this->a.columns[place])), most_slots));
    }
    const int slots = ColumnSet<WholeGroup>::slots_for(team, team.take_turns(products).total * 3 / 2);
    return is_worth(slots) ? slots : 0;
  }

  I hash(const WholeGroup& team, Room& room, std::int64_t row, int slots, I* columns) const {
    const ColumnSet set{team, room.words.data(), slots};
    this->deal_products(team, room, row, {0, this->column_limit()},
                        [&](std::int64_t /*in_a*/, std::int64_t in_b) { set.insert(this->b.columns[in_b]); });
    return set.collect(columns, !this->counts());
  }

  /// Marks the columns in a bitmap. Each window of it begins at the least column that is left.
  I mark(const WholeGroup& team, Room& room, std::int64_t row, I* columns) const {
    ColumnKey* const bits = room.words.data();
    I length = 0;
    for (I least = 0; least < this->column_limit();) {
      const auto size =
          static_cast<int>(std::min<std::int64_t>(Room::bytes * 8, this->column_limit() - least));
      const int words = (size + 31) / 32;
      for (int word = team.lane; word < words; word += team.lanes) bits[word] = 0;
      team.meet();
      const I beyond = this->deal_products(
          team, room, row, {least, least + size}, [&](std::int64_t /*in_a*/, std::int64_t in_b) {
            const auto bit = static_cast<unsigned>(this->b.columns[in_b] - least);
            LocalAtomic<ColumnKey>{bits[bit / 32]}.fetch_or(1U << (bit % 32));
          });

      // Each member reads a run of words. An odd length keeps neighbours in different banks.
      const int run = ((words + team.lanes - 1) / team.lanes) | 1;
      const Span<int> mine{team.lane * run, std::min(words, (team.lane + 1) * run)};
      int found = 0;
      for (int word = mine.begin; word < mine.end; ++word)
        found += static_cast<int>(sycl::popcount(bits[word]));
      const auto [before, total] = team.take_turns(found);
      I place = length + before;
      for (int word = mine.begin; !this->counts() && found != 0 && word < mine.end; ++word) {
        for (ColumnKey left = bits[word]; left != 0; left &= left - 1) {
          columns[place++] = least + (word * 32) + static_cast<int>(sycl::ctz(left));
        }
      }
      length += total;
      least = team.least(beyond);
      team.meet();
    }
    return length;
  }
};

/// The last place whose column is at most `column`. All members take the same number of steps.
template <class Column, class N>
N place_among(const Column* columns, N length, Column column) {
  N place = 0;
  for (; length > 1; length -= length / 2) place += columns[place + (length / 2)] <= column ? length / 2 : 0;
  return place;
}

/// The sums of one row of `c` in local memory, with its columns behind them.
template <class T, class I, class Members>
class RowSums {
 public:
  static constexpr int capacity_of(int bytes) {
    return bytes / static_cast<int>(sizeof(T) + sizeof(ColumnKey));
  }

  RowSums(const Members& team, void* room, const Csr<T, I>& c, Span<I> results)
      : team_{team},
        length_{static_cast<int>(results.end - results.begin)},
        sums_{static_cast<T*>(room)},
        keys_{reinterpret_cast<ColumnKey*>(sums_ + length_)},
        values_{c.values + results.begin} {
    for (int i = team.lane; i < length_; i += team.lanes) {
      sums_[i] = {};
      keys_[i] = static_cast<ColumnKey>(c.columns[results.begin + i]);
    }
    team.meet();
  }

  void add(I column, T value) const {
    add_atomically<LocalAtomic>(sums_[place_among(keys_, length_, static_cast<ColumnKey>(column))], value);
  }

  void store(T alpha) const {
    team_.meet();
    for (int i = team_.lane; i < length_; i += team_.lanes) values_[i] = alpha * sums_[i];
  }

 private:
  const Members& team_;
  int length_;
  T* sums_;
  ColumnKey* keys_;
  T* values_;
};

template <class T, class I>
struct FillShortRows : Tier<T, I> {
  using Sums = RowSums<T, I, Team>;
  T alpha;

  static constexpr std::int64_t most_results(int team_size) {
    return Sums::capacity_of(team_size * lane_bytes);
  }

  void operator()(Item item) const {
    const Team team{item, static_cast<int>(this->lanes)};
    ColumnKey* const room = local_room<ShortRoom>(item).of(team);
    const auto fill = [&](std::int64_t row) {
      const Sums sums{team, room, this->c, this->span_of(this->c, row)};
      this->deal_products(team, this->span_of(this->a, row), [&](bool has_one, I in_a, I in_b) {
        if (has_one) sums.add(this->b.columns[in_b], this->a.values[in_a] * this->b.values[in_b]);
        return true;
      });
      sums.store(alpha);
    };
    team.for_rows(item, this->rows, [&](std::int64_t row) { return this->has_row(row); }, fill);
  }
};

template <class T, class I>
struct FillLongRows : Tier<T, I> {
  static constexpr bool has_largest_groups = true;
  using Room = typename Tier<T, I>::LongRoom;
  using Sums = RowSums<T, I, WholeGroup>;
  T alpha;

  void operator()(Item item) const {
    const WholeGroup team{item};
    Room& room = local_room<Room>(item);
    team.for_rows(
        item, this->rows, [&](std::int64_t row) { return this->has_row(row); },
        [&](std::int64_t row) { fill(team, room, row); });
  }

 private:
  /// A row that does not fit the local memory is summed in `c` itself.
  void fill(const WholeGroup& team, Room& room, std::int64_t row) const {
    const Span<I> results = this->span_of(this->c, row);
    const I length = this->size_of(results);
    const bool fits = length <= Sums::capacity_of(Room::bytes) && this->width < no_key;
    const I* const columns = this->c.columns + results.begin;
    T* const values = this->c.values + results.begin;
    for (std::int64_t i = team.lane; !fits && i < length; i += team.lanes) values[i] = {};
    const Sums sums{team, room.words.data(), this->c, fits ? results : Span<I>{0, 0}};
    this->deal_products(team, room, row, {0, this->column_limit()},
                        [&](std::int64_t in_a, std::int64_t in_b) {
                          const I column = this->b.columns[in_b];
                          const T product = this->a.values[in_a] * this->b.values[in_b];
                          if (fits) {
                            sums.add(column, product);
                          } else {
                            add_atomically(values[place_among(columns, length, column)], alpha * product);
                          }
                        });
    sums.store(alpha);
  }
};

}  // namespace plimsoll::detail::sycl_math
