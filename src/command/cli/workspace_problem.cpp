#include <algorithm>
#include <ranges>

#include "command/cli/workspace_arguments.hpp"
#include "library/math/normal_form.hpp"
#include "support/base/text.hpp"
#include "support/base/written_numbers.hpp"

namespace plimsoll::cli {
namespace {

using math::Kind;

const std::vector<std::string_view> scalar_names{"float32", "float64", "complex64", "complex128"};

/// The place of a word in a list, in any letter case and with - for _.
std::size_t place_among(const std::vector<std::string_view>& names, std::string_view word,
                        std::string_view what) {
  std::string plain = detail::lowered(word);
  std::ranges::replace(plain, '-', '_');
  const auto found = std::ranges::find(names, plain);
  if (found != names.end()) return static_cast<std::size_t>(found - names.begin());
  std::string list;
  for (const std::string_view name : names) list.append(" ").append(name);
  detail::fail(ErrorCode::invalid_argument, "{} is {}, but must be one of:{}", what, detail::in_quotes(word),
               list);
}

class ProblemMaker {
 public:
  explicit ProblemMaker(const WorkspaceArguments& arguments) : given_{arguments} {
    d_.kind = static_cast<Kind>(place_among(operation_names(), given_.operation, "the operation"));
  }

  detail::MathProblem make() {
    check_options();
    if (given_.matrix) matrix_ = detail::read_matrix_market(*given_.matrix);
    read_sizes();
    choose_scalar();
    if (d_.kind == Kind::fft) {
      describe_transform();
    } else if (has_matrix()) {
      describe_matrices();
    } else {
      d_.size = matrix_ && !is_vector(*matrix_) ? std::ssize(matrix_->values)
                                                : sizes_[0] * (matrix_ ? sizes_[1] : 1);
    }
    return {detail::normal_form(d_), std::move(matrix_)};
  }

 private:
  static constexpr std::int64_t largest_batch_of_matrices = std::int64_t{1} << 22U;

  [[nodiscard]] bool is_one_of(std::initializer_list<Kind> kinds) const {
    return std::ranges::find(kinds, d_.kind) != kinds.end();
  }
  [[nodiscard]] bool has_matrix() const { return !is_one_of({Kind::axpy, Kind::dot, Kind::nrm2, Kind::fft}); }
  [[nodiscard]] bool is_sparse() const {
    return (d_.kind >= Kind::spmv && d_.kind <= Kind::sptranspose) || d_.kind == Kind::sparse_to_dense;
  }
  [[nodiscard]] bool is_batch() const { return is_one_of({Kind::gemv_batch, Kind::symv_batch}); }
  [[nodiscard]] bool is_triangular() const {
    return is_one_of({Kind::trmv, Kind::trsv, Kind::trsm, Kind::sptrsv, Kind::sptrsm});
  }
  [[nodiscard]] bool is_mirrored() const {
    return is_one_of(
        {Kind::symv, Kind::symm, Kind::hemm, Kind::symv_batch, Kind::cholesky, Kind::cholesky_solve});
  }
  [[nodiscard]] bool has_dense_b() const {
    return is_one_of({Kind::gemm, Kind::symm, Kind::hemm, Kind::trsm, Kind::lu_solve, Kind::cholesky_solve,
                      Kind::sptrsm, Kind::spmm});
  }

