#include "library/math/host/staged.hpp"

#include <bit>

#include "library/math/rows.hpp"

// A row of the product is added up in a small hash table. One that has more columns than the table holds is
// cut into panels.

namespace plimsoll::detail::host_math {
namespace {

constexpr std::size_t slots_per_column = 2;

/// Finds the columns of a row, a panel at a time. The scratch holds its slots and then its list of columns.
template <class I>
class PanelFinder {
 public:
  static std::size_t bytes_for(std::int64_t capacity) noexcept {
    return (slots_per_column + 1) * static_cast<std::size_t>(capacity) * sizeof(I);
  }

  explicit PanelFinder(const RowWork& work) noexcept
      : a_{csr_of<void, I>(work.call.a)},
        b_{right_factor_of<void, I>(work.call.b)},
        capacity_{static_cast<std::size_t>(work.capacity)},
        slots_{reinterpret_cast<I*>(work.scratch)},
        found_{slots_ + (slots_per_column * capacity_)} {}

  void start(std::int64_t row) noexcept {
    entries_ = {a_.row_offsets[row], a_.row_offsets[row + 1]};
    std::size_t products = 0;
    next_ = no_column;
    row_end_ = 0;
    for (std::int64_t k = entries_.begin; k < entries_.end; ++k) {
      const I begin = b_.row_offsets[a_.columns[k]];
      const I end = b_.row_offsets[a_.columns[k] + 1];
      if (begin == end) continue;
      products += static_cast<std::size_t>(end - begin);
      next_ = std::min<std::int64_t>(next_, b_.columns[begin]);
      row_end_ = std::max<std::int64_t>(row_end_, b_.columns[end - 1] + 1);
    }
    if (products == 0) return;
    slot_count_ = slots_per_column * std::min(capacity_, std::bit_ceil(products));
    shift_ = 64 - std::countr_zero(slot_count_);
    const auto panels = static_cast<std::int64_t>(((products - 1) / capacity_) + 1);
    width_ = std::max(static_cast<std::int64_t>(capacity_), (row_end_ - next_) / panels);
  }

  /// Moves to the row's next panel that has columns, if there is one.
  [[gnu::noinline]] bool advance() noexcept {
    if (next_ == no_column) return false;
    const std::int64_t first = next_;
    // A panel that is no wider than the capacity cannot fail.
    while (!try_panel({first, std::min(first + width_, row_end_)})) width_ /= 2;
    if (size_ < capacity_ / 4) width_ = std::min(2 * width_, row_end_);
    return true;
  }

  /// The places in b of the panel's part of one of its rows.
  [[nodiscard]] Interval places_in(I inner) const noexcept {
    I begin = b_.row_offsets[inner];
    I end = b_.row_offsets[inner + 1];
    if (begin != end && b_.columns[begin] < panel_.begin) {
      begin = find_column(b_.columns, begin, end, static_cast<I>(panel_.begin));
    }
    if (begin != end && b_.columns[end - 1] >= panel_.end) {
      end = find_column(b_.columns, begin, end, static_cast<I>(panel_.end));
    }
    return {begin, end};
  }

  /// Where the column is, or would go.
  [[nodiscard]] std::size_t slot_of(I column) const noexcept {
    constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    std::size_t slot = (static_cast<std::uint64_t>(column) * golden_ratio) >> shift_;
    while (slots_[slot] != column && slots_[slot] != vacant) slot = (slot + 1) & (slot_count_ - 1);
    return slot;
  }

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[gnu::noinline]] void write_columns(I* out) const noexcept {
    std::sort(out, std::copy_n(found_, size_, out));
  }

 private:
  static constexpr I vacant = -1;
  static constexpr std::int64_t no_column = INT64_MAX;

