#include "library/math/harness/sketch.hpp"

#include <algorithm>

namespace plimsoll::test {
namespace {

using math::Kind;
using math::Layout;
using math::Matrix;
using math::Structure;
using math::Transpose;

/// Makes only the combinations that the library promises: none conjugates a matrix without transposing it.
struct Sketcher {
  Choices& choices;
  Dice& dice;
  Sketch sketch;
  math::Description& d = sketch.description;
  bool is_complex = has_two_parts(d.scalar);

  Transpose transposition() { return choices.pick<Transpose>(3); }
  std::int64_t stride() { return dice.one_in(2) ? 1 : dice.between(2, 4); }

  /// It counts as `height` x `width`.
  Matrix dense(std::int64_t height, std::int64_t width, Transpose how = Transpose::none,
               const Matrix* partner = nullptr) {
    if (how != Transpose::none) std::swap(height, width);
    Matrix m = math::dense(height, width, choices.pick<Layout>(2)).with(how);
    if (partner != nullptr && is_complex && how == Transpose::adjoint) m.layout = partner->layout;
    return with_gap(m);
  }

  Matrix with_gap(Matrix m) {
    const std::int64_t line = m.layout == Layout::row_major ? m.columns : m.rows;
    m.leading = dice.one_in(3) ? 0 : line + dice.between(0, 5);
    return m;
  }

  Matrix marked(const Matrix& m, Structure first) {
    const auto structure = static_cast<Structure>(static_cast<int>(first) + choices.pick(2));
    return without_conjugation(m.with(structure, choices.pick<math::Triangle>(2)));
  }

  [[nodiscard]] Matrix without_conjugation(Matrix m) const {
    if (!is_complex || m.transpose == Transpose::none) return m;
    if (m.structure == Structure::symmetric) m.transpose = Transpose::transpose;
    if (m.structure == Structure::hermitian) m.transpose = Transpose::adjoint;
    return m;
  }

  Matrix definite(std::int64_t size) {
    Matrix m = marked(dense(size, size), Structure::symmetric);
    if (is_complex) m.structure = Structure::hermitian;
    return m;
  }

  void rank_update(std::int64_t m, std::int64_t k) {
    d.c = marked(dense(m, m), Structure::symmetric);
    const bool is_hermitian = d.c.structure == Structure::hermitian;
    Transpose how = transposition();
    if (is_complex && !is_hermitian && how == Transpose::adjoint) how = Transpose::transpose;
    d.a = dense(m, k, how, &d.c);
    if (!is_complex || !is_hermitian || how == Transpose::adjoint) return;
    const bool is_row_major = (d.c.layout == Layout::row_major) == (how == Transpose::none);
    d.a.layout = is_row_major ? Layout::row_major : Layout::column_major;
    d.a = with_gap(d.a);
  }

  /// Its items differ in everything, and half of the batches place them backwards, with gaps.
  void batch(Sizes sizes) {
    for (std::int64_t item = 0; item < sizes.n; ++item) {
      Choices own{dice.between(0, 1000)};
      Sketcher inner{own, dice, {{d.kind, d.scalar}}};
      const std::int64_t height = dice.one_in(3) ? sizes.m : dice.between(0, sizes.m);
      const std::int64_t width = d.kind == Kind::symv_batch ? height : dice.between(0, sizes.k);
      const Matrix a = inner.dense(height, width, inner.transposition());
      d.batch.push_back({d.kind == Kind::symv_batch ? inner.marked(a, Structure::symmetric) : a});
    }
    if (choices.pick(2) == 0) return;
    const std::int64_t room = std::max(sizes.m, sizes.k) + 6;
    std::int64_t after = sizes.n;
    for (math::BatchItem& item : d.batch) {
      --after;
      item = {item.a, after * room * room, (after * room) + 1, (after * room) + 2};
    }
  }