  void check_options() const {
    const bool is_fft = d_.kind == Kind::fft;
    const bool has_structure = is_triangular() || is_mirrored();
    const bool transposes = has_matrix() && !is_mirrored() && d_.kind != Kind::lu;
    for (const auto& [name, is_given, applies] :
         {std::tuple{"--nonzeros", given_.nonzeros.has_value(), is_sparse()},
          {"--index", given_.index.has_value(), is_sparse() || d_.kind == Kind::dense_to_sparse},
          {"--rhs", given_.right_hand_sides.has_value(), has_dense_b()},
          {"--batch", given_.batch.has_value(), is_batch() || (is_fft && !given_.matrix)},
          {"--structure", given_.structure.has_value(),
           has_structure || is_one_of({Kind::spmv, Kind::sparse_to_dense})},
          {"--triangle", given_.triangle.has_value(),
           has_structure || given_.structure || d_.kind == Kind::syrk},
          {"--transpose", given_.transpose, transposes},
          {"--adjoint", given_.adjoint, transposes},
          {"--row-major", given_.row_major,
           has_matrix() && (!is_sparse() || has_dense_b() || d_.kind == Kind::sparse_to_dense)},
          {"--real", given_.real, is_fft},
          {"--backward", given_.backward, is_fft && !(given_.real && given_.matrix)},
          {"--in-place", given_.in_place, is_fft}}) {
      if (is_given && !applies) detail::refuse(d_, "{} does not apply here", name);
    }
    if (given_.matrix && (given_.size || given_.nonzeros)) {
      detail::refuse(d_, "give a Matrix Market file or dimensions, not both");
    }
    if (!given_.matrix && (!given_.size || (is_sparse() && !given_.nonzeros))) {
      detail::refuse(d_, "give a Matrix Market file, or dimensions such as --size 1000{}",
                     is_sparse() ? " --nonzeros 5000" : "");
    }
  }

  [[nodiscard]] std::int64_t count(std::string_view option, std::string_view text, std::int64_t least,
                                   std::int64_t most = detail::most_elements) const {
    const std::optional<std::int64_t> value = detail::to_whole(detail::trimmed(text));
    if (!value || *value < least || *value > most) {
      detail::refuse(d_, "{} takes whole numbers from {} to {}, not {}", option, least, most,
                     detail::in_quotes(text));
    }
    return *value;
  }

  void read_sizes() {
    if (matrix_) {
      sizes_ = {matrix_->rows, matrix_->columns};
      return;
    }
    const std::string text = detail::lowered(given_.size.value_or(""));
    for (const auto word : std::views::split(text, 'x')) {
      sizes_.push_back(count("--size", {word.begin(), word.end()}, d_.kind == Kind::fft ? 1 : 0));
    }
    const std::size_t most = is_one_of({Kind::gemm, Kind::fft}) ? 3 : (has_matrix() ? 2 : 1);
    if (sizes_.empty() || sizes_.size() > most) {
      detail::refuse(d_, "--size has {} numbers, and may have 1 to {}", sizes_.size(), most);
    }
  }

  void choose_scalar() {
    const std::string type = detail::lowered(given_.type.value_or("double"));
    if (type == "float") {
      d_.scalar = math::Scalar::float32;
    } else if (type != "double") {
      d_.scalar = static_cast<math::Scalar>(place_among(scalar_names, type, "--type"));
    }
    if ((matrix_ && matrix_->is_complex) || (d_.kind == Kind::fft && !given_.real)) {
      d_.scalar = detail::complex_of(d_.scalar);
    }
    if (given_.real && detail::is_complex(d_.scalar))
      detail::refuse(d_, "--real needs a real type and real data");
  }

  void describe_transform() {
    if (matrix_ && is_vector(*matrix_)) sizes_ = {sizes_[0] * sizes_[1]};
    if (sizes_.back() == 0) detail::refuse(d_, "the matrix is empty");
    std::ranges::copy(sizes_, d_.fft.lengths.begin());
    d_.fft.batch = count("--batch", given_.batch.value_or("1"), 1);
    d_.fft.direction = given_.backward ? math::Direction::backward : math::Direction::forward;
    d_.fft.in_place = given_.in_place;
  }

  [[nodiscard]] math::Matrix dense(std::int64_t rows, std::int64_t columns) const {
    return math::dense(rows, columns,
                       given_.row_major ? math::Layout::row_major : math::Layout::column_major);
  }