  bool try_panel(Interval panel) noexcept {
    panel_ = panel;
    size_ = 0;
    next_ = no_column;
    std::fill_n(slots_, slot_count_, vacant);
    for (std::int64_t k = entries_.begin; k < entries_.end; ++k) {
      const Interval places = places_in(a_.columns[k]);
      if (places.end != b_.row_offsets[a_.columns[k] + 1]) {
        next_ = std::min<std::int64_t>(next_, b_.columns[places.end]);
      }
      for (std::int64_t p = places.begin; p < places.end; ++p) {
        I& slot = slots_[slot_of(b_.columns[p])];
        if (slot != vacant) continue;
        if (size_ == capacity_) return false;
        found_[size_++] = slot = b_.columns[p];
      }
    }
    return true;
  }

  Csr<void, I> a_;
  Csr<void, I> b_;
  std::size_t capacity_;
  I* slots_;
  I* found_;

  /// The row's places in a.
  Interval entries_;
  std::int64_t row_end_ = 0;
  std::size_t slot_count_ = 0;
  int shift_ = 0;

  Interval panel_;
  std::size_t size_ = 0;
  /// The first column after the panel, and the width to try from there.
  std::int64_t next_ = no_column;
  std::int64_t width_ = 0;
};

template <class I>
void count_in_panels(const RowWork& work) {
  PanelFinder<I> finder{work};
  I* const offsets = static_cast<I*>(work.call.c.row_offsets);
  for (std::int64_t row = work.rows.begin; row < work.rows.end; ++row) {
    std::size_t length = 0;
    for (finder.start(row); finder.advance();) length += finder.size();
    offsets[row + 1] = static_cast<I>(length);
  }
}

/// After the finder's scratch comes a sum for each slot.
template <class T, class I>
void fill_in_panels(const RowWork& work) {
  const auto a = csr_of<T, I>(work.call.a);
  const auto b = right_factor_of<T, I>(work.call.b);
  const auto c = csr_of<T, I>(work.call.c);
  const T alpha = number_from<T>(work.call.alpha);
  PanelFinder<I> finder{work};
  T* const sums = reinterpret_cast<T*>(work.scratch + PanelFinder<I>::bytes_for(work.capacity));
  std::int64_t place = c.row_offsets[work.rows.begin];
  for (std::int64_t row = work.rows.begin; row < work.rows.end; ++row) {
    for (finder.start(row); finder.advance();) {
      for (std::int64_t k = a.row_offsets[row]; k < a.row_offsets[row + 1]; ++k) {
        const Interval places = finder.places_in(a.columns[k]);
        for (std::int64_t p = places.begin; p < places.end; ++p) {
          sums[finder.slot_of(b.columns[p])] += a.values[k] * b.values[p];
        }
      }
      if (!work.call.has_columns) finder.write_columns(c.columns + place);
      for (std::size_t i = 0; i < finder.size(); ++i, ++place) {
        c.values[place] = alpha * std::exchange(sums[finder.slot_of(c.columns[place])], T{});
      }
    }
  }
}

}  // namespace

RowAlgorithm row_panels(const math::Description& d, std::size_t threads) {
  constexpr std::size_t most_bytes = std::size_t{1} << 20U;
  // For a narrow result, the table is still smaller than a dense row.
  const std::size_t capacity =
      std::clamp<std::size_t>(std::bit_floor(static_cast<std::size_t>(d.c.columns) / 16), 2, 4096);
  RowAlgorithm algorithm = with_types(d.scalar, d.a.index, [&]<class T, class I>(T, I) {
    const auto columns = static_cast<std::int64_t>(capacity);
    return RowAlgorithm{"row_panels",
                        threads,
                        count_in_panels<I>,
                        fill_in_panels<T, I>,
                        columns,
                        PanelFinder<I>::bytes_for(columns) + (slots_per_column * capacity * sizeof(T))};
  });
  algorithm.threads = std::min(threads, most_bytes / algorithm.thread_pitch());
  return algorithm;
}

}  // namespace plimsoll::detail::host_math
