#pragma once

#include <cusolverDn.h>
#include <cusparse.h>

#include <deque>
#include <functional>
#include <plimsoll/cublas.hpp>
#include <plimsoll/cufft.hpp>
#include <plimsoll/math.hpp>

#include "cuda_streams.hpp"
#include "generated_matrices.hpp"

// Each operation on CUDA in double precision, beside the direct call of the vendor on the same arrays.

namespace bench {

namespace pl = plimsoll;
namespace math = pl::math;

template <class Status>
void check_vendor(Status status) {
  if (status != 0) throw std::runtime_error{"a vendor's call gave status " + std::to_string(status)};
}

struct MathCase {
  std::string name;
  math::Description description;
  math::Arguments arguments;
  /// Empty where the vendor has no such call.
  std::function<void()> direct{};
};

struct DeviceCsr {
  int rows = 0;
  int nonzeros = 0;
  int* row_offsets = nullptr;
  int* columns = nullptr;
  double* values = nullptr;

  [[nodiscard]] math::Matrix shape() const { return math::csr(rows, rows, nonzeros); }
  [[nodiscard]] math::MatrixOperand arrays() const { return {row_offsets, columns, values}; }
};

/// The vendors' handles, well configured, and the memory of the cases.
class CudaWorkbench {
 public:
  explicit CudaWorkbench(const pl::Stream& on) : stream{on}, native{pl::cuda::native(on)} {
    blas = make(cublasCreate, cublasDestroy);
    arrays_.push_back(pl::cuda::attach_workspace(blas, stream, std::size_t{64} << 20U));
    sparse = make(cusparseCreate, cusparseDestroy);
    check_vendor(cusparseSetStream(sparse, native));
    solver = make(cusolverDnCreate, cusolverDnDestroy);
    check_vendor(cusolverDnSetStream(solver, native));
    parameters = make(cusolverDnCreateParams, cusolverDnDestroyParams);
  }
  CudaWorkbench(const CudaWorkbench&) = delete;
  CudaWorkbench& operator=(const CudaWorkbench&) = delete;
  ~CudaWorkbench() { cudaStreamSynchronize(native); }

  template <class Handle, class Create, class Destroy, class... Args>
  Handle make_as(Create create, Destroy destroy, Args... args) {
    Handle handle{};
    check_vendor(create(&handle, args...));
    owned_.emplace_back(nullptr, [=](void* /*nothing*/) { destroy(handle); });
    return handle;
  }
  template <class Status, class Handle, class Destroy>
  Handle make(Status (*create)(Handle*), Destroy destroy) {
    return make_as<Handle>(create, destroy);
  }

  template <class T = std::byte>
  T* room(std::size_t count) {
    return reinterpret_cast<T*>(arrays_.emplace_back(stream.device(), count * sizeof(T), stream).data());
  }
  template <class T>
  T* upload(const std::vector<T>& values) {
    T* copy = room<T>(values.size());
    stream.copy(copy, values.data(), values.size() * sizeof(T));
    stream.synchronize();
    return copy;
  }
  DeviceCsr upload(const GeneratedMatrix& m) {
    return {m.rows(), m.nonzeros(), upload(m.row_offsets), upload(m.columns), upload(m.values)};
  }

  /// Tiny and random, so that operations in place can be repeated.
  double* noise(std::size_t count) {
    std::vector<double> sample(std::min<std::size_t>(count, 1'000'003));
    std::uniform_real_distribution tiny{-1e-7, 1e-7};
    for (double& value : sample) value = tiny(random_);
    auto* values = room<double>(count);
    stream.copy(values, sample.data(), sample.size() * sizeof(double));
    for (std::size_t done = sample.size(); done < count; done *= 2) {
      stream.copy(values + done, values, std::min(done, count - done) * sizeof(double));
    }
    stream.synchronize();
    return values;
  }
  double* near_identity(std::size_t size) {
    double* values = noise(size * size);
    stream.copy(values, {(size + 1) * sizeof(double)}, upload(std::vector(size, 1.0)), {},
                {sizeof(double), size});
    return values;
  }

