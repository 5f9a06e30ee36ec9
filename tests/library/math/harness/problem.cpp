#include "library/math/harness/problem.hpp"

#include <algorithm>

namespace plimsoll::test {
namespace {

/// Where a dense matrix or a vector lies.
struct Site {
  Field part;
  math::Matrix marks;
  std::int64_t offset = 0;

  [[nodiscard]] bool is_by_rows() const { return marks.layout == math::Layout::row_major; }
  [[nodiscard]] std::int64_t leading() const {
    return marks.leading != 0 ? marks.leading : (is_by_rows() ? marks.columns : marks.rows);
  }
  [[nodiscard]] std::int64_t place(std::int64_t row, std::int64_t column) const {
    return offset + (is_by_rows() ? (row * leading()) + column : (column * leading()) + row);
  }
  [[nodiscard]] bool is_empty() const { return marks.rows == 0 || marks.columns == 0; }
};

Site vector_site(Field part, std::int64_t size, std::int64_t stride = 1, std::int64_t offset = 0) {
  return {part, math::dense(size, 1, math::Layout::row_major, stride), offset};
}

/// Solves and factorisations start from their answers, and multiply to find the data.
class Poser {
 public:
  Poser(const Sketch& sketch, std::uint64_t seed) : sketch_{sketch}, dice_{seed} {}

  Problem run() {
    using enum math::Kind;
    switch (d_.kind) {
      case gemm:
      case spmm:
        pick_coefficients(), blend({Field::c, d_.c}, product_of(a(), input({Field::b, d_.b})));
        break;
      case symm:
      case hemm: mirrored_product(); break;
      case copy: pick_alpha(true), expect({Field::c, d_.c}, sum_of(alpha(), a(), 0, zeros())); break;
      case sparse_to_dense: expect({Field::c, d_.c}, sum_of(1, a(), 0, zeros())); break;
      case dense_to_sparse: compression(); break;
      case gemv:
      case symv:
      case spmv: pick_coefficients(), times_vector(a(), 0, 0); break;
      case trmv: expect(x(d_.a.rows), product_of(a(), input(x(d_.a.rows)))); break;
      case trsv: solve(tame_a(), x(d_.a.rows), x(d_.a.rows)); break;
      case trsm: pick_alpha(false), solve(tame_a(), {Field::b, d_.b}, {Field::b, d_.b}); break;
      case sptrsv: sparse_solve(x(d_.a.rows), vector_site(Field::y, d_.a.rows)); break;
      case sptrsm: sparse_solve({Field::b, d_.b}, {Field::c, d_.c}); break;
      case syrk: rank_update(); break;
      case axpy: pick_alpha(true), expect(y(), sum_of(alpha(), input(x(d_.size)), 1, input(y()))); break;
      case dot:
      case nrm2: reduce(); break;
      case gemv_batch:
      case symv_batch: batch(); break;
      case lu:
      case lu_solve: with_lu(); break;
      case cholesky:
      case cholesky_solve: with_cholesky(); break;
      case spgemm:
      case spadd: sparse_result(); break;
      case sptranspose: transposition(); break;
      case fft: pose_fft(problem_, dice_); break;
    }
    if (sketch_.has_result) problem_.image(Field::result, Type::int32).expect(0, 0);
    return std::move(problem_);
  }

 private:
  [[nodiscard]] Number alpha() const { return problem_.alpha.value_or(1); }
  [[nodiscard]] Site x(std::int64_t size) const { return vector_site(Field::x, size, d_.x_stride); }
  [[nodiscard]] Site y() const { return vector_site(Field::y, d_.size, d_.y_stride); }
  [[nodiscard]] Table zeros() const { return full_table(d_.c.rows, d_.c.columns); }
  Image& scalars(Field part) { return problem_.image(part, type_of(d_.scalar)); }