  void dense_operation(Sizes sizes) {
    const auto [m, n, k] = sizes;
    if (d.kind == Kind::gemv || d.kind == Kind::symv || d.kind == Kind::axpy || d.kind == Kind::dot) {
      d.y_stride = stride();
    }
    if ((d.kind >= Kind::gemv && d.kind <= Kind::trsv) || (d.kind >= Kind::axpy && d.kind <= Kind::nrm2)) {
      d.x_stride = stride();
    }
    switch (d.kind) {
      case Kind::gemm:
        d.c = dense(m, n);
        d.a = dense(m, k, transposition(), &d.c);
        d.b = dense(k, n, transposition(), &d.c);
        break;
      case Kind::symm:
      case Kind::hemm:
        d.side = choices.pick<math::Side>(2);
        d.c = d.side == math::Side::left ? dense(m, n) : dense(n, m);
        d.b = dense(d.c.rows, d.c.columns, transposition());
        d.a = d.kind == Kind::hemm ? definite(m) : marked(dense(m, m), Structure::symmetric);
        break;
      case Kind::copy:
        d.a = dense(m, n, transposition());
        d.c = dense(m, n);
        break;
      case Kind::gemv: d.a = dense(m, k, transposition()); break;
      case Kind::symv: d.a = marked(dense(m, m, transposition()), Structure::symmetric); break;
      case Kind::trmv:
      case Kind::trsv: d.a = marked(dense(m, m, transposition()), Structure::triangular); break;
      case Kind::trsm:
        d.side = choices.pick<math::Side>(2);
        d.b = d.side == math::Side::left ? dense(m, n) : dense(n, m);
        d.a = marked(dense(m, m, transposition(), &d.b), Structure::triangular);
        break;
      case Kind::syrk: rank_update(m, k); break;
      case Kind::dot: d.conjugates_x = choices.pick<bool>(2); [[fallthrough]];
      case Kind::axpy:
      case Kind::nrm2: d.size = m; break;
      case Kind::gemv_batch:
      case Kind::symv_batch: batch(sizes); break;
      case Kind::lu:
      case Kind::cholesky:
        d.a = d.kind == Kind::lu ? dense(m, m) : definite(m);
        sketch.has_result = choices.pick<bool>(2);
        break;
      default: factor_solve(m, n);
    }
  }

  void factor_solve(std::int64_t m, std::int64_t n) {
    d.b = dense(m, choices.pick(2) == 0 ? n : 1);
    d.a = d.kind == Kind::lu_solve ? dense(m, m, transposition()) : definite(m);
  }

  /// The entries that are not read stay in half of the patterns.
  void fit_pattern(const Matrix& marks, bool needs_diagonal) {
    const bool keeps_unread = dice.one_in(2);
    for (std::int64_t row = 0; row < sketch.a.height(); ++row) {
      auto& entries = sketch.a.rows[row];
      const auto place = std::ranges::lower_bound(entries, row, {}, &Entry::column);
      if (needs_diagonal && (place == entries.end() || place->column != row)) entries.insert(place, {row, 1});
      if (!keeps_unread)
        std::erase_if(entries, [&](const Entry& e) { return !is_read(marks, row, e.column); });
    }
  }

  static Matrix sized(Matrix marks, const Table& pattern) {
    marks.rows = pattern.height();
    marks.columns = pattern.columns;
    marks.nonzeros = pattern.nonzeros();
    return marks;
  }

  void shuffle_rows() {
    for (auto& row : sketch.a.rows) {
      for (std::int64_t i = 1; i < std::ssize(row); ++i) std::swap(row[i], row[dice.between(0, i)]);
    }
  }

