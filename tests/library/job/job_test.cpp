#include "library/job/job_rig.hpp"

namespace plimsoll::test {
namespace {

using Jobs = JobRig;

/// Each step reads the array that the one before it wrote.
std::pair<JobStep, JobStep> add_chain(Job& job, const Stream& stream, std::size_t length, std::size_t bytes) {
  auto last = job.temporary<char>("link", bytes);
  const JobStep first = job.fill(stream, last, 1);
  JobStep step = first;
  while (--length != 0) {
    const auto next = job.temporary<char>("link", bytes);
    step = job.copy(stream, next, std::exchange(last, next));
  }
  return {first, step};
}

TEST_P(Jobs, StreamsThatNeverMeetReuseOnlyTheirOwnBytes) {
  add_chain(job_, one_, 9, 3_MiB);
  add_chain(job_, two_, 9, 1_MiB);
  const JobPlan plan = job_.plan();
  EXPECT_EQ(plan.arena_bytes, 8_MiB);
  EXPECT_EQ(plan.peak_live_bytes, 8_MiB);
  EXPECT_EQ(plan.peak.size(), 4U);
  EXPECT_EQ(device_.statistics().peak_held_bytes, 0U);
}

TEST_P(Jobs, ThePeakHasEachStreamAtItsFullest) {
  const auto small = job_.temporary<char>("small", 256);
  job_.fill(two_, small, 0);
  job_.fill(one_, job_.temporary<char>("first", 3_MiB), 0);
  job_.fill(two_, small, 0);
  job_.fill(two_, job_.temporary<char>("second", 1_MiB), 0);
  const JobPlan plan = job_.plan();
  EXPECT_EQ(plan.peak_live_bytes, 4_MiB);
  EXPECT_EQ(plan.peak.back().name, "second");
}

TEST_P(Jobs, AnOrderLetsStreamsShareBytes) {
  const JobStep end = add_chain(job_, one_, 9, 3_MiB).second;
  job_.order(end, add_chain(job_, two_, 9, 1_MiB).first);
  EXPECT_EQ(job_.plan().arena_bytes, 6_MiB);
}

TEST_P(Jobs, RunUnderTheirOwnTotalAndTakeNothingMore) {
  for (const bool is_debugging : {false, true}) {
    const Device device = open(std::nullopt, is_debugging);
    const Stream stream = device.make_stream();
    Job job{device};
    add_chain(job, stream, 4, 2_MiB);
    const std::size_t total_bytes = job.plan().total_bytes;
    EXPECT_EQ(total_bytes, is_debugging ? 6_MiB : 4_MiB);
    device.set_budget(total_bytes - 1);
    EXPECT_THROW(job.reserve(stream), OutOfMemory);
    device.set_budget(total_bytes);
    job.reserve(stream);
    const std::uint64_t calls = device.statistics().mapping_calls;
    for (int run = 0; run < 3; ++run) job.run(stream);
    EXPECT_EQ(device.statistics().mapping_calls, calls);
    job = {};
    device.trim({.wait = true});
    EXPECT_EQ(device.statistics().held_bytes, 0U);
  }
}

TEST_P(Jobs, AStreamWaitsOnlyForWhatItNeedsAndTheHostForNothing) {
  const auto x = job_.temporary<int>("x", 1);
  const auto y = job_.output<int>("y", 1);
  std::atomic<int> progress{0};
  const auto advance = [&](JobContext& step) { step.stream().enqueue([&] { ++progress; }); };
  job_.fill(two_, x, 7);
  job_.add(one_, "free", {}, advance);
  job_.copy(one_, y, x);
  job_.add(one_, "behind", {}, advance);

  Gate gate{two_};
  job_.run(one_);
  EXPECT_TRUE(eventually([&] { return progress == 1; }));
  std::this_thread::sleep_for(std::chrono::milliseconds{5});
  EXPECT_EQ(progress, 1);
  gate.open();
  EXPECT_EQ(get(y), std::vector{7});
}

TEST_P(Jobs, TheArenaOutlivesQueuedWork) {
  std::vector<int> result(4);
  const auto x = job_.temporary<int>("x", 2);
  job_.fill(two_, x, 7);
  job_.copy(two_, job_.external("result", result.data(), 4).slice(1, 2), x);
  Gate gate{two_};
  job_.run(one_);
  job_ = {};
  device_.trim();
  EXPECT_EQ(device_.statistics().held_bytes, 2_MiB);
  gate.open();
  one_.synchronize();
  EXPECT_EQ(result, (std::vector{0, 7, 7, 0}));
}

TEST_P(Jobs, AStepGetsOnlyWhatItDeclared) {
  const auto x = job_.kept<int>("x", 8);
  const auto y = job_.kept<int>("y", 8);
  JobKernel kernel;
  job_.add(two_, "mine", {.reads = {x}, .writes = {y.slice(0, 4)}, .scratch_bytes = 16},
           [&](JobContext& step) { kernel(step); });
  const std::vector<std::pair<JobKernel, std::string>> misdeeds{
      {[&](JobContext& step) { (void)step.write(x); }, "step 0 (mine) asks to write bytes 0 to 32 of"},
      {[&](JobContext& step) { (void)step.read(y); }, "asks to read"},
      {[&](JobContext& step) { (void)step.write(y.slice(1, 4)); }, "bytes 4 to 20"},
      {[&](JobContext& step) { (void)step.scratch(17); }, "It declared 16 bytes"},
      {[&](JobContext& step) { (void)step.scratch<double>(SIZE_MAX / 4); }, "It declared 16 bytes"},
      {[&](JobContext& step) { (void)step.scratch(1), (void)step.scratch<int>(4); }, "has taken 4"},
      {[&](JobContext&) { (void)job_.data(y); }, "cannot call data"},
      {[&](JobContext&) { job_.run(one_); }, "on its own job"}};
  for (const auto& misdeed : misdeeds) {
    kernel = misdeed.first;
    EXPECT_THAT([&] { job_.run(one_); }, is_refused(misdeed.second));
  }
  kernel = [&](JobContext& step) {
    const double* first = step.scratch<double>(1);
    EXPECT_EQ(step.scratch<double>(1), first + 1);
    step.stream().fill(step.write(y.slice(3, 1)), 5, 1);
  };
  job_.run(one_);
  EXPECT_EQ(get(y)[3], 5);
}

TEST_P(Jobs, RefuseBadDeclarationsAndStayAsTheyWere) {
  const auto x = job_.temporary<double>("x", 8);
  const auto y = job_.output<double>("y", 8);
  std::vector<double> mine(8, 3.0);
  const auto given = job_.external("given", std::as_const(mine).data(), 8);
  Job other{device_};
  const auto foreign = other.kept<double>("foreign", 8);
  const JobStep foreign_step = other.fill(one_, foreign, 0);
  const JobStep first = job_.add(one_, "first", {}, nothing);
  const Stream elsewhere = open().make_stream();

  const std::vector<std::pair<std::function<void()>, std::string>> mistakes{
      {[&] { job_.copy(one_, y, x); }, "before any step has written it"},
      {[&] { job_.add(one_, math::axpy<double>(8), {.x = given, .y = y}); },
       "before any step has written it"},
      {[&] { job_.copy(one_, y, foreign); }, "another job"},
      {[&] { job_.order(foreign_step, first); }, "another job"},
      {[&] { job_.order(first, first); }, "added before it"},
      {[&] { job_.fill(one_, JobArray<int>{}, 0); }, "empty"},
      {[&] { job_.fill(elsewhere, x, 0); }, "the stream belongs to"},
      {[&] { job_.add(one_, "k", {.writes = {given}}, nothing); }, "const"},
      {[&] { job_.add(one_, "k", {}, nullptr); }, "is empty"},
      {[&] { job_.add(one_, "k", {.scratch_bytes = SIZE_MAX}, nothing); }, "limit"},
      {[&] { job_.copy(one_, y.slice(0, 7), given); }, "64 bytes"},
      {[&] { job_.add(one_, math::nrm2<double>(9), {.x = given, .result = y}); },
       "has 64 bytes, and needs 72"},
      {[&] { job_.add(one_, math::nrm2<float>(8), {.x = given, .result = y}); }, "array of double"},
      {[&] { job_.add(one_, math::nrm2<double>(8), {.x = given}); }, "result is missing"},
      {[&] { (void)x.slice(5, 4); }, "outside"},
      {[&] { (void)job_.kept<double>("huge", SIZE_MAX / 4); }, "limit"},
      {[&] { (void)job_.external("again", mine.data() + 7, 1); }, "overlap"},
      {[&] { (void)job_.data(y); }, "reserve first"},
      {[&] { (void)job_.plan(); }, "no step writes the output"},
      {[&] { (void)Job{}.plan(); }, "empty"}};
  for (const auto& [mistake, text] : mistakes) EXPECT_THAT(mistake, is_refused(text));

  const JobStep second = job_.copy(one_, y, given);
  EXPECT_EQ(second.index(), 1U);
  EXPECT_EQ(job_.plan().arena_bytes, 256U);
  EXPECT_THAT([&] { job_.fill(one_, x, 0); }, is_refused("has been planned"));
  EXPECT_THAT([&] { job_.order(first, second); }, is_refused("has been planned"));
  EXPECT_THAT([&] { (void)job_.kept<int>("late", 1); }, is_refused("has been planned"));
  job_.run(one_);
  EXPECT_THAT([&] { (void)job_.plan(); }, is_refused("has its arena"));
  EXPECT_THAT([&] { (void)job_.data(x); }, is_refused("temporary"));
  EXPECT_EQ(get(y), mine);
}

TEST_P(Jobs, ALimitThatCannotBeMetNamesThePeak) {
  add_chain(job_, one_, 3, 3_MiB);
  try {
    (void)job_.plan({.limit_bytes = 6_MiB - 1});
    FAIL();
  } catch (const OutOfMemory& error) {
    EXPECT_EQ(error.shortage().needed_budget_bytes, 6_MiB);
    EXPECT_THAT(error.what(), HasSubstr("link"));
  }
  EXPECT_EQ(job_.plan({.limit_bytes = 6_MiB}).total_bytes, 6_MiB);
}

TEST_P(Jobs, TheLargestSizeFitsAndTheNextDoesNot) {
  std::size_t largest_tried = 0;
  const auto largest = [&](std::size_t least, std::size_t most) {
    return largest_job_size(device_, least, most, {.limit_bytes = 10_MiB}, [&](Job& job, std::size_t size) {
      largest_tried = std::max(largest_tried, size);
      add_chain(job, one_, 3, 1024 * size);
    });
  };
  EXPECT_EQ(largest(0, SIZE_MAX), 5120U);
  EXPECT_LE(largest_tried, 2 * 5120U);
  EXPECT_EQ(largest(3, 77), 77U);
  EXPECT_EQ(largest(5121, 6000), std::nullopt);
  EXPECT_EQ(device_.statistics().peak_held_bytes, 0U);
}

TEST_P(Jobs, ThousandsOfStepsPackAsTightlyAsAFew) {
  for (std::size_t round = 0; round < 20; ++round) {
    add_chain(job_, one_, 75, 256 * (1 + round));
    add_chain(job_, two_, 75, 256 * (20 - round));
  }
  EXPECT_EQ(job_.plan().arena_bytes, 4U * 20 * 256);
}

TEST_P(Jobs, AnEmptyJobRunsInNoMemory) {
  job_.fill(two_, job_.temporary<int>("none", 0), 0);
  EXPECT_EQ(job_.plan({.limit_bytes = 0}).total_bytes, 0U);
  job_.run(one_);
  EXPECT_EQ(device_.statistics().peak_held_bytes, 0U);
}

PLIMSOLL_RUN_ON(Jobs, std::vector<std::string>{"host"});

}  // namespace
}  // namespace plimsoll::test