  Number coefficient() {
    const bool is_real = d_.kind == math::Kind::syrk && d_.c.structure == math::Structure::hermitian;
    return (dice_.number(is_complex_ && !is_real) / 2.0) + (dice_.one_in(2) ? 1.25 : -1.25);
  }
  void pick_alpha(bool may_be_zero) {
    if (!dice_.one_in(4)) problem_.alpha = may_be_zero && dice_.one_in(24) ? 0 : coefficient();
  }
  void pick_coefficients() {
    pick_alpha(true);
    const std::int64_t choice = dice_.between(0, 5);
    if (choice < 5) problem_.beta = choice < 2 ? static_cast<double>(choice) : coefficient();
  }

  Table random(Table table) {
    table.for_each([&](std::int64_t, Entry& entry) { entry.value = dice_.number(is_complex_); });
    return table;
  }
  Table random(const math::Matrix& m) { return random(full_table(m.rows, m.columns)); }
  Table values_of(const math::Matrix& m, const Table& pattern) {
    if (!m.is_sparse) return random(m);
    return sketch_.has_values ? pattern : random(pattern);
  }

  /// Makes the diagonal outweigh its row and its column, so that each triangle is well conditioned.
  Table tamed(Table table) {
    std::vector<double> weights(2 * table.height(), 1e-300);
    const auto ends = [&](std::int64_t row, const Entry& entry) {
      return std::tie(weights[2 * row], weights[(2 * entry.column) + 1]);
    };
    table.for_each([&](std::int64_t row, const Entry& entry) {
      if (row == entry.column) return;
      std::apply([&](auto&... weight) { ((weight += magnitude(entry.value)), ...); }, ends(row, entry));
    });
    table.for_each([&](std::int64_t row, Entry& entry) {
      const auto [of_row, of_column] = ends(row, entry);
      entry.value =
          row == entry.column ? coefficient() * 1.4 : entry.value * (0.7 / std::max(of_row, of_column));
    });
    return table;
  }

  /// Stores the entries that are read, and returns what they stand for once rounded.
  Table store(const Site& site, Table table) {
    Image& image = scalars(site.part);
    const bool is_turned = site.marks.is_by_columns;
    table = lines_of(site.marks, std::move(table));
    if (site.marks.is_sparse) {
      if (sketch_.is_shuffled) shuffle(table);
      image.reach(site.marks.nonzeros);
      store_pattern(site.part, site.marks, table);
    } else if (!site.is_empty()) {
      image.reach(site.place(site.marks.rows - 1, site.marks.columns - 1) + 1);
    }
    std::int64_t next = 0;
    table.for_each([&](std::int64_t row, Entry& entry) {
      const std::int64_t place = site.marks.is_sparse ? next++ : site.place(row, entry.column);
      if (!(is_turned ? is_read(site.marks, entry.column, row) : is_read(site.marks, row, entry.column)))
        return;
      const bool is_real = row == entry.column && site.marks.structure == math::Structure::hermitian;
      image.set(place, is_real ? entry.value.real() : entry.value);
      entry = {entry.column, image.get(place)};
    });
    return as_marked(lines_of(site.marks, std::move(table)), site.marks);
  }

  /// The rows of a matrix, or the columns of one in CSC.
  static Table lines_of(const math::Matrix& format, Table table) {
    if (format.is_by_columns) return turned(table, math::Transpose::transpose);
    return table;
  }

  /// It has its own dice, as a pattern does not depend on the seed.
  static void shuffle(Table& table) {
    Dice dice{7};
    for (auto& row : table.rows) {
      for (std::int64_t i = 1; i < std::ssize(row); ++i) std::swap(row[i], row[dice.between(0, i)]);
    }
  }

  void store_pattern(Field values, const math::Matrix& format, const Table& table) {
    const bool is_output = values == Field::c;
    const auto part = [&](int step) {
      return static_cast<Field>(static_cast<int>(values) + step + (is_output ? 1 : -2));
    };
    Image& offsets = problem_.image(part(0), type_of(format.index));
    Image& columns = problem_.image(part(1), type_of(format.index));
    const auto put = [&](Image& image, std::int64_t place, std::int64_t value) {
      value += format.is_one_based ? 1 : 0;
      is_output ? image.expect(place, static_cast<double>(value))
                : image.set(place, static_cast<double>(value));
    };
    offsets.reach(table.height() + 1);
    columns.reach(table.nonzeros());
    std::int64_t next = 0;
    put(offsets, 0, 0);
    for (std::int64_t row = 0; row < table.height(); ++row) {
      for (const Entry& entry : table.rows[row]) put(columns, next++, entry.column);
      put(offsets, row + 1, next);
    }
  }

