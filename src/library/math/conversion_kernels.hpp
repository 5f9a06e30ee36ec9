#pragma once

#include "library/math/check_kernels.hpp"

// The passes that move a matrix from one form into another, as every back end runs them. No worker waits for
// another, or writes where another does. It is C++17, for nvcc.

namespace plimsoll::detail {

/// The element (i, j) is at i * row_step + j * column_step.
struct DenseArray {
  void* values = nullptr;
  std::int64_t row_step = 0;
  std::int64_t column_step = 0;

  template <class T>
  [[nodiscard]] PLIMSOLL_ANYWHERE T& at(std::int64_t row, std::int64_t column) const {
    return static_cast<T*>(values)[(row * row_step) + (column * column_step)];
  }
};

/// One pass over a matrix of `rows` x `columns`. Each uses only the arrays that its comment names.
struct Conversion {
  enum class Pass : std::uint8_t {
    /// to = alpha from. It is fastest if the elements of a column of `to` are neighbours.
    copy_dense,
    /// Adds `sparse` to `to`.
    scatter,
    /// Leaves the number of nonzeros in each row of `from` after that row's offset in `sparse`.
    count_rows,
    /// These two turn those numbers into offsets, and leave their sum after the `parts` in `totals`.
    sum_parts,
    sum_rows,
    /// Gives `sparse` the offsets of a matrix without entries.
    empty_rows,
    /// Writes the columns and values of `sparse`, from `from`.
    fill_rows,
    /// Writes the columns of `sparse` to `copy` in ascending order, and where each came from to `sources`.
    sort_rows,
    /// Writes the values of `sparse` to `copy`: in the order of `sources`, if there are any.
    copy_values,
  };
  /// The rows and columns that a team of copy_dense takes at once.
  static constexpr std::int64_t tile = 32;

  Pass pass = Pass::copy_dense;
  math::Scalar scalar = math::Scalar::float32;
  math::Index index = math::Index::int32;
  bool conjugates = false;
  /// Of `sparse`, for scatter.
  math::Structure structure = math::Structure::general;
  bool is_lower = false;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t nonzeros = 0;
  DenseArray from{};
  DenseArray to{};
  MatrixArrays sparse{};
  MatrixArrays copy{};
  void* sources = nullptr;
  std::int64_t* totals = nullptr;
  std::int64_t parts = 0;

