#include "library/math/normal_form.hpp"

#include <algorithm>
#include <array>
#include <vector>

namespace plimsoll {

std::string_view math::name_of(Kind kind) {
  static constexpr std::array<std::string_view, static_cast<std::size_t>(detail::last_kind) + 1> names{
      "gemm",
      "gemv",
      "symv",
      "trmv",
      "trsv",
      "trsm",
      "syrk",
      "axpy",
      "dot",
      "nrm2",
      "gemv_batch",
      "symv_batch",
      "lu",
      "lu_solve",
      "cholesky",
      "cholesky_solve",
      "spmv",
      "sptrsv",
      "sptrsm",
      "spmm",
      "spgemm",
      "spadd",
      "sptranspose",
      "fft",
      "symm",
      "hemm",
      "copy",
      "sparse_to_dense",
      "dense_to_sparse"};
  const auto index = static_cast<std::size_t>(kind);
  if (index >= names.size()) detail::fail(ErrorCode::invalid_argument, "there is no operation {}", index);
  return names[index];
}

namespace detail {
namespace {

using math::Description;
using math::Kind;
using math::Matrix;
using math::Structure;
using math::Transpose;

enum class Storage : std::uint8_t { dense, sparse };
enum class Form : std::uint8_t { general, mirrored, triangular, any };

/// Checks and rewrites one description.
class Normaliser {
 public:
  explicit Normaliser(Description& description) noexcept : d_{description} {}

  void run() {
    (void)name_of(d_.kind);
    if (d_.scalar > math::Scalar::complex128 || d_.side > math::Side::right) {
      refuse(d_, "the scalar type or the side has no such value");
    }
    if (d_.kind >= Kind::axpy && d_.kind <= Kind::symv_batch) d_.a = {};
    if (d_.kind == Kind::fft) d_.a = {};
    switch (d_.kind) {
      case Kind::gemm: return product(Storage::dense);
      case Kind::gemv: return with_vectors(Storage::dense, Form::general);
      case Kind::symv: return with_vectors(Storage::dense, Form::mirrored);
      case Kind::trmv:
      case Kind::trsv: return with_vectors(Storage::dense, Form::triangular);
      case Kind::trsm: return dense_solve(Form::triangular);
      case Kind::syrk: return rank_update();
      case Kind::axpy:
      case Kind::dot:
      case Kind::nrm2: return vectors(d_.size, d_.size);
      case Kind::gemv_batch: return batch(Form::general);
      case Kind::symv_batch: return batch(Form::mirrored);
      case Kind::lu: return factor(Form::general);
      case Kind::lu_solve: return dense_solve(Form::general);
      case Kind::cholesky: return factor(Form::mirrored);
      case Kind::cholesky_solve: return dense_solve(Form::mirrored);
      case Kind::spmv: return with_vectors(Storage::sparse, Form::any);
      case Kind::sptrsv: return with_vectors(Storage::sparse, Form::triangular);
      case Kind::sptrsm:
      case Kind::spmm: return product(Storage::sparse);
      case Kind::spgemm:
      case Kind::spadd: return sparse_result();
      case Kind::sptranspose: return transposition();
      case Kind::fft: return normalise_fft(d_);
      case Kind::symm:
      case Kind::hemm: return mirrored_product();
      case Kind::copy: return conversion(Storage::dense, Storage::dense);
      case Kind::sparse_to_dense: return conversion(Storage::sparse, Storage::dense);
      case Kind::dense_to_sparse: return conversion(Storage::dense, Storage::sparse);
    }
  }

 private:
  void in_range(std::string_view what, std::string_view name, std::int64_t value, std::int64_t least,
                std::int64_t most) const {
    if (value < least || value > most) {
      refuse(d_, "the {} of {} must be from {} to {}, not {}", what, name, least, most, value);
    }
  }

