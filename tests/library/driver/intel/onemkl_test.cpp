// Programs that call oneMKL themselves. On a processor its sparse calls allocate and compute. On a simulated
// card its other calls allocate too, and nothing is computed.

#include <future>
#include <list>
#include <oneapi/mkl/blas.hpp>
#include <oneapi/mkl/spblas.hpp>
#include <random>

#include "common/labels.hpp"
#include "library/driver/intel/fixture.hpp"
#include "stand_in/intel/simulation.hpp"

namespace plimsoll::test {
namespace {

namespace mkl = oneapi::mkl;
namespace blas = mkl::blas::column_major;
using namespace plimsoll::literals;
using Transform = mkl::dft::descriptor<mkl::dft::precision::SINGLE, mkl::dft::domain::COMPLEX>;
constexpr auto as_it_is = mkl::transpose::nontrans;

/// The matrix 2 I as a sparse handle, which keeps memory of oneMKL's from `analyse` to `release`.
class Doubling {
 public:
  Doubling(sycl::queue queue, int size) : queue_{std::move(queue)}, indices_{queue_}, values_{queue_} {
    for (int index = 0; index <= size; ++index) indices_.push_back(index);
    values_.assign(static_cast<std::size_t>(size), 2);
    mkl::sparse::init_matrix_handle(&handle_);
    mkl::sparse::set_csr_data(queue_, handle_, size, size, size, mkl::index_base::zero, indices_.data(),
                              indices_.data(), values_.data());
  }
  Doubling(const Doubling&) = delete;
  Doubling& operator=(const Doubling&) = delete;
  ~Doubling() { release(); }

  void analyse() {
    // The analysis of a triangle reads what its kernels found, so a simulated card cannot do it.
    if (queue_.get_device().is_cpu()) {
      mkl::sparse::optimize_trsv(queue_, mkl::uplo::lower, as_it_is, mkl::diag::nonunit, handle_);
    } else {
      mkl::sparse::optimize_gemv(queue_, mkl::transpose::trans, handle_);
    }
  }

  /// Returns how many elements of the solution are wrong.
  std::ptrdiff_t solve() {
    Shared<float> solution{values_};
    mkl::sparse::trsv(queue_, mkl::uplo::lower, as_it_is, mkl::diag::nonunit, 3.F, handle_, values_.data(),
                      solution.data())
        .wait();
    return std::ranges::count_if(solution, [](float value) { return value != 3; });
  }

  void release() {
    if (handle_ != nullptr) mkl::sparse::release_matrix_handle(queue_, &handle_).wait();
    handle_ = nullptr;
  }

 private:
  template <class T>
  using Shared = std::vector<T, sycl::usm_allocator<T, sycl::usm::alloc::shared>>;

  sycl::queue queue_;
  Shared<int> indices_;
  Shared<float> values_;
  mkl::sparse::matrix_handle_t handle_ = nullptr;
};

class Onemkl : public OnSycl {
 protected:
  std::size_t need_of_analysis(int size) {
    Doubling matrix{queue(), size};
    return onemkl::measure(stream_, [&] { matrix.analyse(); }).workspace_bytes;
  }

  onemkl::Workspace lend(std::size_t bytes) {
    memory_ = {device_, bytes, stream_};
    return {stream_, memory_.data(), bytes};
  }