  /// The elements that it touches.
  [[nodiscard]] std::int64_t work() const {
    const bool is_dense = pass == Pass::copy_dense || pass == Pass::count_rows || pass == Pass::fill_rows;
    return is_dense ? rows * columns : rows + nonzeros;
  }
  /// The threads of a GPU that it can keep busy, in teams of `lanes`.
  [[nodiscard]] std::int64_t threads(std::int64_t lanes) const {
    if (pass == Pass::copy_dense) return tiles_in(rows) * tiles_in(columns) * lanes;
    if (pass == Pass::sum_parts || pass == Pass::sum_rows) return parts;
    return pass == Pass::copy_values ? nonzeros : rows;
  }
  PLIMSOLL_ANYWHERE static std::int64_t tiles_in(std::int64_t size) { return (size + tile - 1) / tile; }
};

namespace converting {

PLIMSOLL_ANYWHERE inline std::int64_t least_of(std::int64_t a, std::int64_t b) { return a < b ? a : b; }

/// Within a tile, the side that is read across its lines stays in the cache.
template <class T>
PLIMSOLL_ANYWHERE void copy_dense(const Conversion& c, T alpha, const CheckWorker& worker) {
  constexpr std::int64_t tile = Conversion::tile;
  const std::int64_t tiles_down = Conversion::tiles_in(c.rows);
  const CheckWorker::Share tiles =
      worker.share_of(tiles_down * Conversion::tiles_in(c.columns), worker.lanes);
  // A warp covers 8 x 4 elements, so that it uses whole sectors of memory on both sides.
  const int down = worker.lanes < 8 ? worker.lanes : 8;
  const int across = worker.lanes / down;
  const auto lane = static_cast<int>(worker.index % worker.lanes);
  // A product with one would turn the other part of an infinite complex number into NaN.
  const bool is_scaled = !is_zero(alpha - one<T>());
  for (std::int64_t index = tiles.begin; index < tiles.end; index += tiles.step) {
    const std::int64_t top = index % tiles_down * tile;
    const std::int64_t left = index / tiles_down * tile;
    const std::int64_t bottom = least_of(top + tile, c.rows);
    for (std::int64_t j = left + (lane / down); j < least_of(left + tile, c.columns); j += across) {
      for (std::int64_t i = top + (lane % down); i < bottom; i += down) {
        const T value = conjugate_if(c.conjugates, c.from.at<T>(i, j));
        c.to.at<T>(i, j) = is_scaled ? blend(T{}, alpha, value) : value;
      }
    }
  }
}

/// One worker has all entries of a row, and their mirror images, so those in one place can add up.
template <class T, class I>
PLIMSOLL_ANYWHERE void scatter(const Conversion& c, CheckWorker::Share rows) {
  const auto a = csr_of<T, I>(c.sparse);
  const bool is_hermitian = c.structure == math::Structure::hermitian;
  const bool is_mirrored = is_hermitian || c.structure == math::Structure::symmetric;
  for (std::int64_t row = rows.begin; row < rows.end; row += rows.step) {
    const auto add = [&](T value, std::int64_t column) {
      c.to.at<T>(row, column) += conjugate_if(c.conjugates, value);
      if (is_mirrored) c.to.at<T>(column, row) += conjugate_if(c.conjugates != is_hermitian, value);
    };
    if (c.structure == math::Structure::general) {
      for (std::int64_t place = a.row_offsets[row], end = a.row_offsets[row + 1]; place < end; ++place)
        add(a.values[place], a.column_at(place));
      continue;
    }
    const T diagonal = conjugate_if(c.conjugates, walk_triangle(a, row, c.is_lower, add));
    c.to.at<T>(row, row) =
        c.structure == math::Structure::unit_triangular ? one<T>() : real_part_if(is_hermitian, diagonal);
  }
}

/// Counts the nonzeros of `Height` rows at once, or stores them. It never writes past the end of a row.
template <int Height, class T, class I>
PLIMSOLL_ANYWHERE void compress_rows(const Conversion& c, std::int64_t top) {
  const auto result = csr_of<T, I>(c.sparse);
  const bool fills = c.pass == Conversion::Pass::fill_rows;
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): CUDA's kernels cannot use std::array.
  I next[Height];
  for (int i = 0; i < Height; ++i) next[i] = fills ? result.row_offsets[top + i] : 0;
  for (std::int64_t column = 0; column < c.columns; ++column) {
    for (int i = 0; i < Height; ++i) {
      const T value = c.from.at<T>(top + i, column);
      if (!fills) {
        next[i] += is_zero(value) ? 0 : 1;
      } else if (!is_zero(value) && next[i] < result.row_offsets[top + i + 1]) {
        result.columns[next[i]] = static_cast<I>(column + result.base);
        result.values[next[i]++] = conjugate_if(c.conjugates, value);
      }
    }
  }
  for (int i = 0; !fills && i < Height; ++i) result.row_offsets[top + i + 1] = next[i];
}

/// A processor takes neighbouring rows together if they share cache lines.
template <class T, class I>
PLIMSOLL_ANYWHERE void compress(const Conversion& c, CheckWorker::Share rows) {
  constexpr int height = 16;
  std::int64_t row = rows.begin;
  for (; rows.step == 1 && c.from.row_step == 1 && row + height <= rows.end; row += height)
    compress_rows<height, T, I>(c, row);
  for (; row < rows.end; row += rows.step) compress_rows<1, T, I>(c, row);
}

template <class I>
PLIMSOLL_ANYWHERE void sum_lengths(const Conversion& c, CheckWorker::Share parts) {
  I* const offsets = static_cast<I*>(c.sparse.row_offsets);
  const bool writes = c.pass == Conversion::Pass::sum_rows;
  for (std::int64_t part = parts.begin; part < parts.end; part += parts.step) {
    const CheckWorker::Share rows = CheckWorker{part, c.parts}.share_of(c.rows);
    std::int64_t sum = 0;
    for (std::int64_t earlier = 0; writes && earlier < part; ++earlier) sum += c.totals[earlier];
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
      sum += offsets[row + 1];
      if (writes) offsets[row + 1] = static_cast<I>(sum + c.sparse.base);
    }
    if (!writes) {
      c.totals[part] = sum;
    } else if (part + 1 == c.parts) {
      c.totals[c.parts] = sum;
      offsets[0] = static_cast<I>(c.sparse.base);
    }
  }
}