  cusparseSpMatDescr_t describe(const DeviceCsr& m) {
    return make_as<cusparseSpMatDescr_t>(cusparseCreateCsr, cusparseDestroySpMat, m.rows, m.rows, m.nonzeros,
                                         m.row_offsets, m.columns, m.values, CUSPARSE_INDEX_32I,
                                         CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_64F);
  }

  pl::Stream stream;
  cudaStream_t native;
  cublasHandle_t blas = nullptr;
  cusparseHandle_t sparse = nullptr;
  cusolverDnHandle_t solver = nullptr;
  cusolverDnParams_t parameters = nullptr;

 private:
  std::deque<pl::Array<std::byte>> arrays_;
  std::vector<std::shared_ptr<void>> owned_;
  std::mt19937 random_{1};
};

inline constexpr double one = 1;
inline constexpr double zero = 0;
inline constexpr auto lower = math::Triangle::lower;
inline constexpr auto plain = CUSPARSE_OPERATION_NON_TRANSPOSE;

/// `n` is the size of a matrix that meets vectors, and `m` of one that meets matrices.
inline std::vector<MathCase> dense_cases(CudaWorkbench& on, int n, int m) {
  constexpr auto as_is = CUBLAS_OP_N;
  constexpr auto low = CUBLAS_FILL_MODE_LOWER;
  constexpr auto diagonal = CUBLAS_DIAG_NON_UNIT;
  const auto size = static_cast<std::size_t>(n);
  const int length = n * n;
  double* a = on.near_identity(size);
  double* small = on.near_identity(static_cast<std::size_t>(m));
  double* x = on.noise(size * size);
  double* y = on.noise(size * size);
  auto* result = on.room<double>(1);
  auto* status = on.room<int>(1);
  auto* pivots = on.room<std::int64_t>(size);
  const math::Matrix big = math::dense(n, n);
  const math::Matrix full = math::dense(m, m);
  const math::Matrix tall = math::dense(length / 8, 8);
  cublasHandle_t blas = on.blas;

  std::array<std::size_t, 4> bytes{};
  check_vendor(cusolverDnXgetrf_bufferSize(on.solver, on.parameters, m, m, CUDA_R_64F, small, m, CUDA_R_64F,
                                           bytes.data(), &bytes[1]));
  check_vendor(cusolverDnXpotrf_bufferSize(on.solver, on.parameters, low, m, CUDA_R_64F, small, m, CUDA_R_64F,
                                           &bytes[2], &bytes[3]));
  void* work = on.room(std::max(bytes[0], bytes[2]));
  const auto on_device = [blas](auto call) {
    return [=] {
      cublasSetPointerMode(blas, CUBLAS_POINTER_MODE_DEVICE);
      check_vendor(call());
      cublasSetPointerMode(blas, CUBLAS_POINTER_MODE_HOST);
    };
  };
  const auto checked = [](auto call) { return [=] { check_vendor(call()); }; };
  std::vector<math::BatchItem> items;
  for (int left = length, side = 5; (left -= side * side) > 0; side = 5 + ((side * 37) % 200)) {
    items.push_back({math::dense(side, side)});
  }
  std::vector<math::BatchItem> mirrored = items;
  for (math::BatchItem& item : mirrored) item.a = item.a.symmetric(lower);

  return {
      {"gemm", math::gemm<double>(full, full, full), {.a = small, .b = x, .c = y}, checked([=] {
         return cublasDgemm(blas, as_is, as_is, m, m, m, &one, small, m, x, m, &zero, y, m);
       })},
      {"gemm, deep",
       math::gemm<double>(tall.transposed(), tall, math::dense(8, 8)),
       {.a = a, .b = x, .c = y},
       checked([=] {
         return cublasDgemm(blas, CUBLAS_OP_T, as_is, 8, 8, length / 8, &one, a, length / 8, x, length / 8,
                            &zero, y, 8);
       })},
      {"gemv", math::gemv<double>(big), {.a = a, .x = x, .y = y}, checked([=] {
         return cublasDgemv(blas, as_is, n, n, &one, a, n, x, 1, &zero, y, 1);
       })},
      {"gemv, deep", math::gemv<double>(tall.transposed()), {.a = a, .x = x, .y = y}, checked([=] {
         return cublasDgemv(blas, CUBLAS_OP_T, length / 8, 8, &one, a, length / 8, x, 1, &zero, y, 1);
       })},
      {"symv", math::symv<double>(big.symmetric(lower)), {.a = a, .x = x, .y = y}, checked([=] {
         return cublasDsymv(blas, low, n, &one, a, n, x, 1, &zero, y, 1);
       })},
      {"trmv", math::trmv<double>(big.triangular(lower)), {.a = a, .x = x}, checked([=] {
         return cublasDtrmv(blas, low, as_is, diagonal, n, a, n, x, 1);
       })},
      {"trsv", math::trsv<double>(big.triangular(lower)), {.a = a, .x = x}, checked([=] {
         return cublasDtrsv(blas, low, as_is, diagonal, n, a, n, x, 1);
       })},
      {"trsm", math::trsm<double>(full.triangular(lower), full), {.a = small, .b = x}, checked([=] {
         return cublasDtrsm(blas, CUBLAS_SIDE_LEFT, low, as_is, diagonal, m, m, &one, small, m, x, m);
       })},
      {"syrk", math::syrk<double>(full, full.symmetric(lower)), {.a = x, .c = y}, checked([=] {
         return cublasDsyrk(blas, low, as_is, m, m, &one, x, m, &zero, y, m);
       })},
      {"axpy", math::axpy<double>(length), {.x = x, .y = y}, checked([=] {
         return cublasDaxpy(blas, length, &one, x, 1, y, 1);
       })},
      {"dot", math::dot<double>(length), {.x = x, .y = y, .result = result}, on_device([=] {
         return cublasDdot(blas, length, x, 1, y, 1, result);
       })},
      {"nrm2", math::nrm2<double>(length), {.x = x, .result = result}, on_device([=] {
         return cublasDnrm2(blas, length, x, 1, result);
       })},
      {"gemv_batch", math::gemv_batch<double>(items), {.a = a, .x = x, .y = y}},
      {"symv_batch", math::symv_batch<double>(mirrored), {.a = a, .x = x, .y = y}},
      {"lu", math::lu<double>(full), {.a = small, .pivots = pivots, .result = status}, checked([=, &on] {
         return cusolverDnXgetrf(on.solver, on.parameters, m, m, CUDA_R_64F, small, m, pivots, CUDA_R_64F,
                                 work, bytes[0], nullptr, 0, status);
       })},
      {"lu_solve",
       math::lu_solve<double>(full, full),
       {.a = small, .b = x, .pivots = pivots},
       checked([=, &on] {
         return cusolverDnXgetrs(on.solver, on.parameters, as_is, m, m, CUDA_R_64F, small, m, pivots,
                                 CUDA_R_64F, x, m, status);
       })},
      {"cholesky",
       math::cholesky<double>(full.symmetric(lower)),
       {.a = small, .result = status},
       checked([=, &on] {
         return cusolverDnXpotrf(on.solver, on.parameters, low, m, CUDA_R_64F, small, m, CUDA_R_64F, work,
                                 bytes[2], nullptr, 0, status);
       })},
      {"cholesky_solve",
       math::cholesky_solve<double>(full.symmetric(lower), full),
       {.a = small, .b = x},
       checked([=, &on] {
         return cusolverDnXpotrs(on.solver, on.parameters, low, m, m, CUDA_R_64F, small, m, CUDA_R_64F, x, m,
                                 status);
       })},
  };
}

inline std::vector<MathCase> sparse_cases(CudaWorkbench& on, int about_rows) {
  constexpr int sides = 8;
  const GeneratedMatrix generated = poisson_matrix(3, about_rows);
  const DeviceCsr a = on.upload(generated);
  const DeviceCsr l = on.upload(lower_triangle(generated));
  const DeviceCsr other = on.upload(generated);
  const int n = a.rows;
  double* x = on.noise(static_cast<std::size_t>(n) * sides);
  double* y = on.noise(static_cast<std::size_t>(n) * sides);
  const math::Matrix block = math::dense(n, sides, math::Layout::row_major);
  cusparseHandle_t handle = on.sparse;
  const auto vector = [&](double* values) {
    return on.make_as<cusparseDnVecDescr_t>(cusparseCreateDnVec, cusparseDestroyDnVec, n, values, CUDA_R_64F);
  };
  const auto matrix = [&](double* values) {
    return on.make_as<cusparseDnMatDescr_t>(cusparseCreateDnMat, cusparseDestroyDnMat, n, sides, sides,
                                            values, CUDA_R_64F, CUSPARSE_ORDER_ROW);
  };
  auto* of_x = vector(x);
  auto* of_y = vector(y);
  auto* of_b = matrix(x);
  auto* of_c = matrix(y);

  // Each calls a function of cuSPARSE with the arguments that all of its family begin with.
  const auto mv = [=, of_a = on.describe(a)](auto function, auto last) {
    check_vendor(
        function(handle, plain, &one, of_a, of_x, &zero, of_y, CUDA_R_64F, CUSPARSE_SPMV_ALG_DEFAULT, last));
  };
  const auto mm = [=, of_a = on.describe(a)](auto function, auto last) {
    check_vendor(function(handle, plain, plain, &one, of_a, of_b, &zero, of_c, CUDA_R_64F,
                          CUSPARSE_SPMM_ALG_DEFAULT, last));
  };
  const auto sv = [=, of_l = on.describe(l),
                   solve = on.make(cusparseSpSV_createDescr, cusparseSpSV_destroyDescr)](auto function,
                                                                                         auto... last) {
    check_vendor(function(handle, plain, &one, of_l, of_x, of_y, CUDA_R_64F, CUSPARSE_SPSV_ALG_DEFAULT, solve,
                          last...));
  };
  const auto sm = [=, of_l = on.describe(l),
                   solve = on.make(cusparseSpSM_createDescr, cusparseSpSM_destroyDescr)](auto function,
                                                                                         auto... last) {
    check_vendor(function(handle, plain, plain, &one, of_l, of_b, of_c, CUDA_R_64F, CUSPARSE_SPSM_ALG_DEFAULT,
                          solve, last...));
  };
  const auto transpose = [=](auto function, auto last) {
    check_vendor(function(handle, n, n, a.nonzeros, a.values, a.row_offsets, a.columns, other.values,
                          other.row_offsets, other.columns, CUDA_R_64F, CUSPARSE_ACTION_NUMERIC,
                          CUSPARSE_INDEX_BASE_ZERO, CUSPARSE_CSR2CSC_ALG1, last));
  };
  cusparseMatDescr_t general = on.make(cusparseCreateMatDescr, cusparseDestroyMatDescr);
  const auto add = [=](auto function, auto last) {
    check_vendor(function(handle, n, n, &one, general, a.nonzeros, a.values, a.row_offsets, a.columns, &one,
                          general, l.nonzeros, l.values, l.row_offsets, l.columns, general, other.values,
                          other.row_offsets, other.columns, last));
  };
  const auto buffer = [&](auto family, auto query) {
    std::size_t bytes = 0;
    family(query, &bytes);
    return on.room(bytes + 1);
  };
  void* for_mv = buffer(mv, cusparseSpMV_bufferSize);
  void* for_mm = buffer(mm, cusparseSpMM_bufferSize);
  void* for_transpose = buffer(transpose, cusparseCsr2cscEx2_bufferSize);
  void* for_add = buffer(add, cusparseDcsrgeam2_bufferSizeExt);
  int nonzeros = 0;
  check_vendor(cusparseXcsrgeam2Nnz(handle, n, n, general, a.nonzeros, a.row_offsets, a.columns, general,
                                    l.nonzeros, l.row_offsets, l.columns, general, other.row_offsets,
                                    &nonzeros, for_add));
  mv(cusparseSpMV_preprocess, for_mv);
  sv(cusparseSpSV_analysis, buffer(sv, cusparseSpSV_bufferSize));
  sm(cusparseSpSM_analysis, buffer(sm, cusparseSpSM_bufferSize));

  const DeviceCsr square{n, 0, on.room<int>(static_cast<std::size_t>(n) + 1),
                         on.room<int>(static_cast<std::size_t>(n) * 25),
                         on.room<double>(static_cast<std::size_t>(n) * 25)};
  return {
      {"spmv",
       math::spmv<double>(a.shape()),
       {.a = a.arrays(), .x = x, .y = y},
       [=] { mv(cusparseSpMV, for_mv); }},
      {"spmv, transposed", math::spmv<double>(a.shape().transposed()), {.a = a.arrays(), .x = x, .y = y}},
      {"spmv, symmetric", math::spmv<double>(l.shape().symmetric(lower)), {.a = l.arrays(), .x = x, .y = y}},
      {"spmm",
       math::spmm<double>(a.shape(), block, block),
       {.a = a.arrays(), .b = x, .c = y},
       [=] { mm(cusparseSpMM, for_mm); }},
      {"sptrsv",
       math::sptrsv<double>(l.shape().triangular(lower)),
       {.a = l.arrays(), .x = x, .y = y},
       [=] { sv(cusparseSpSV_solve); }},
      {"sptrsm",
       math::sptrsm<double>(l.shape().triangular(lower), block, block),
       {.a = l.arrays(), .b = x, .c = y},
       [=] { sm(cusparseSpSM_solve); }},
      {"sptranspose",
       math::sptranspose<double>(a.shape()),
       {.a = a.arrays(), .c = other.arrays()},
       [=] { transpose(cusparseCsr2cscEx2, for_transpose); }},
      {"spadd",
       math::spadd<double>(a.shape(), l.shape()),
       {.a = a.arrays(), .b = l.arrays(), .c = other.arrays()},
       [=] { add(cusparseDcsrgeam2, for_add); }},
      {"spgemm",
       math::spgemm<double>(a.shape(), a.shape()),
       {.a = a.arrays(), .b = a.arrays(), .c = square.arrays()}},
  };
}

inline MathCase fft_case(CudaWorkbench& on, const std::string& name, std::vector<int> lengths, int batch) {
  math::Fft fft{.batch = batch};
  std::ranges::copy(lengths, fft.lengths.begin());
  std::size_t count = 2 * static_cast<std::size_t>(batch);
  for (const int length : lengths) count *= static_cast<std::size_t>(length);
  auto* x = reinterpret_cast<cufftDoubleComplex*>(on.noise(count));
  auto* y = reinterpret_cast<cufftDoubleComplex*>(on.noise(count));
  const auto plan = on.make_as<cufftHandle>(cufftPlanMany, cufftDestroy, static_cast<int>(lengths.size()),
                                            lengths.data(), nullptr, 1, 0, nullptr, 1, 0, CUFFT_Z2Z, batch);
  check_vendor(cufftSetStream(plan, on.native));
  return {name, math::fft<std::complex<double>>(fft), {.x = x, .y = y}, [=] {
            check_vendor(cufftExecZ2Z(plan, x, y, CUFFT_FORWARD));
          }};
}

inline std::vector<MathCase> all_cases(CudaWorkbench& on, bool are_large) {
  std::vector<MathCase> cases = dense_cases(on, are_large ? 12'000 : 8, are_large ? 4000 : 8);
  std::ranges::move(sparse_cases(on, are_large ? 4'000'000 : 27), std::back_inserter(cases));
  cases.push_back(fft_case(on, "fft, 3-D", std::vector(3, are_large ? 320 : 4), 1));
  cases.push_back(fft_case(on, "fft, prime", {are_large ? 1'000'003 : 7}, are_large ? 8 : 1));
  return cases;
}

}  // namespace bench
