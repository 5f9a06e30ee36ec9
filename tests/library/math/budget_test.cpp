#include <malloc.h>

#include <list>

#include "library/math/math_rig.hpp"

namespace plimsoll::test {
namespace {

/// Takes all that the heap will give, under a budget or up to the end of the card, but for some holes.
class FullHeap {
 public:
  FullHeap(const Stream& stream, bool is_whole_card, const std::vector<std::size_t>& hole_bytes = {})
      : device_{stream.device()} {
    std::vector<Array<std::byte>> holes;
    holes.reserve(hole_bytes.size());
    for (const std::size_t bytes : hole_bytes) holes.emplace_back(device_, bytes, stream);
    device_.trim({.wait = true});
    if (!is_whole_card) device_.set_budget(device_.statistics().held_bytes + 8_MiB);
    for (std::size_t bytes = 1_GiB; bytes >= 256;) {
      try {
        blocks_.emplace_back(device_, bytes, stream);
      } catch (const OutOfMemory&) {
        bytes /= 2;
      }
    }
  }
  FullHeap(const FullHeap&) = delete;
  FullHeap& operator=(const FullHeap&) = delete;
  ~FullHeap() {
    release();
    device_.set_budget(budget_bytes_);
    device_.trim({.wait = true});
  }

  /// The memory stays cached.
  void release() { blocks_.clear(); }

