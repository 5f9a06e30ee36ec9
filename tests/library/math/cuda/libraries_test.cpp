// What math does on CUDA alone. It needs a GPU.

#include <cuda_runtime_api.h>

#include <plimsoll/cublas.hpp>
#include <plimsoll/cufft.hpp>

#include "library/math/math_rig.hpp"

namespace plimsoll::test {
namespace {

class CudaMath : public MathRig {
 protected:
  template <class T>
  Array<T> filled(std::size_t count, T value) {
    Array<T> array{device_, count, stream_};
    stream_.fill(array.data(), value, count);
    return array;
  }
  template <class T>
  T first_of(const Array<T>& array) {
    T value{};
    stream_.copy(&value, array.data(), sizeof value);
    stream_.synchronize();
    return value;
  }
};

std::size_t free_bytes_of_card() {
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  EXPECT_EQ(cudaMemGetInfo(&free_bytes, &total_bytes), cudaSuccess);
  return free_bytes;
}

// This one comes first: later, other tests would have done the warming up.
TEST_P(CudaMath, EveryOperationRunsOnAFullCardAfterTheWarmUp) {
  constexpr std::size_t left_bytes = std::size_t{64} << 20U;
  math::warm_up(stream_);
  device_.trim({.wait = true});
  void* ballast = nullptr;
  ASSERT_EQ(cudaMalloc(&ballast, free_bytes_of_card() - left_bytes), cudaSuccess);
  const std::shared_ptr<void> owner{ballast, cudaFree};
  ASSERT_LE(free_bytes_of_card(), left_bytes);

  for (int kind = 0; kind <= static_cast<int>(math::Kind::dense_to_sparse); ++kind) {
    const bool is_small = kind == static_cast<int>(math::Kind::fft) ||
                          kind == static_cast<int>(math::Kind::gemv_batch) ||
                          kind == static_cast<int>(math::Kind::symv_batch);
    for (const math::Scalar scalar : all_scalars) {
      examine_case([&](Dice& dice) {
        Choices choices = any_choices(dice);
        return sketch_of(static_cast<math::Kind>(kind), scalar,
                         is_small ? Sizes{20, 18, 31} : Sizes{230, 70, 110}, choices, dice);
      });
    }
  }
}

TEST_P(CudaMath, AGraphCapturesRunsWhoseStateIsMade) {
  constexpr std::int64_t size = 512;
  auto a = filled<double>(size * size, 1);
  auto x = filled<double>(size, 1);
  auto y = filled<double>(size, 0);
  math::Operation batch{device_, math::gemv_batch<double>({{math::dense(size, size)}})};
  math::Operation solve{device_, math::trsv<double>(math::dense(1, 1).triangular(math::Triangle::lower))};
  const math::Arguments arguments{.a = a, .x = x, .beta = 1, .y = y};
  cudaStream_t native = cuda::native(stream_);
  cudaGraph_t graph = nullptr;

  ASSERT_EQ(cudaStreamBeginCapture(native, cudaStreamCaptureModeGlobal), cudaSuccess);
  EXPECT_THAT([&] { batch.run(stream_, arguments); },
              throws_error(ErrorCode::invalid_argument, "makes the state"));
  ASSERT_EQ(cudaStreamEndCapture(native, &graph), cudaSuccess);
  cudaGraphDestroy(graph);

  batch.run(stream_, arguments);
  ASSERT_EQ(cudaStreamBeginCapture(native, cudaStreamCaptureModeGlobal), cudaSuccess);
  batch.run(stream_, arguments);
  solve.run(stream_, {.a = a, .x = y});
  ASSERT_EQ(cudaStreamEndCapture(native, &graph), cudaSuccess);
  cudaGraphExec_t runnable = nullptr;
  ASSERT_EQ(cudaGraphInstantiate(&runnable, graph), cudaSuccess);
  for (int launch = 0; launch < 3; ++launch) ASSERT_EQ(cudaGraphLaunch(runnable, native), cudaSuccess);
  EXPECT_EQ(first_of(y), 4 * size);
  cudaGraphExecDestroy(runnable);
  cudaGraphDestroy(graph);
}

TEST_P(CudaMath, AGraphChecksItsMatrixAtEachLaunch) {
  for (const math::Kind kind : {math::Kind::spmv, math::Kind::sptrsv}) {
    for (const bool is_promised : {false, true}) {
      const Sketch sketch = sparse_sketch(kind);
      Job job{stream_, sketch, {.assumes_unchanged = is_promised}};
      const GuardedWorkspace memory{stream_, job.operation.needs()};
      EXPECT_EQ(job.fault(memory.workspace()), "");
      cudaStream_t native = cuda::native(stream_);
      cudaGraph_t graph = nullptr;
      ASSERT_EQ(cudaStreamBeginCapture(native, cudaStreamCaptureModeGlobal), cudaSuccess);
      job.trial.run(job.operation, memory.workspace());
      ASSERT_EQ(cudaStreamEndCapture(native, &graph), cudaSuccess);
      cudaGraphExec_t runnable = nullptr;
      ASSERT_EQ(cudaGraphInstantiate(&runnable, graph), cudaSuccess);
      const auto launch = [&](const Problem& problem) {
        job.trial.load(problem);
        EXPECT_EQ(cudaGraphLaunch(runnable, native), cudaSuccess);
        return job.trial.fault();
      };
      EXPECT_EQ(launch(job.problem), "");
      if (!is_promised) {
        Problem other = job.problem;
        other.images.at(Field::a_columns).set(9, 1e9);
        EXPECT_THAT([&] { launch(other); }, throws_error(ErrorCode::invalid_argument, "columns[9]"));
        EXPECT_EQ(launch(job.problem), "");
      }
      cudaGraphExecDestroy(runnable);
      cudaGraphDestroy(graph);
    }
  }
}

TEST_P(CudaMath, AFactorisationDoesNotWaitForOneOnAnotherStream) {
  const Stream other = device_.make_stream();
  auto held = filled<double>(1, 4);
  auto free = filled<double>(1, 9);
  auto results = filled<std::int32_t>(2, 0);
  math::Operation root{device_, math::cholesky<double>(math::dense(1, 1).symmetric(math::Triangle::lower))};
  root.run(stream_, {.a = held, .result = results.data()});
  stream_.synchronize();

  Gate gate{stream_};
  auto passing = std::async(std::launch::async, [&] {
    root.run(stream_, {.a = held, .result = results.data()});
    root.run(other, {.a = free, .result = results.data() + 1});
    other.synchronize();
  });
  EXPECT_EQ(passing.wait_for(std::chrono::seconds{10}), std::future_status::ready);
  gate.open();
  passing.get();
  EXPECT_EQ(first_of(free), 3);
}

TEST_P(CudaMath, TheCallersBlasHandleWorksInTheHeap) {
  cublasHandle_t handle = nullptr;
  ASSERT_EQ(cublasCreate(&handle), CUBLAS_STATUS_SUCCESS);
  const std::shared_ptr<cublasContext> owner{handle, cublasDestroy};
  auto workspace = cuda::attach_workspace(handle, stream_, 1 << 20);
  stream_.fill(workspace.data(), std::byte{}, workspace.size());
  const auto x = filled<double>(1 << 20, 2);
  double sum = 0;
  ASSERT_EQ(cublasDdot(handle, 1 << 20, x.data(), 1, x.data(), 1, &sum), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(sum, 4 << 20);

  std::vector<std::byte> left(workspace.size());
  stream_.copy(left.data(), workspace.data(), left.size());
  stream_.synchronize();
  EXPECT_NE(std::ranges::count(left, std::byte{}), std::ssize(left));
}

TEST_P(CudaMath, TheCallersFftPlanWorksInTheHeap) {
  constexpr int prime = 100'003;
  cufftHandle plan = 0;
  std::size_t bytes = 0;
  ASSERT_EQ(cufftCreate(&plan), CUFFT_SUCCESS);
  ASSERT_EQ(cufftSetAutoAllocation(plan, 0), CUFFT_SUCCESS);
  ASSERT_EQ(cufftMakePlan1d(plan, prime, CUFFT_Z2Z, 1, &bytes), CUFFT_SUCCESS);
  const auto workspace = cuda::attach_workspace(plan, stream_);
  EXPECT_GT(bytes, 0U);
  EXPECT_EQ(workspace.size(), bytes);
  auto x = filled<std::complex<double>>(prime, 1);
  auto* values = reinterpret_cast<cufftDoubleComplex*>(x.data());
  ASSERT_EQ(cufftExecZ2Z(plan, values, values, CUFFT_FORWARD), CUFFT_SUCCESS);
  EXPECT_NEAR(first_of(x).real(), prime, 1e-6);
  cufftDestroy(plan);
}

TEST_P(CudaMath, HeadroomCoversWhatACallTakesAndGivesBack) {
  constexpr std::size_t bytes = std::size_t{200} << 20U;
  const math::Headroom headroom = math::keep_headroom(stream_, "a library", [] {
    void* hidden = nullptr;
    ASSERT_EQ(cudaMalloc(&hidden, bytes), cudaSuccess);
    std::this_thread::sleep_for(std::chrono::milliseconds{20});
    cudaFree(hidden);
  });
  EXPECT_EQ(headroom.peak_bytes, bytes);
  EXPECT_EQ(headroom.kept_bytes, 0U);
  EXPECT_EQ(device_.holders().at(0).label, "a library");
}

PLIMSOLL_RUN_ON(CudaMath, std::vector<std::string>{"cuda"});

}  // namespace
}  // namespace plimsoll::test