  void check_sizes(std::string_view name, Matrix& m) const {
    const std::int64_t most =
        m.is_sparse && m.index == math::Index::int64 ? most_elements : INT32_MAX - base_of(m);
    in_range("rows", name, m.rows, 0, most);
    in_range("columns", name, m.columns, 0, most);
    if (m.is_sparse) {
      in_range("nonzeros", name, m.nonzeros, 0, std::min(most, capped_product(m.rows, m.columns)));
      return;
    }
    const std::int64_t least = std::max<std::int64_t>(1, is_row_major(m) ? m.columns : m.rows);
    if (m.leading == 0) m.leading = least;
    in_range("leading dimension", name, m.leading, least, most);
    in_range("extent", name, span_of(m), 0, most_elements);
  }

  void check_form(std::string_view name, const Matrix& m, Form form) const {
    if (form == Form::general && m.structure != Structure::general) {
      refuse(d_, "{} must be a general matrix", name);
    }
    if (form == Form::mirrored && !is_mirrored(m))
      refuse(d_, "{} must be marked symmetric or Hermitian", name);
    if (form == Form::triangular && !is_triangular(m)) refuse(d_, "{} must be marked triangular", name);
    if (m.structure != Structure::general) square(name, m);
  }

  void matrix(std::string_view name, Matrix& m, Storage storage, Form form) const {
    if (m.layout > math::Layout::row_major || m.index > math::Index::int64 ||
        m.transpose > Transpose::conjugate || m.structure > Structure::unit_triangular ||
        m.triangle > math::Triangle::upper) {
      refuse(d_, "the layout, index type, transposition, structure or triangle of {} has no such value",
             name);
    }
    if (m.is_sparse != (storage == Storage::sparse)) {
      refuse(d_, "{} must be {}", name, m.is_sparse ? "dense" : "CSR or CSC");
    }
    if (!m.is_sparse && (m.is_by_columns || m.is_one_based || m.is_unsorted))
      refuse(d_, "{} is dense, so it cannot be marked as CSC, one-based or unsorted", name);
    check_sizes(name, m);
    check_form(name, m, form);
    if (!is_complex(d_.scalar)) {
      m.transpose = is_transposed(m) ? Transpose::transpose : Transpose::none;
      if (is_hermitian(m)) m.structure = Structure::symmetric;
    }
    m = without_idle_transposition(m);
    const bool can_conjugate = m.is_sparse ? d_.kind != Kind::sptranspose
                                           : d_.kind == Kind::copy || d_.kind == Kind::dense_to_sparse;
    if (m.transpose == Transpose::conjugate && !can_conjugate) refuse_conjugate(name);
  }

  [[noreturn]] void refuse_conjugate(std::string_view name) const {
    refuse(d_,
           "as it is marked and laid out, {} would be conjugated without being transposed, which BLAS lacks",
           name);
  }

  void square(std::string_view name, const Matrix& m) const {
    if (m.rows != m.columns) refuse(d_, "{} must be square, not {} x {}", name, m.rows, m.columns);
  }

  void output(std::string_view name, Matrix& m, Form form = Form::general,
              Storage storage = Storage::dense) const {
    if (m.transpose != Transpose::none)
      refuse(d_, "{} is written, and cannot be transposed: use the other layout", name);
    matrix(name, m, storage, form);
  }

  /// The same operand, read in the other layout.
  void flip(std::string_view name, Matrix& m) const {
    if (is_adjoint(m)) refuse_conjugate(name);
    m = flipped(m).with(is_transposed(m) ? Transpose::none : Transpose::transpose);
  }

  void share_layout(std::string_view name, Matrix& m, const Matrix& with) const {
    if (m.layout != with.layout) flip(name, m);
  }

  void match(bool does_match, std::string_view name, const Matrix& other) const {
    if (does_match) return;
    refuse(d_, "the shapes do not match: a counts as {} x {}, and {} as {} x {}", height_of(d_.a),
           width_of(d_.a), name, height_of(other), width_of(other));
  }

  void match_result(std::int64_t rows, std::int64_t columns) const {
    if (d_.c.rows == rows && d_.c.columns == columns) return;
    refuse(d_, "the shapes do not match: the result is {} x {}, and c is {} x {}", rows, columns, d_.c.rows,
           d_.c.columns);
  }