  Table input(const Site& site) { return store(site, random(site.marks)); }
  Table a() { return store({Field::a, d_.a}, values_of(d_.a, sketch_.a)); }
  Table tame_a() { return store({Field::a, d_.a}, tamed(values_of(d_.a, sketch_.a))); }

  void expect(const Site& site, Table table, double slack = 0) {
    Image& image = scalars(site.part);
    if (!site.is_empty()) image.reach(site.place(site.marks.rows - 1, site.marks.columns - 1) + 1);
    table.for_each([&](std::int64_t row, const Entry& entry) {
      if (!is_read(site.marks, row, entry.column)) return;
      image.expect(site.place(row, entry.column), entry.value, entry.slack + slack);
    });
  }

  void expect_sparse(Table table) {
    const math::Matrix& format = d_.a.is_sparse ? d_.a : d_.c;
    table = lines_of(format, std::move(table));
    store_pattern(Field::c, format, table);
    Image& image = scalars(Field::c);
    image.reach(table.nonzeros());
    std::int64_t next = 0;
    table.for_each([&](std::int64_t, const Entry& entry) { image.expect(next++, entry.value, entry.slack); });
  }

  /// Without a beta the output starts as NaN.
  void blend(const Site& site, const Table& table) {
    const Number beta = problem_.beta.value_or(0);
    const Table old = beta == 0.0 ? full_table(site.marks.rows, site.marks.columns) : input(site);
    expect(site, sum_of(alpha(), table, beta, old));
  }

  void times_vector(const Table& matrix, std::int64_t x_offset, std::int64_t y_offset) {
    blend(vector_site(Field::y, matrix.height(), d_.y_stride, y_offset),
          product_of(matrix, input(vector_site(Field::x, matrix.columns, d_.x_stride, x_offset))));
  }

  void solve(const Table& matrix, const Site& given, const Site& sought) {
    const Table answer = random(sought.marks);
    const Table right = d_.side == math::Side::left ? product_of(matrix, answer) : product_of(answer, matrix);
    store(given, turned(times(1.0 / alpha(), right), given.marks.transpose));
    expect(sought, answer, 8 * slack_of_sum(d_.a.rows));
  }

  void sparse_solve(const Site& given, const Site& sought) {
    pick_alpha(false);
    solve(tame_a(), sketch_.is_in_place ? sought : given, sought);
  }

  void mirrored_product() {
    pick_coefficients();
    const Table mirrored = a();
    const Table other = input({Field::b, d_.b});
    blend({Field::c, d_.c},
          d_.side == math::Side::left ? product_of(mirrored, other) : product_of(other, mirrored));
  }

  void compression() {
    Table entries =
        store({Field::a, d_.a}, sum_of(1, random(sketch_.a), 0, full_table(d_.a.rows, d_.a.columns)));
    for (auto& row : entries.rows) std::erase_if(row, [](const Entry& entry) { return entry.value == 0.0; });
    problem_.nonzeros = entries.nonzeros();
    expect_sparse(std::move(entries));
  }

  void rank_update() {
    pick_coefficients();
    const Table factor = a();
    const bool is_hermitian = d_.c.structure == math::Structure::hermitian;
    const auto how = is_hermitian ? math::Transpose::adjoint : math::Transpose::transpose;
    blend({Field::c, d_.c}, product_of(factor, turned(factor, how)));
  }

  void reduce() {
    const bool is_norm = d_.kind == math::Kind::nrm2;
    const Table first = input(x(d_.size));
    const auto how = is_norm || d_.conjugates_x ? math::Transpose::adjoint : math::Transpose::transpose;
    const Table all = product_of(turned(first, how), is_norm ? first : input(y()));
    const Entry sum = d_.size == 0 ? Entry{} : all.rows[0][0];
    if (is_norm) {
      const double norm = std::sqrt(sum.value.real());
      problem_.image(Field::result, real_type_of(d_.scalar)).expect(0, norm, norm * slack_of_sum(d_.size));
    } else {
      scalars(Field::result).expect(0, sum.value, sum.slack);
    }
  }