  [[nodiscard]] math::Matrix csr(std::int64_t rows, std::int64_t columns, std::int64_t nonzeros) const {
    math::Matrix m = math::csr(rows, columns, nonzeros);
    const char* enough = std::max({rows, columns, nonzeros}) > INT32_MAX ? "64" : "32";
    m.index = static_cast<math::Index>(place_among({"32", "64"}, given_.index.value_or(enough), "--index"));
    return m;
  }

  [[nodiscard]] math::Matrix stored_a() const {
    if (sizes_.size() == 3) {
      return given_.transpose || given_.adjoint ? dense(sizes_[2], sizes_[0]) : dense(sizes_[0], sizes_[2]);
    }
    if (!is_sparse()) return dense(sizes_[0], sizes_.back());
    return csr(sizes_[0], sizes_.back(),
               matrix_ ? std::ssize(matrix_->values) : count("--nonzeros", given_.nonzeros.value_or(""), 0));
  }

  [[nodiscard]] math::Structure structure_of_a() const {
    if (given_.structure) {
      return static_cast<math::Structure>(
          place_among({"general", "symmetric", "hermitian", "triangular", "unit_triangular"},
                      *given_.structure, "--structure"));
    }
    if (is_triangular()) return math::Structure::triangular;
    return is_mirrored() ? math::Structure::hermitian : math::Structure::general;
  }

  void describe_matrices() {
    const auto triangle = static_cast<math::Triangle>(
        place_among({"lower", "upper"}, given_.triangle.value_or("lower"), "--triangle"));
    const math::Matrix stored = stored_a();
    d_.a = stored.with(structure_of_a(), triangle);
    if (given_.transpose) d_.a = d_.a.transposed();
    if (given_.adjoint) d_.a = d_.a.adjoint();
    const std::int64_t height = detail::height_of(d_.a);
    const std::int64_t width = detail::width_of(d_.a);

    if (has_dense_b()) {
      std::int64_t columns = d_.kind == Kind::gemm ? width : 1;
      if (sizes_.size() == 3) {
        if (given_.right_hand_sides) detail::refuse(d_, "--size MxNxK already gives what --rhs does");
        columns = sizes_[1];
      }
      if (given_.right_hand_sides) columns = count("--rhs", *given_.right_hand_sides, 1);
      d_.b = dense(width, columns);
      if (is_one_of({Kind::gemm, Kind::symm, Kind::hemm, Kind::spmm, Kind::sptrsm}))
        d_.c = dense(height, columns);
    } else if (is_one_of({Kind::copy, Kind::sparse_to_dense})) {
      d_.c = dense(height, width);
    } else if (d_.kind == Kind::dense_to_sparse) {
      d_.c = csr(height, width, detail::capped_product(height, width));
    } else if (detail::has_stages(d_.kind)) {
      d_.b = stored;
    } else if (d_.kind == Kind::syrk) {
      d_.c = dense(height, height)
                 .with(given_.adjoint ? math::Structure::hermitian : math::Structure::symmetric, triangle);
    } else if (is_batch()) {
      const std::int64_t items = count("--batch", given_.batch.value_or("1"), 1, largest_batch_of_matrices);
      d_.batch.assign(static_cast<std::size_t>(items), {d_.a});
    }
  }

  const WorkspaceArguments& given_;
  math::Description d_;
  std::optional<detail::SparseMatrix> matrix_;
  std::vector<std::int64_t> sizes_;
};

}  // namespace

std::string_view name_of(math::Scalar scalar) { return scalar_names.at(static_cast<std::size_t>(scalar)); }

std::vector<std::string_view> operation_names() {
  std::vector<std::string_view> names;
  for (unsigned kind = 0; kind <= static_cast<unsigned>(detail::last_kind); ++kind) {
    names.push_back(math::name_of(static_cast<Kind>(kind)));
  }
  return names;
}

detail::MathProblem problem_of(const WorkspaceArguments& arguments) { return ProblemMaker{arguments}.make(); }

}  // namespace plimsoll::cli