  void vectors(std::int64_t x_size, std::int64_t y_size) const {
    const std::int64_t most = d_.a.is_sparse ? 1 : INT32_MAX;
    in_range("size", "x", x_size, 0, most_elements);
    in_range("stride", "x", d_.x_stride, 1, most);
    in_range("stride", "y", d_.y_stride, 1, most);
    in_range("extent", "x", span_of(x_size, d_.x_stride), 0, most_elements);
    in_range("extent", "y", span_of(y_size, d_.y_stride), 0, most_elements);
    d_.conjugates_x = d_.conjugates_x && is_complex(d_.scalar);
  }

  void with_vectors(Storage storage, Form form) const {
    matrix("a", d_.a, storage, form);
    d_.b = {};
    vectors(width_of(d_.a), height_of(d_.a));
    if (d_.kind == Kind::sptrsv) room_for_diagonal();
  }

  void room_for_diagonal() const {
    if (is_unit(d_.a) || d_.a.nonzeros >= d_.a.rows) return;
    fail(ErrorCode::singular, "{}: the triangle is singular: it has {} rows and only {} nonzeros",
         name_of(d_.kind), d_.a.rows, d_.a.nonzeros);
  }

  void product(Storage storage) const {
    matrix("a", d_.a, storage, d_.kind == Kind::sptrsm ? Form::triangular : Form::general);
    matrix("b", d_.b, Storage::dense, Form::general);
    output("c", d_.c);
    match(width_of(d_.a) == height_of(d_.b), "b", d_.b);
    match_result(height_of(d_.a), width_of(d_.b));
    if (storage == Storage::dense) {
      share_layout("a", d_.a, d_.c);
      share_layout("b", d_.b, d_.c);
    } else if (is_transposed(d_.b)) {
      flip("b", d_.b);
    }
    if (d_.kind == Kind::sptrsm) room_for_diagonal();
  }

  void mirrored_product() const {
    matrix("a", d_.a, Storage::dense, Form::mirrored);
    if (d_.kind == Kind::hemm) must_be_hermitian();
    matrix("b", d_.b, Storage::dense, Form::general);
    output("c", d_.c);
    match(d_.a.rows == (d_.side == math::Side::left ? height_of(d_.b) : width_of(d_.b)), "b", d_.b);
    match_result(height_of(d_.b), width_of(d_.b));
  }

  void conversion(Storage from, Storage to) const {
    matrix("a", d_.a, from, from == Storage::sparse ? Form::any : Form::general);
    d_.b = {};
    d_.c.nonzeros = 0;
    output("c", d_.c, Form::general, to);
    match_result(height_of(d_.a), width_of(d_.a));
    if (to == Storage::sparse) d_.c.nonzeros = d_.c.rows * d_.c.columns;
  }

  void must_be_hermitian() const {
    if (is_complex(d_.scalar) && !is_hermitian(d_.a)) refuse(d_, "a complex a must be marked Hermitian");
  }

  void dense_solve(Form form) const {
    matrix("a", d_.a, Storage::dense, form);
    square("a", d_.a);
    output("b", d_.b);
    if (d_.kind != Kind::trsm && d_.side != math::Side::left) refuse(d_, "it solves only from the left");
    match(d_.a.rows == (d_.side == math::Side::left ? d_.b.rows : d_.b.columns), "b", d_.b);
    if (d_.kind == Kind::trsm) share_layout("a", d_.a, d_.b);
    if (d_.kind == Kind::cholesky_solve) must_be_hermitian();
  }

  void rank_update() const {
    matrix("a", d_.a, Storage::dense, Form::general);
    output("c", d_.c, Form::mirrored);
    match(height_of(d_.a) == d_.c.rows, "c", d_.c);
    share_layout("a", d_.a, d_.c);
    if (is_transposed(d_.a) && is_adjoint(d_.a) != is_hermitian(d_.c)) refuse_conjugate("a");
  }

