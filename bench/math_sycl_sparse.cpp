// Plimsoll's sparse kernels against oneMKL's, each with its analysis done beforehand.

#include <cmath>
#include <cstdio>
#include <oneapi/mkl/spblas.hpp>

#include "math_sycl.hpp"

namespace bench {
namespace {

namespace sparse = oneapi::mkl::sparse;
constexpr auto plain = oneapi::mkl::transpose::nontrans;
constexpr auto turned = oneapi::mkl::transpose::trans;
constexpr auto lower = oneapi::mkl::uplo::lower;
constexpr auto nonunit = oneapi::mkl::diag::nonunit;

class Handle {
 public:
  Handle(const pl::Stream& stream, Sparse& matrix) : Handle{stream} {
    set(matrix.shape, matrix.offsets.data(), matrix.columns.data(), matrix.values.data());
    sparse::set_matrix_property(handle_, sparse::property::sorted);
  }
  explicit Handle(const pl::Stream& stream) : queue_{pl::queue_of(stream)} {
    sparse::init_matrix_handle(&handle_);
  }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() {
    queue_.wait();
    sparse::release_matrix_handle(queue_, &handle_).wait();
  }

  void set(const math::Matrix& shape, std::int32_t* offsets, std::int32_t* columns, double* values) {
    sparse::set_csr_data(queue_, handle_, shape.rows, shape.columns, shape.nonzeros,
                         oneapi::mkl::index_base::zero, offsets, columns, values)
        .wait();
  }
  operator sparse::matrix_handle_t() const { return handle_; }

 private:
  sycl::queue queue_;
  sparse::matrix_handle_t handle_ = nullptr;
};

/// The comparisons on one matrix.
class Contest {
 public:
  Contest(const pl::Stream& stream, const GeneratedMatrix& matrix)
      : stream_{stream},
        name_{matrix.name},
        rows_{matrix.rows()},
        a_{stream, matrix},
        l_{stream, lower_triangle(matrix)},
        x_{upload(stream, ramp(rows_ * many))},
        y_{stream.device(), x_.size(), stream} {}

  void vectors() {
    const math::Matrix triangle = l_.shape.triangular(math::Triangle::lower);
    for (const auto how : {plain, turned}) {
      const auto seen = [&](const math::Matrix& m) { return how == plain ? m : m.transposed(); };
      const std::string suffix = how == plain ? "" : ", transposed";
      const Handle a{stream_, a_};
      sparse::optimize_gemv(queue_, how, a);
      with_vector("spmv" + suffix, math::spmv<double>(seen(a_.shape)), a_,
                  [&] { sparse::gemv(queue_, how, 1.0, a, x_.data(), 0.0, y_.data()); });
      const Handle l{stream_, l_};
      sparse::optimize_trsv(queue_, lower, how, nonunit, l);
      with_vector("sptrsv" + suffix, math::sptrsv<double>(seen(triangle)), l_,
                  [&] { sparse::trsv(queue_, lower, how, nonunit, 1.0, l, x_.data(), y_.data()); });
    }
    const Handle l{stream_, l_};
    with_vector("spmv, symmetric", math::spmv<double>(l_.shape.symmetric(math::Triangle::lower)), l_,
                [&] { sparse::symv(queue_, lower, 1.0, l, x_.data(), 0.0, y_.data()); });
    sparse::optimize_trmv(queue_, lower, plain, nonunit, l);
    with_vector("spmv, triangular", math::spmv<double>(triangle), l_,
                [&] { sparse::trmv(queue_, lower, plain, nonunit, 1.0, l, x_.data(), 0.0, y_.data()); });
  }

  void matrices(math::Layout layout) {
    const bool by_rows = layout == math::Layout::row_major;
    const auto theirs = by_rows ? oneapi::mkl::layout::row_major : oneapi::mkl::layout::col_major;
    const std::int64_t leading = by_rows ? many : rows_;
    const std::string suffix = by_rows ? ", 16 columns by rows" : ", 16 columns";
    const math::Matrix dense = math::dense(rows_, many, layout);

    const Handle a{stream_, a_};
    sparse::optimize_gemm(queue_, theirs, plain, plain, a, many);
    math::Operation product{
        stream_.device(), math::spmm<double>(a_.shape, dense, dense), {.assumes_unchanged = true}};
    report(
        "spmm" + suffix, y_.data(), rows_ * many,
        [&] { product.run(stream_, {.a = a_.operand(), .b = x_, .c = y_}); },
        [&] {
          sparse::gemm(queue_, theirs, plain, plain, 1.0, a, x_.data(), many, leading, 0.0, y_.data(),
                       leading);
        });

    const Handle l{stream_, l_};
    sparse::optimize_trsm(queue_, theirs, lower, plain, nonunit, l, many);
    math::Operation solve{stream_.device(),
                          math::sptrsm<double>(l_.shape.triangular(math::Triangle::lower), dense, dense),
                          {.assumes_unchanged = true}};
    report(
        "sptrsm" + suffix, y_.data(), rows_ * many,
        [&] { solve.run(stream_, {.a = l_.operand(), .b = x_, .c = y_}); },
        [&] {
          sparse::trsm(queue_, theirs, plain, plain, lower, nonunit, 1.0, l, x_.data(), many, leading,
                       y_.data(), leading);
        });
  }