template <class I>
PLIMSOLL_ANYWHERE void empty_rows(const Conversion& c, CheckWorker::Share offsets) {
  for (std::int64_t row = offsets.begin; row < offsets.end; row += offsets.step)
    static_cast<I*>(c.sparse.row_offsets)[row] = static_cast<I>(c.sparse.base);
}

template <class I>
PLIMSOLL_ANYWHERE void sort_rows(const Conversion& c, CheckWorker::Share rows) {
  const I* const offsets = static_cast<const I*>(c.sparse.row_offsets);
  for (std::int64_t row = rows.begin; row < rows.end; row += rows.step) {
    const std::int64_t begin = offsets[row] - c.sparse.base;
    const std::int64_t count = offsets[row + 1] - offsets[row];
    I* const keys = static_cast<I*>(c.copy.columns) + begin;
    I* const sources = static_cast<I*>(c.sources) + begin;
    bool ascends = true;
    for (std::int64_t i = 0; i < count; ++i) {
      keys[i] = static_cast<const I*>(c.sparse.columns)[begin + i];
      sources[i] = static_cast<I>(begin + i);
      ascends = ascends && (i == 0 || keys[i - 1] < keys[i]);
    }
    sort_in_place(keys, ascends ? 0 : count, [&](std::int64_t i, std::int64_t j) {
      const I key = keys[i];
      const I source = sources[i];
      keys[i] = keys[j];
      sources[i] = sources[j];
      keys[j] = key;
      sources[j] = source;
    });
  }
}

template <class T, class I>
PLIMSOLL_ANYWHERE void copy_values(const Conversion& c, CheckWorker::Share places) {
  const I* const sources = static_cast<const I*>(c.sources);
  for (std::int64_t place = places.begin; place < places.end; place += places.step) {
    const T value = static_cast<const T*>(c.sparse.values)[sources != nullptr ? sources[place] : place];
    static_cast<T*>(c.copy.values)[place] = conjugate_if(c.conjugates, value);
  }
}

}  // namespace converting

/// What one worker does. On a GPU its lanes are a whole block of threads.
template <class T, class I>
PLIMSOLL_ANYWHERE void convert_share(const Conversion& c, T alpha, const CheckWorker& worker) {
  using Pass = Conversion::Pass;
  switch (c.pass) {
    case Pass::copy_dense: return converting::copy_dense(c, alpha, worker);
    case Pass::scatter: return converting::scatter<T, I>(c, worker.share_of(c.rows));
    case Pass::count_rows:
    case Pass::fill_rows: return converting::compress<T, I>(c, worker.share_of(c.rows));
    case Pass::sum_parts:
    case Pass::sum_rows: return converting::sum_lengths<I>(c, worker.share_of(c.parts));
    case Pass::empty_rows: return converting::empty_rows<I>(c, worker.share_of(c.rows + 1));
    case Pass::sort_rows: return converting::sort_rows<I>(c, worker.share_of(c.rows));
    case Pass::copy_values: return converting::copy_values<T, I>(c, worker.share_of(c.nonzeros));
  }
}

}  // namespace plimsoll::detail