 private:
  Device device_;
  std::size_t budget_bytes_ = device_.budget_bytes();
  std::vector<Array<std::byte>> blocks_;
};

Sketch product_sketch() {
  return {math::gemm<double>(math::dense(90, 70), math::dense(70, 80), math::dense(90, 80))};
}

using MathBudget = MathRig;

TEST_P(MathBudget, AHeapThatCachesEverythingGivesWayToAHandle) {
  const std::array sketches{product_sketch(), sparse_sketch(math::Kind::spmv),
                            Sketch{math::lu<double>(math::dense(50, 50))},
                            Sketch{math::fft<float>({{1031}, 4})}};
  for (const Sketch& sketch : sketches) {
    SCOPED_TRACE(describe(sketch));
    // A budget must have room for what the library keeps.
    math::release_handles(device_);
    const std::size_t reserved_bytes = device_.statistics().reserved_bytes;
    EXPECT_EQ((Job{stream_, sketch}.fault()), "");
    const std::size_t kept_bytes =
        std::max(device_.statistics().reserved_bytes, reserved_bytes) - reserved_bytes;
    math::release_handles(device_);

    FullHeap full{stream_, device_.info().is_gpu, {kept_bytes + 32_MiB}};
    full.release();
    stream_.synchronize();
    const Statistics cached = device_.statistics();
    EXPECT_GT(cached.held_bytes + cached.outside_bytes, cached.budget_bytes / 10 * 9);
    EXPECT_EQ((Job{stream_, sketch}.fault()), "");
  }
}

TEST_P(MathBudget, FiftyTransformsShareOneScratch) {
  std::list<Job> jobs;
  std::size_t largest = 0;
  for (std::int64_t length = 101; jobs.size() < 50; length += 3) {
    Job& job = jobs.emplace_back(stream_, Sketch{math::fft<std::complex<float>>({{length}, 4})});
    largest = std::max(largest, job.operation.needs().scratch_bytes);
    job.trial.run(job.operation);
  }
  const std::size_t before = device_.statistics().live_bytes;
  device_.reset_peaks();
  for (Job& job : jobs) job.trial.run(job.operation);
  EXPECT_EQ(device_.statistics().peak_live_bytes, before + largest);
  for (const Job& job : jobs) EXPECT_EQ(job.trial.fault(), "") << describe({job.problem.description});
}

TEST_P(MathBudget, TransformsOnTwoStreamsDoNotShareScratch) {
  const Stream other = device_.make_stream();
  const Sketch sketch{math::fft<std::complex<double>>({{2032}, 16})};
  Job first{stream_, sketch};
  Job second{other, sketch, {}, 2};
  for (int round = 0; round < 3; ++round) {
    delay(stream_);
    delay(other);
    for (int run = 0; run < 4; ++run) {
      first.trial.run(first.operation);
      second.trial.run(second.operation);
    }
    EXPECT_EQ(first.trial.fault() + second.trial.fault(), "");
  }
}

TEST_P(MathBudget, ASquareWithDenseRowsFindsALeanerWayOrSaysWhatItNeeds) {
  Dice dice{7};
  const Table a =
      random_pattern(3000, 3000, dice, [](std::int64_t row) { return row % 700 == 0 ? 3000 : 4; });
  Choices plain{0};
  Job job{stream_, sketch_on(math::Kind::spgemm, math::Scalar::float64, a, a, 0, plain, dice)};
  job.operation.inspect(stream_, job.trial.arguments());
  const math::Needs leanest = leanest_of(job.operation);
  // Where the leanest is the fastest of all, the next one stands in.
  std::vector<math::Needs> others = job.operation.algorithms();
  std::erase_if(others, [&](const math::Needs& needs) { return total_of(needs) == total_of(leanest); });
  ASSERT_FALSE(others.empty());
  const math::Needs fastest = others[0];
  {
    const FullHeap full{stream_, false, {leanest.state_bytes, leanest.scratch_bytes}};
    EXPECT_EQ(job.fault(), "");
    EXPECT_LT(total_of(job.operation.needs()), total_of(fastest));
  }
  job.operation.choose({.algorithm = fastest.algorithm});
  const FullHeap full{stream_, false};
  try {
    (void)job.fault();
    ADD_FAILURE() << "it ran without memory";
  } catch (const OutOfMemory& error) {
    EXPECT_THAT(error.shortage().requested_bytes, testing::AnyOf(fastest.state_bytes, fastest.scratch_bytes));
    EXPECT_EQ(error.shortage().budget_bytes, device_.budget_bytes());
    EXPECT_GT(error.shortage().needed_budget_bytes, device_.budget_bytes());
    EXPECT_THAT(error.what(), HasSubstr(format_size(device_.budget_bytes())));
  }
  EXPECT_TRUE(job.trial.is_untouched());
}

TEST_P(MathBudget, ARunThatFindsNoMemoryKeepsTheFastestAlgorithm) {
  Job job{stream_, sparse_sketch(math::Kind::spgemm, math::Transpose::transpose)};
  const math::Needs fastest = job.operation.needs();
  if (total_of(fastest) == total_of(leanest_of(job.operation)))
    GTEST_SKIP() << "none is leaner on this device";
  {
    const FullHeap full{stream_, false};
    EXPECT_THROW((void)job.fault(), OutOfMemory);
  }
  EXPECT_EQ(job.operation.needs().algorithm, fastest.algorithm);
  EXPECT_EQ(job.fault(), "");
}

TEST_P(MathBudget, ThePressureCallbackMayDropTheStateOfEveryOperation) {
  Job idle{stream_,
           sparse_sketch(math::Kind::spmv, math::Transpose::transpose, 10'000),
           {.assumes_unchanged = true}};
  Job busy{stream_, sparse_sketch(math::Kind::spmv, math::Transpose::transpose), {.assumes_unchanged = true}};
  const math::Needs fastest = busy.operation.needs();
  EXPECT_EQ(idle.fault(), "");
  const FullHeap full{stream_, false};
  device_.set_pressure_callback([&](const Shortage&) {
    const std::size_t bytes = idle.operation.state_bytes() + busy.operation.state_bytes();
    idle.operation.drop_state();
    busy.operation.drop_state();
    EXPECT_THAT([&] { busy.operation.values_changed(); },
                throws_error(ErrorCode::invalid_argument, "short of memory"));
    return bytes != 0;
  });
  EXPECT_NO_THROW(EXPECT_EQ(busy.fault(), ""));
  device_.set_pressure_callback({});
  EXPECT_EQ(idle.operation.state_bytes(), 0U);
  EXPECT_EQ(busy.operation.state_bytes(), fastest.state_bytes);
}

TEST_P(MathBudget, AfterAWarmUpRunsTakeNothingMore) {
  const std::array sketches{product_sketch(), sparse_sketch(math::Kind::sptrsv),
                            sparse_sketch(math::Kind::spadd)};
  math::release_handles(device_);
  math::warm_up(stream_, {sketches[0].description, sketches[1].description, sketches[2].description});
  EXPECT_EQ(live_bytes(), 0U);
  const std::size_t reserved_bytes = device_.statistics().reserved_bytes;
  for (const Sketch& sketch : sketches) {
    EXPECT_EQ((Job{stream_, sketch}.fault()), "");
    EXPECT_EQ(device_.statistics().reserved_bytes, reserved_bytes) << describe(sketch);
  }
}

TEST_P(MathBudget, HandlesGoOnceReleasedAndUnused) {
  math::release_handles(device_);
  const std::size_t reserved_bytes = device_.statistics().reserved_bytes;
  math::warm_up(stream_);
  {
    Job job{stream_, product_sketch()};
    math::release_handles(device_);
    EXPECT_EQ(job.fault(), "");
  }
  EXPECT_EQ(device_.statistics().reserved_bytes, reserved_bytes);
}

TEST_P(MathBudget, AChargeIsAmongTheHoldersByItsLabel) {
  const std::size_t reserved_bytes = device_.statistics().reserved_bytes;
  auto charge = device_.charge(4_MiB, "a library");
  EXPECT_EQ(held_by("a library"), 4_MiB);
  EXPECT_EQ(device_.statistics().reserved_bytes, reserved_bytes + 4_MiB);
  charge.reset();
  EXPECT_EQ(held_by("a library"), 0U);
  EXPECT_EQ(device_.statistics().reserved_bytes, reserved_bytes);
}

TEST_P(MathBudget, HeadroomLeavesTheHeapsOwnMemoryOut) {
  if (!math::can_measure_headroom(device_)) GTEST_SKIP() << "nothing can be measured here";
  Array<std::byte> own;
  const math::Headroom headroom =
      math::keep_headroom(stream_, "a call", [&] { own = {device_, 64_MiB, stream_}; });
  EXPECT_LT(headroom.kept_bytes, 8_MiB);
  EXPECT_LT(headroom.peak_bytes, 8_MiB);
}

TEST(MathHeadroom, IsThePeakThatACallTookBehindTheHeapsBack) {
  const Device host = Device::open("host");
  const std::vector<char> probe(1_MiB);
  if (const auto usage = mallinfo2(); usage.uordblks + usage.hblkhd < probe.size()) {
    // A sanitizer has replaced malloc.
    EXPECT_THAT([&] { (void)math::keep_headroom(host.make_stream(), "a solver", [] { ADD_FAILURE(); }); },
                throws_error(ErrorCode::unsupported, "malloc has been replaced"));
    return;
  }
  std::vector<char> kept;
  math::Headroom headroom = math::keep_headroom(host.make_stream(), "a solver", [&] {
    kept.resize(2_MiB);
    const std::vector<char> passing(6_MiB);
    std::this_thread::sleep_for(std::chrono::milliseconds{100});
  });
  EXPECT_NEAR(static_cast<double>(headroom.peak_bytes), 8_MiB, 256_KiB);
  EXPECT_NEAR(static_cast<double>(headroom.kept_bytes), 2_MiB, 256_KiB);
  const auto holder = testing::AllOf(testing::Field(&Holder::label, "a solver"),
                                     testing::Field(&Holder::live_bytes, headroom.peak_bytes));
  EXPECT_THAT(host.holders(), testing::Contains(holder));
  headroom = {};
  EXPECT_THAT(host.holders(), testing::Not(testing::Contains(holder)));
}

PLIMSOLL_RUN_ON(MathBudget, math_devices);

}  // namespace
}  // namespace plimsoll::test