  void factor(Form form) const {
    output("a", d_.a, form);
    square("a", d_.a);
    if (d_.kind != Kind::cholesky) return;
    must_be_hermitian();
    // The factor of the transpose is the transpose of the factor.
    if (is_row_major(d_.a)) d_.a = flipped(d_.a);
  }

  void batch(Form form) const {
    std::array<std::int64_t, 3> next{};
    std::vector<std::pair<std::int64_t, std::int64_t>> outputs;
    for (std::size_t index = 0; index < d_.batch.size(); ++index) {
      math::BatchItem& item = d_.batch[index];
      const std::string name = fmt::format("item {}", index);
      matrix(name, item.a, Storage::dense, form);
      const auto place = [&](std::optional<std::int64_t>& offset, std::int64_t& end, std::int64_t size) {
        offset = offset.value_or(end);
        in_range("offsets", name, *offset, 0, most_elements);
        end = *offset + size;
      };
      place(item.a_offset, next[0],
            item.a.leading * (is_row_major(item.a) ? item.a.rows : item.a.columns) *
                (span_of(item.a) != 0 ? 1 : 0));
      place(item.x_offset, next[1], width_of(item.a));
      place(item.y_offset, next[2], height_of(item.a));
      if (height_of(item.a) != 0) outputs.emplace_back(next[2] - height_of(item.a), next[2]);
    }
    std::ranges::sort(outputs);
    const auto clash =
        std::ranges::adjacent_find(outputs, [](const auto& a, const auto& b) { return b.first < a.second; });
    if (clash != outputs.end()) refuse(d_, "two items write element {} of y", std::next(clash)->first);
  }

  void sparse_result() const {
    matrix("a", d_.a, Storage::sparse, Form::general);
    matrix("b", d_.b, Storage::sparse, Form::general);
    if (d_.a.index != d_.b.index) refuse(d_, "a and b must have one index type");
    if (d_.a.is_one_based != d_.b.is_one_based) refuse(d_, "a and b must both be one-based, or neither");
    const std::int64_t rows = height_of(d_.a);
    const std::int64_t columns = width_of(d_.b);
    std::int64_t most = d_.a.nonzeros + d_.b.nonzeros;
    if (d_.kind == Kind::spadd) {
      match(rows == height_of(d_.b) && width_of(d_.a) == columns, "b", d_.b);
    } else {
      match(width_of(d_.a) == height_of(d_.b), "b", d_.b);
      most = std::min(capped_product(d_.a.nonzeros, std::min(columns, d_.b.nonzeros)),
                      capped_product(d_.b.nonzeros, std::min(rows, d_.a.nonzeros)));
    }
    result_like_a(rows, columns, std::min(most, capped_product(rows, columns)));
  }

  void result_like_a(std::int64_t rows, std::int64_t columns, std::int64_t nonzeros) const {
    d_.c = math::csr(rows, columns, nonzeros);
    d_.c.index = d_.a.index;
    d_.c.is_by_columns = d_.a.is_by_columns;
    d_.c.is_one_based = d_.a.is_one_based;
  }

  void transposition() const {
    matrix("a", d_.a, Storage::sparse, Form::general);
    if (!is_adjoint(d_.a)) d_.a.transpose = Transpose::transpose;
    result_like_a(d_.a.columns, d_.a.rows, d_.a.nonzeros);
  }

  Description& d_;
};

}  // namespace

math::Description normal_form(math::Description description) {
  Normaliser{description}.run();
  return description;
}

std::int64_t span_of(const math::Matrix& dense) {
  if (dense.rows == 0 || dense.columns == 0) return 0;
  return ((dense.rows - 1) * row_step(dense)) + ((dense.columns - 1) * column_step(dense)) + 1;
}

std::int64_t span_of(std::int64_t size, std::int64_t stride) {
  return size == 0 ? 0 : capped_product(size - 1, stride) + 1;
}

}  // namespace detail
}  // namespace plimsoll