  Array<std::byte> memory_;
};
using OnemklOnCpu = Onemkl;
using OnemklOnCard = Onemkl;
/// These come last, because use_heap holds until the process ends.
using OnemklEverywhere = Onemkl;

// It comes first, because DPC++ releases some buffers long after their last use.
PLIMSOLL_LABEL_SUITE(Onemkl, "onemkl");

TEST_F(Onemkl, ItsBuffersAreChargedWhileTheyLive) {
  std::optional<Transform> transform;
  const onemkl::Need need = onemkl::measure(stream_, [&] { transform.emplace(4096); });
  EXPECT_NE(need.buffer_bytes, 0U);
  EXPECT_EQ(held_by("oneMKL buffers"), need.buffer_bytes);
  transform.reset();
  EXPECT_TRUE(comes_to_hold("oneMKL buffers", 0));
}

TEST_F(Onemkl, RefusesWhatIsNoWorkspace) {
  Array<std::byte> block{device_, 4096, stream_};
  alignas(256) std::array<std::byte, 256> ordinary{};
  const auto lending = [&](void* memory, std::size_t bytes) {
    return [=, this] { const onemkl::Workspace workspace{stream_, memory, bytes}; };
  };
  EXPECT_THAT(lending(block.data() + 8, 256), throws_with<Error>("not aligned"));
  EXPECT_THAT(lending(block.data() + 256, 4096), throws_with<Error>("past the end"));
  EXPECT_THAT(lending(ordinary.data(), 256), throws_with<Error>("is not memory of sycl:0"));
  EXPECT_THAT([] { onemkl::use_heap(Device::open("host")); }, throws_with<Error>("needs a SYCL device"));
  EXPECT_THAT([] { onemkl::Workspace{}.end(); }, throws_with<Error>("empty"));
}

TEST_F(Onemkl, OutsideAWorkspaceItAllocatesAsBefore) {
  ASSERT_NE(need_of_analysis(1000), 0U);
  ASSERT_TRUE(comes_to_hold("oneMKL", 0));
  Doubling matrix{queue(), 1000};
  matrix.analyse();
  EXPECT_EQ(held_by("oneMKL"), 0U);
}

TEST_F(Onemkl, TheProgramsOwnRequestsAreNotRedirected) {
  onemkl::Workspace workspace = lend(1_MiB);
  workspace.run([&] {
    void* const own = sycl::malloc_device(4096, queue());
    EXPECT_FALSE(find_pointer(own));
    EXPECT_EQ(workspace.live_bytes(), 0U);
    sycl::free(own, queue());
  });
}

TEST_F(Onemkl, TheMeasuredNeedIsEnoughAndNothingLessIs) {
  std::mt19937 random{17};
  for (int round = 0; round < 3; ++round) {
    const int size = std::uniform_int_distribution{1, 50'000}(random);
    SCOPED_TRACE(size);
    const std::size_t need = need_of_analysis(size);
    ASSERT_TRUE(comes_to_hold("oneMKL", 0));
    onemkl::Workspace workspace = lend(need);
    Doubling matrix{queue(), size};
    workspace.run([&] { matrix.analyse(); });
    EXPECT_NE(workspace.live_bytes(), 0U);
    EXPECT_EQ(held_by("oneMKL"), 0U);
    matrix.release();
    workspace.end();
  }
  onemkl::Workspace workspace = lend(need_of_analysis(1000) - 256);
  Doubling matrix{queue(), 1000};
  EXPECT_THAT([&] { workspace.run([&] { matrix.analyse(); }); }, throws_with<OutOfMemory>("too small"));
}

TEST_F(Onemkl, AWorkspaceStaysLentUntilASparseHandleIsReleased) {
  onemkl::Workspace workspace = lend(1_MiB);
  Doubling matrix{queue(), 1000};
  workspace.run([&] { matrix.analyse(); });
  const std::size_t live_bytes = workspace.live_bytes();
  EXPECT_THAT([&] { workspace.end(); }, throws_with<Error>("release the sparse handles"));
  EXPECT_EQ(workspace.live_bytes(), live_bytes);
  if (!device_.info().is_gpu) {
    EXPECT_EQ(matrix.solve(), 0);
  }

  matrix.release();
  workspace.end();
  EXPECT_EQ(workspace.live_bytes(), 0U);
  EXPECT_THAT([&] { workspace.run([] {}); }, throws_with<Error>("has ended"));
}

PLIMSOLL_LABEL_SUITE(OnemklOnCpu, "onemkl on_cpu");

TEST_F(OnemklOnCpu, ToDestroyAWorkspaceThatIsStillLentIsMisuse) {
  Doubling matrix{queue(), 1000};
  std::string message;
  const MisuseHandler usual = set_misuse_handler([&](const Error& error) { message = error.what(); });
  lend(1_MiB).run([&] { matrix.analyse(); });
  set_misuse_handler(usual);
  EXPECT_THAT(message, testing::HasSubstr("stays lent"));
  EXPECT_EQ(matrix.solve(), 0);
}

TEST_F(OnemklOnCpu, AWorkspaceIsUsedOnlyAfterTheStreamsEarlierWork) {
  onemkl::Workspace workspace = lend(1_MiB);
  // oneMKL's queue is another, so only the workspace can keep its analysis behind the fill.
  Doubling matrix{sycl::queue{queue().get_context(), queue().get_device(), sycl::property::queue::in_order{}},
                  1000};
  std::atomic<bool> is_filled{false};
  queue().submit([&](sycl::handler& group) {
    group.host_task([&, memory = memory_.data()] {
      std::this_thread::sleep_for(std::chrono::milliseconds{100});
      std::fill_n(memory, 1_MiB, std::byte{0x7F});
      is_filled = true;
    });
  });
  workspace.run([&] { matrix.analyse(); });
  EXPECT_TRUE(is_filled);
  stream_.synchronize();
  EXPECT_EQ(matrix.solve(), 0);
}

PLIMSOLL_LABEL_SUITE(OnemklOnCard, "onemkl on_card");

TEST_F(OnemklOnCard, ThePoolOfBlasNeverLiesInAWorkspace) {
  Array<float> factor{device_, 32 * 200'000UL, stream_};
  Array<float> product{device_, 1024, stream_};
  onemkl::Workspace workspace = lend(16_MiB);
  workspace.run([&] {
    blas::gemm(queue(), as_it_is, as_it_is, 32, 32, 200'000, 1.F, factor.data(), 32, factor.data(), 200'000,
               0.F, product.data(), 32);
  });
  workspace.end();
  EXPECT_EQ(held_by("oneMKL pool"), is_arc() ? 8_MiB : 0);
}

TEST_F(OnemklOnCard, ItsOwnBuffersAreCountedAndTheProgramsAreNot) {
  const onemkl::Need need = onemkl::measure(stream_, [&] {
    sycl::buffer<float> factor{1_MiB};
    sycl::buffer<float> product{1_MiB};
    blas::symm(queue(), mkl::side::left, mkl::uplo::lower, 100, 100, 1.F, factor, 100, factor, 100, 0.F,
               product, 100);
  });
  // All but Max pack both factors.
  EXPECT_GE(need.buffer_bytes, is_max() ? 0U : 80'000U);
  EXPECT_LT(need.buffer_bytes, 1_MiB);
}

TEST_F(OnemklOnCard, ManyCallsShareTheWorkspaceOfOne) {
  Array<float> x{device_, 100'001, stream_};
  const auto dot = [&] { blas::dot(queue(), 100'000, x.data(), 1, x.data(), 1, x.data() + 100'000); };
  onemkl::Workspace workspace = lend(onemkl::measure(stream_, dot).workspace_bytes);
  ASSERT_NE(memory_.size(), 0U);
  const std::size_t allocations = intel_simulation().device_allocations;
  workspace.run([&] {
    for (int call = 0; call < 10; ++call) dot();
  });
  EXPECT_EQ(intel_simulation().device_allocations, allocations);
}

PLIMSOLL_LABEL_SUITE(OnemklEverywhere, "onemkl");

TEST_F(OnemklEverywhere, OneLinePutsItInTheHeapOnEveryThreadAndInEveryContext) {
  onemkl::use_heap(device_);
  const sycl::device card = queue().get_device();
  Doubling matrix{sycl::queue{sycl::context{card}, card, sycl::property::queue::in_order{}}, 1000};
  std::thread{[&] { matrix.analyse(); }}.join();
  EXPECT_GE(held_by("oneMKL"), 8000U);
  if (card.is_cpu()) {
    EXPECT_EQ(matrix.solve(), 0);
  }
  matrix.release();
  EXPECT_TRUE(comes_to_hold("oneMKL", 0));
}

TEST_F(OnemklEverywhere, AtTheBudgetItFindsAFullCard) {
  if (!device_.info().is_gpu) return;  // On a processor BLAS takes no USM.
  onemkl::use_heap(device_);
  Array<float> x{device_, 64_MiB, stream_};
  device_.trim({.wait = true});
  device_.set_budget(device_.statistics().held_bytes);
  // trmv copies its vector. Nothing executes, so the matrix need not exist.
  const auto multiply = [&] {
    blas::trmv(queue(), mkl::uplo::lower, as_it_is, mkl::diag::unit, 16_MiB, x.data(), 16_MiB, x.data(), 1);
  };
  EXPECT_THROW(multiply(), mkl::device_bad_alloc);
  EXPECT_THROW(static_cast<void>(onemkl::measure(stream_, multiply)), OutOfMemory);
}

TEST_F(OnemklEverywhere, ADescriptorsMemoryWaitsForItsQueuedTransforms) {
  if (!device_.info().is_gpu) return;  // On a processor a transform takes no USM.
  onemkl::use_heap(device_);
  Array<std::complex<float>> x{device_, 100'003, stream_};
  std::optional<Transform> transform{std::in_place, 100'003};
  transform->commit(queue());
  const std::size_t bytes = held_by("oneMKL");
  ASSERT_GE(bytes, x.size_bytes());
  mkl::dft::compute_forward(*transform, x.data());
  intel_simulation().is_busy = true;
  transform.reset();
  EXPECT_EQ(held_by("oneMKL"), 0U);
  EXPECT_GE(device_.statistics().waiting_bytes, bytes);
  intel_simulation().is_busy = false;
}

TEST_F(OnemklEverywhere, TheEndOfADescriptorLeavesTheProgramsBarriersValid) {
  if (!device_.info().is_gpu) return;  // On a processor a transform takes no USM.
  onemkl::use_heap(device_);
  std::list<Transform> transforms;
  expect_kept_barriers_to_survive([&] {
    if (transforms.empty()) {
      while (transforms.size() < 5) transforms.emplace_back(100'003).commit(queue());
    }
    transforms.pop_back();
  });
}

}  // namespace
}  // namespace plimsoll::test