  void batch() {
    pick_coefficients();
    std::array<std::int64_t, 3> next{};
    for (const math::BatchItem& item : d_.batch) {
      const Site site{Field::a, item.a, item.a_offset.value_or(next[0])};
      const Table matrix = input(site);
      next = {site.offset, item.x_offset.value_or(next[1]), item.y_offset.value_or(next[2])};
      times_vector(matrix, next[1], next[2]);
      if (!site.is_empty()) next[0] += site.leading() * (site.is_by_rows() ? item.a.rows : item.a.columns);
      next[1] += matrix.columns;
      next[2] += matrix.height();
    }
  }

  void factor_or_solve(bool is_factoring, const Table& whole, const Table& factors) {
    store({Field::a, d_.a}, is_factoring ? whole : factors);
    if (is_factoring) {
      expect({Field::a, d_.a}, factors, 8 * slack_of_sum(d_.a.rows));
    } else {
      solve(turned(whole, d_.a.transpose), {Field::b, d_.b}, {Field::b, d_.b});
    }
  }

  /// Partial pivoting must find these very factors, as all of L is well below one.
  void with_lu() {
    const Table factors = tamed(random(d_.a));
    Table whole = product_of(as_marked(factors, math::Matrix{}.unit_triangular(math::Triangle::lower)),
                             as_marked(factors, math::Matrix{}.triangular(math::Triangle::upper)));
    Image& pivots = problem_.image(Field::pivots, Type::int64);
    for (std::int64_t row = d_.a.rows; row-- != 0;) {
      const std::int64_t other = dice_.between(row, d_.a.rows - 1);
      std::swap(whole.rows[row], whole.rows[other]);
      const auto number = static_cast<double>(other + 1);
      d_.kind == math::Kind::lu ? pivots.expect(row, number) : pivots.set(row, number);
    }
    factor_or_solve(d_.kind == math::Kind::lu, whole, factors);
  }

  void with_cholesky() {
    Table factors = tamed(random(d_.a));
    for (std::int64_t row = 0; row < d_.a.rows; ++row) {
      factors.rows[row][row].value = std::abs(factors.rows[row][row].value);
    }
    const Table triangle = as_marked(factors, math::Matrix{}.triangular(d_.a.triangle));
    const Table adjoint = turned(triangle, math::Transpose::adjoint);
    const bool is_lower = d_.a.triangle == math::Triangle::lower;
    factor_or_solve(d_.kind == math::Kind::cholesky,
                    is_lower ? product_of(triangle, adjoint) : product_of(adjoint, triangle), factors);
  }

  void sparse_result() {
    const bool is_sum = d_.kind == math::Kind::spadd;
    is_sum ? pick_coefficients() : pick_alpha(true);
    const Table first = a();
    const Table second = store({Field::b, d_.b}, values_of(d_.b, sketch_.b));
    Table result = is_sum ? sum_of(alpha(), first, problem_.beta.value_or(1), second)
                          : times(alpha(), product_of(first, second));
    problem_.nonzeros = sketch_.known_nonzeros.value_or(result.nonzeros());
    expect_sparse(std::move(result));
  }

  void transposition() {
    const bool is_marked = d_.a.transpose != math::Transpose::none;
    expect_sparse(turned(a(), is_marked ? math::Transpose::none : math::Transpose::transpose));
  }

  const Sketch& sketch_;
  const math::Description& d_ = sketch_.description;
  bool is_complex_ = has_two_parts(d_.scalar);
  Dice dice_;
  Problem problem_{.description = d_, .is_shifted = sketch_.is_shifted, .is_in_place = sketch_.is_in_place};
};

}  // namespace

Problem pose(const Sketch& sketch, std::uint64_t seed) { return Poser{sketch, seed}.run(); }

}  // namespace plimsoll::test
