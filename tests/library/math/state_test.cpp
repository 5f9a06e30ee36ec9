#include "library/math/math_rig.hpp"

namespace plimsoll::test {
namespace {

/// Every back end has an algorithm for a transposed product that keeps a copy, and one that does not.
class MathState : public MathRig {
 protected:
  static constexpr math::Options promise{.assumes_unchanged = true};

  Sketch sketch_ = sparse_sketch(math::Kind::spmv, math::Transpose::transpose);
};

TEST_P(MathState, TheFastestAlgorithmWithinTheLimitIsChosen) {
  Job job{stream_, sketch_};
  const std::vector<math::Needs> all = job.operation.algorithms();
  EXPECT_EQ(job.operation.needs().algorithm, all[0].algorithm);
  ASSERT_LT(total_of(leanest_of(job.operation)), total_of(all[0]));
  for (const math::Needs& needs : all) {
    job.operation.choose({.limit_bytes = total_of(needs)});
    const auto first =
        std::ranges::find_if(all, [&](const auto& each) { return total_of(each) <= total_of(needs); });
    EXPECT_EQ(job.operation.needs().algorithm, first->algorithm);
    EXPECT_EQ(job.fault(), "");
  }
}

TEST_P(MathState, ACheckedProductRunsWithNoWorkspaceAtAll) {
  Job job{stream_, sparse_sketch(math::Kind::spmv), {.limit_bytes = 0}};
  EXPECT_EQ(total_of(job.operation.needs()), 0U);
  EXPECT_EQ(job.fault({.scratch = math::Memory{}}), "");
}

TEST_P(MathState, ALimitThatNothingMeetsIsRefusedWithTheNumbers) {
  Job job{stream_, sparse_sketch(math::Kind::spgemm, math::Transpose::transpose)};
  const std::string chosen = job.operation.needs().algorithm;
  const math::Needs leanest = leanest_of(job.operation);
  try {
    job.operation.choose({.limit_bytes = 100});
    ADD_FAILURE() << "it chose " << job.operation.needs().algorithm;
  } catch (const OutOfMemory& error) {
    EXPECT_EQ(error.shortage().budget_bytes, 100U);
    EXPECT_EQ(error.shortage().needed_budget_bytes, total_of(leanest));
    EXPECT_THAT(error.what(),
                testing::AllOf(HasSubstr("100 bytes"), HasSubstr(std::to_string(leanest.state_bytes))));
  }
  EXPECT_THROW(job.operation.choose({.state_limit_bytes = 0}), OutOfMemory);
  EXPECT_THROW((math::Operation{device_, job.problem.description, {.limit_bytes = 100}}), OutOfMemory);
  EXPECT_EQ(job.operation.needs().algorithm, chosen);
  EXPECT_EQ(job.fault(), "");
}

TEST_P(MathState, IsKeptUnderItsLabelUntilItIsDropped) {
  Job job{stream_, sketch_, {.label = "mine", .assumes_unchanged = true}};
  const std::size_t arrays = live_bytes();
  const std::size_t state = job.operation.needs().state_bytes;
  ASSERT_GT(state, 0U);
  EXPECT_EQ(job.operation.state_bytes(), 0U);
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(job.fault() + job.fault(), "");
    EXPECT_EQ(job.operation.state_bytes(), state);
    EXPECT_EQ(held_by("mine state"), state);
    EXPECT_EQ(live_bytes(), arrays + state);
    job.operation.drop_state();
    EXPECT_EQ(job.operation.state_bytes(), 0U);
    EXPECT_EQ(live_bytes(), arrays);
  }
}

TEST_P(MathState, IsReallyUsed) {
  Job job{stream_, sketch_, promise};
  EXPECT_EQ(job.fault(), "");
  job.trial.load(job.problem);
  stream_.fill(static_cast<double*>(job.trial.pointer(Field::a)), 0, sketch_.description.a.nonzeros);
  job.trial.run(job.operation);
  EXPECT_THAT(job.trial.fault(), testing::AllOf(HasSubstr("\n  a["), testing::Not(HasSubstr("\n  y["))));
}

TEST_P(MathState, CanBeCapped) {
  Job job{stream_, sketch_};
  const std::size_t cap = job.operation.needs().state_bytes - 1;
  job.operation.choose({.state_limit_bytes = cap, .assumes_unchanged = true});
  EXPECT_EQ(job.fault(), "");
  EXPECT_LE(job.operation.state_bytes(), cap);
}

TEST_P(MathState, IsNotKeptForOneUse) {
  const Sketch transform{math::fft<float>({{262}, 3})};
  for (const Sketch& sketch :
       {sketch_, sparse_sketch(math::Kind::sptrsv), sparse_sketch(math::Kind::spgemm), transform}) {
    SCOPED_TRACE(describe(sketch));
    Job job{stream_, sketch, {.use_once = true}};
    const std::size_t arrays = live_bytes();
    EXPECT_EQ(job.fault() + job.fault(), "");
    EXPECT_EQ(job.operation.state_bytes(), 0U);
    EXPECT_EQ(live_bytes(), arrays);
  }
}

TEST_P(MathState, FollowsOtherValuesAndOtherPatterns) {
  for (const math::Kind kind : {math::Kind::spmv, math::Kind::sptrsv}) {
    Sketch sketch = sparse_sketch(kind, math::Transpose::transpose);
    SCOPED_TRACE(describe(sketch));
    Job job{stream_, sketch, promise};
    EXPECT_EQ(job.fault(), "");

    const Problem revalued = pose(sketch, 2);
    Trial second{stream_, revalued};
    math::Arguments arguments = second.arguments();
    arguments.a = {job.trial.arguments().a.row_offsets, job.trial.arguments().a.columns, arguments.a.values};
    job.operation.run(stream_, arguments);
    EXPECT_EQ(second.fault(), "");

    sketch.a = turned(sketch.a, math::Transpose::transpose);
    const Problem reshaped = pose(sketch, 3);
    Trial third{stream_, reshaped};
    third.run(job.operation);
    EXPECT_EQ(third.fault(), "");
  }
}

TEST_P(MathState, StartsAfreshInOtherMemory) {
  Job job{stream_, sketch_, promise};
  const GuardedWorkspace first{stream_, job.operation.needs()};
  const GuardedWorkspace second{stream_, job.operation.needs()};
  const std::size_t arrays = live_bytes();
  EXPECT_EQ(job.fault(), "");
  EXPECT_EQ(job.fault(first.workspace()), "");
  EXPECT_EQ(live_bytes(), arrays);
  EXPECT_EQ(job.fault({.state = second.workspace().state}), "");
  EXPECT_EQ(job.fault({.scratch = second.workspace().scratch}), "");
  EXPECT_EQ(first.fault() + second.fault(), "");
}

TEST_P(MathState, OrdersRunsOnTwoStreams) {
  const Stream other = device_.make_stream();
  Job job{stream_, sketch_, promise};
  const GuardedWorkspace memory{stream_, job.operation.needs()};
  const math::Workspace shared{.state = memory.workspace().state};
  Trial second{other, job.problem};
  math::Arguments arguments = second.arguments();
  arguments.a = job.trial.arguments().a;
  delay(stream_);
  job.trial.run(job.operation, shared);
  job.operation.run(other, arguments, shared);
  EXPECT_EQ(second.fault(), "");
  EXPECT_EQ(job.trial.fault(), "");
}

TEST_P(MathState, OneOperationServesSeveralThreads) {
  const Sketch product{math::gemm<double>(math::dense(40, 30), math::dense(30, 20), math::dense(40, 20))};
  for (const Sketch& sketch :
       {sketch_, sparse_sketch(math::Kind::sptrsv), product, Sketch{math::dot<float>(9000)},
        Sketch{math::lu<double>(math::dense(50, 50))}, Sketch{math::fft<float>({{30, 14}})}}) {
    math::Operation operation{device_, sketch.description};
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (std::uint64_t seed = 0; seed < 4; ++seed) {
      threads.emplace_back(
          [&, seed, problem = std::make_shared<Problem>(pose(sketch, seed)), stream = device_.make_stream()] {
            // Its arrays may lie where those of a thread that has ended did.
            Trial trial{stream, *problem};
            for (int round = 0; round < 5; ++round) {
              trial.load(*problem);
              EXPECT_NO_THROW(trial.run(operation));
              EXPECT_EQ(trial.fault(), "") << describe(sketch) << ", thread " << seed;
            }
          });
    }
  }
}

TEST_P(MathState, AnOperationMayEndBeforeItsWork) {
  const Stream other = device_.make_stream();
  const Sketch batch{math::gemv_batch<double>({{math::dense(9, 4)}, {math::dense(3, 70)}})};
  for (const Sketch& sketch :
       {sketch_, sparse_sketch(math::Kind::sptrsv), batch, Sketch{math::fft<float>({{262}, 3})}}) {
    Job job{stream_, sketch, promise};
    const std::size_t bytes = total_of(job.operation.needs()) + 4;
    EXPECT_EQ(job.fault(), "");
    job.trial.load(job.problem);
    delay(stream_);
    job.trial.run(job.operation);
    job.operation = {};
    Array<std::uint32_t> successor{device_, bytes / 4, other};
    other.fill(successor.data(), junk_word, successor.size());
    EXPECT_EQ(job.trial.fault(), "") << describe(sketch);
  }
}

PLIMSOLL_RUN_ON(MathState, math_devices);

}  // namespace
}  // namespace plimsoll::test