  void sparse_operation(std::int64_t columns) {
    Matrix a = (choices.pick(2) == 0 ? math::csr(0, 0, 0) : math::csr<std::int64_t>(0, 0, 0));
    if (d.kind == Kind::dense_to_sparse) {
      d.c = sized(a, sketch.a);
      d.a = dense(d.c.rows, d.c.columns, transposition());
      sketch.a = turned(sketch.a, d.a.transpose);
      return;
    }
    a.transpose = transposition();
    if (d.kind == Kind::spgemm || d.kind == Kind::spadd) {
      const Matrix b = a.with(transposition());
      sketch.a = turned(sketch.a, a.transpose);
      sketch.b = turned(sketch.b, b.transpose);
      d.b = sized(b, sketch.b);
    }
    const bool is_solve = d.kind == Kind::sptrsv || d.kind == Kind::sptrsm;
    if (is_solve) a = marked(a, Structure::triangular);
    if (d.kind == Kind::spmv || d.kind == Kind::sparse_to_dense) {
      const auto structure = choices.pick<Structure>(5);
      const auto triangle = choices.pick<math::Triangle>(2);
      if (sketch.a.height() == sketch.a.columns) a = without_conjugation(a.with(structure, triangle));
    }
    if (a.structure != Structure::general) {
      fit_pattern(a, is_solve && (a.structure == Structure::triangular || dice.one_in(2)));
    } else if ((d.kind == Kind::spmv || d.kind == Kind::spmm) && dice.one_in(3)) {
      shuffle_rows();
    }
    d.a = sized(a, sketch.a);
    const bool is_plain = a.transpose == Transpose::none;
    if (d.kind == Kind::sparse_to_dense)
      d.c = is_plain ? dense(d.a.rows, d.a.columns) : dense(d.a.columns, d.a.rows);
    if (d.kind != Kind::spmm && d.kind != Kind::sptrsm) return;
    d.b = dense(is_plain ? d.a.columns : d.a.rows, columns,
                dice.one_in(4) ? Transpose::transpose : Transpose::none);
    d.c = dense(is_plain ? d.a.rows : d.a.columns, columns);
  }
};

/// Thin, half full, or thin with one full row.
Table small_pattern(std::int64_t rows, std::int64_t columns, Dice& dice) {
  const std::int64_t most = dice.one_in(3) ? columns : 4;
  const std::int64_t full_row = dice.between(0, 2 * rows);
  return random_pattern(rows, columns, dice,
                        [&](std::int64_t row) { return row == full_row ? columns : dice.between(0, most); });
}

}  // namespace

Table random_pattern(std::int64_t rows, std::int64_t columns, Dice& dice,
                     const std::function<std::int64_t(std::int64_t)>& length) {
  Table pattern{columns, std::vector<std::vector<Entry>>(rows)};
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::int64_t count = std::min(length(row), columns);
    for (std::int64_t i = 0; i < count; ++i) {
      pattern.rows[row].push_back({dice.between(i * columns / count, ((i + 1) * columns / count) - 1)});
    }
  }
  return pattern;
}

Sketch sketch_on(Kind kind, math::Scalar scalar, Table a, Table b, std::int64_t columns, Choices& choices,
                 Dice& dice) {
  Sketcher sketcher{choices, dice, {{kind, scalar}, std::move(a), std::move(b), false, dice.one_in(2)}};
  sketcher.sparse_operation(columns);
  return std::move(sketcher.sketch);
}

Sketch in_any_format(Sketch sketch, Dice& dice) {
  math::Description& d = sketch.description;
  const bool is_one_based = dice.one_in(2);
  sketch.is_shuffled = dice.one_in(2);
  for (Matrix* m : {&d.a, &d.b, &d.c}) {
    if (!m->is_sparse) continue;
    m->is_by_columns = dice.one_in(2);
    m->is_one_based = is_one_based;
    m->is_unsorted = sketch.is_shuffled && d.b.is_sparse;
  }
  sketch.is_in_place = (d.kind == Kind::sptrsv || d.kind == Kind::sptrsm) && dice.one_in(2);
  if (sketch.is_in_place) d.b = d.c;
  return sketch;
}

Sketch sketch_of(Kind kind, math::Scalar scalar, Sizes sizes, Choices& choices, Dice& dice) {
  const auto [m, n, k] = sizes;
  if (kind == Kind::fft) {
    const int rank = 1 + choices.pick(3);
    const std::int64_t batch = m * n * k == 0 ? 0 : dice.between(1, 4);
    const auto length = [&](int dimension, std::int64_t size) {
      return dimension < rank ? 1 + (std::max<std::int64_t>(size - 1, 0) % (rank == 3 ? 13 : INT32_MAX)) : 0;
    };
    return fft_sketch(scalar, {length(0, m), length(1, n), length(2, k)}, batch, choices, dice);
  }
  if (kind < Kind::spmv || (kind >= Kind::symm && kind <= Kind::copy)) {
    Sketcher sketcher{choices, dice, {.description = {kind, scalar}, .is_shifted = dice.one_in(2)}};
    sketcher.dense_operation(sizes);
    return std::move(sketcher.sketch);
  }
  // The structure is chosen after the index type and the transposition.
  Choices ahead = choices;
  (void)ahead.pick(6);
  const bool is_square = kind == Kind::sptrsv || kind == Kind::sptrsm ||
                         ((kind == Kind::spmv || kind == Kind::sparse_to_dense) && ahead.pick(5) != 0);
  Table a = small_pattern(m, is_square ? m : k, dice);
  Table b;
  if (kind == Kind::spgemm) b = small_pattern(k, n, dice);
  if (kind == Kind::spadd) b = small_pattern(m, k, dice);
  return sketch_on(kind, scalar, std::move(a), std::move(b), n, choices, dice);
}

}  // namespace plimsoll::test