  /// Each side counts, and leaves sorted rows. The arrays of the result are there beforehand.
  void sparse_results() {
    const Handle a{stream_, a_};
    const Handle l{stream_, l_};
    with_result("spgemm", math::spgemm<double>(a_.shape, l_.shape), [&](Handle& c, const auto& attach) {
      using enum sparse::matmat_request;
      sparse::matmat_descr_t how = nullptr;
      sparse::init_matmat_descr(&how);
      const auto general = sparse::matrix_view_descr::general;
      sparse::set_matmat_data(how, general, plain, general, plain, general);
      for (const auto stage : {work_estimation, compute})
        sparse::matmat(queue_, a, l, c, stage, how, nullptr, nullptr, {}).wait();
      attach();
      sparse::matmat(queue_, a, l, c, finalize, how, nullptr, nullptr, {}).wait();
      sparse::sort_matrix(queue_, c).wait();
      sparse::release_matmat_descr(&how);
    });
    with_result("spadd", math::spadd<double>(a_.shape, l_.shape), [&](Handle& c, const auto& attach) {
      const auto algorithm = sparse::omatadd_alg::default_alg;
      sparse::omatadd_descr_t how = nullptr;
      sparse::init_omatadd_descr(queue_, &how);
      std::int64_t count = 0;
      sparse::omatadd_buffer_size(queue_, plain, plain, a, l, c, algorithm, how, count);
      pl::Array<std::byte> scratch{stream_.device(), static_cast<std::size_t>(count), stream_};
      sparse::omatadd_analyze(queue_, plain, plain, a, l, c, algorithm, how, scratch.data()).wait();
      sparse::omatadd_get_nnz(queue_, plain, plain, a, l, c, algorithm, how, count);
      attach();
      sparse::omatadd(queue_, plain, plain, 1.0, a, 1.0, l, c, algorithm, how).wait();
      sparse::sort_matrix(queue_, c).wait();
      sparse::release_omatadd_descr(queue_, how).wait();
    });
    with_result("sptranspose", math::sptranspose<double>(a_.shape), [&](Handle& c, const auto& attach) {
      attach();
      sparse::omatcopy(queue_, turned, a, c).wait();
    });
  }

 private:
  static constexpr std::int64_t many = 16;
  using Work = std::function<void()>;

  static std::vector<double> ramp(std::int64_t count) {
    std::vector<double> values(static_cast<std::size_t>(count));
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = 1 + (static_cast<double>(i % 101) / 101);
    return values;
  }

  void report(const std::string& what, double* output, std::int64_t count, const Work& ours,
              const Work& theirs) {
    const auto result_of = [&](const Work& work) {
      std::vector<double> values(static_cast<std::size_t>(count));
      queue_.memset(output, 0, values.size() * sizeof(double)).wait();
      work();
      queue_.copy(output, values.data(), values.size()).wait();
      return values;
    };
    const auto is_close = [](double first, double second) {
      return std::abs(first - second) <= 1e-9 * (1 + std::abs(first));
    };
    if (!std::ranges::equal(result_of(ours), result_of(theirs), is_close)) {
      throw std::runtime_error{what + " differs from oneMKL's on " + name_};
    }
    const Times times = race(stream_, ours, theirs);
    std::printf("| %s | %s | %.2f | %.2f | %.2fx |\n", name_.c_str(), what.c_str(), times.ours * 1e3,
                times.theirs * 1e3, times.theirs / times.ours);
  }

  void with_vector(const std::string& what, const math::Description& description, Sparse& a,
                   const Work& theirs) {
    math::Operation operation{stream_.device(), description, {.assumes_unchanged = true}};
    report(
        what, y_.data(), rows_, [&] { operation.run(stream_, {.a = a.operand(), .x = x_, .y = y_}); },
        theirs);
  }

  void with_result(const char* what, const math::Description& description,
                   const std::function<void(Handle&, const Work&)>& theirs) {
    const bool has_stages = description.kind != math::Kind::sptranspose;
    math::Operation operation{stream_.device(), description, {.assumes_unchanged = true}};
    pl::Array<std::int32_t> offsets{stream_.device(), a_.offsets.size(), stream_};
    math::Arguments arguments{
        .a = a_.operand(), .b = has_stages ? l_.operand() : math::MatrixOperand{}, .c = {offsets, {}, {}}};
    const auto count = [&] { return has_stages ? operation.count(stream_, arguments) : a_.shape.nonzeros; };
    const std::int64_t nonzeros = count();
    pl::Array<std::int32_t> columns{stream_.device(), static_cast<std::size_t>(nonzeros), stream_};
    pl::Array<double> values{stream_.device(), columns.size(), stream_};
    arguments.c = {offsets, columns, values};
    report(
        what, values.data(), nonzeros,
        [&] {
          count();
          operation.run(stream_, arguments);
        },
        [&] {
          Handle c{stream_};
          c.set(math::csr(rows_, rows_, 0), offsets.data(), nullptr, nullptr);
          theirs(c, [&] {
            c.set(math::csr(rows_, rows_, nonzeros), offsets.data(), columns.data(), values.data());
          });
        });
  }

  pl::Stream stream_;
  sycl::queue queue_ = pl::queue_of(stream_);
  std::string name_;
  std::int64_t rows_;
  Sparse a_;
  /// Its lower triangle.
  Sparse l_;
  pl::Array<double> x_;
  pl::Array<double> y_;
};

}  // namespace

void compare_sparse(const pl::Stream& stream, int rows) {
  std::printf(
      "\n### Sparse kernels in double precision, in milliseconds\n\n"
      "| Matrix | Operation | Plimsoll | oneMKL | Speed (target 0.9x) |\n|---|---|--:|--:|--:|\n");
  const auto compare = [&](const GeneratedMatrix& matrix) {
    Contest contest{stream, matrix};
    contest.vectors();
    contest.matrices(math::Layout::row_major);
    contest.matrices(math::Layout::column_major);
    contest.sparse_results();
  };
  compare(poisson_matrix(2, rows));
  compare(stencil_matrix(rows / 4));
  compare(random_matrix(rows / 3, 10, 1));
  compare(power_law_matrix(rows / 3, 2));
}

}  // namespace bench
