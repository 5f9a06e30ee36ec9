#include <numeric>

#include "library/job/job_rig.hpp"

namespace plimsoll::test {
namespace {

struct JobCsr {
  JobArray<int> offsets;
  JobArray<int> columns;
  JobArray<double> values;

  operator JobMatrix() const { return {offsets, columns, values}; }
};

class MathJobs : public JobRig {
 protected:
  using Values = std::vector<double>;
  static constexpr math::Matrix small = math::csr(3, 3, 4);

  JobCsr kept_csr(std::size_t rows, std::size_t nonzeros) {
    return {job_.kept<int>("offsets", rows + 1), job_.kept<int>("columns", nonzeros),
            job_.kept<double>("values", nonzeros)};
  }
  JobCsr temporary_csr(std::size_t rows, std::size_t nonzeros) {
    return {job_.temporary<int>("offsets", rows + 1), job_.temporary<int>("columns", nonzeros),
            job_.temporary<double>("values", nonzeros)};
  }
  /// The rows 1 2 0, 0 3 0 and 0 0 4. Its square has four nonzeros.
  void set_upper(const JobCsr& a) { set_small(a, {0, 1, 1, 2}); }
  /// The rows 0 1 2, 3 0 0 and 4 0 0. Its square has five.
  void set_arrow(const JobCsr& a) { set_small(a, {1, 2, 0, 0}); }
  void set_small(const JobCsr& a, const std::vector<int>& columns) {
    set(a.offsets, {0, 2, 3, 4});
    set(a.columns, columns);
    set(a.values, {1, 2, 3, 4});
  }
  void set_identity(const JobCsr& a) {
    std::vector<int> indices(a.offsets.size());
    std::iota(indices.begin(), indices.end(), 0);
    set(a.offsets, indices);
    indices.pop_back();
    set(a.columns, indices);
    set(a.values, Values(indices.size(), 1));
  }
  JobArray<double> ones(std::size_t size) {
    const auto x = job_.temporary<double>("ones", size);
    job_.fill(two_, x, 1);
    return x;
  }
  /// Adds a product with a transpose. On the host its fastest algorithm keeps a copy as state.
  JobArray<double> column_sums(const math::Matrix& shape, const JobCsr& a,
                               const math::Options& options = {}) {
    const auto size = static_cast<std::size_t>(shape.rows);
    const auto y = job_.output<double>("sums", size);
    job_.add(one_, math::spmv<double>(shape.transposed()), {.a = a, .x = ones(size), .y = y}, options);
    return y;
  }
  static std::ptrdiff_t states_in(const JobPlan& plan) {
    return std::ranges::count_if(plan.parts,
                                 [](const JobPart& part) { return part.name.starts_with("state"); });
  }
};

TEST_P(MathJobs, StateIsSharedAndKeptUntilTheCallerCanHaveWritten) {
  const JobCsr a = kept_csr(3, 4);
  const auto first = column_sums(small, a);
  const auto second = column_sums(small, a);
  EXPECT_EQ(states_in(job_.plan()), 1);
  set_upper(a);
  double* values = job_.data(a.values);
  job_.run(one_);
  EXPECT_EQ(get(second), (Values{1, 5, 4}));
  values[3] = 7;
  job_.run(one_);
  EXPECT_EQ(get(first), (Values{1, 5, 4}));
  job_.changed(a.values);
  job_.run(one_);
  EXPECT_EQ(get(first), (Values{1, 5, 7}));
  set(a.values, {2, 4, 6, 8});
  job_.run(one_);
  EXPECT_EQ(get(first), (Values{2, 10, 8}));
  set_arrow(a);
  job_.run(one_);
  EXPECT_EQ(get(first), (Values{7, 1, 2}));
}

TEST_P(MathJobs, AnExternalMatrixIsNewInEachRunUnlessItIsPromised) {
  std::vector offsets{0, 2, 3, 4};
  std::vector columns{0, 1, 1, 2};
  Values values{1, 2, 3, 4};
  const JobCsr a{job_.external("offsets", offsets.data(), 4), job_.external("columns", columns.data(), 4),
                 job_.external("values", values.data(), 4)};
  column_sums(small, a);
  const auto plain = column_sums(small, a);
  const auto promised = column_sums(small, a, {.assumes_unchanged = true});
  const JobStep product =
      job_.add(one_, math::spgemm<double>(small, small), {.a = a, .b = a, .c = kept_csr(3, 9)});
  job_.run(one_);
  EXPECT_EQ(get(plain), (Values{1, 5, 4}));
  std::ranges::copy(std::array{1, 2, 0, 0}, columns.begin());
  job_.run(one_);
  EXPECT_EQ(get(plain), (Values{7, 1, 2}));
  EXPECT_EQ(get(promised), (Values{1, 5, 4}));
  EXPECT_EQ(job_.nonzeros(product), 5);
  job_.changed(a.columns);
  job_.run(one_);
  EXPECT_EQ(get(promised), (Values{7, 1, 2}));
}

TEST_P(MathJobs, ADenseMatrixIsCountedAgainWhenItChanges) {
  const auto dense = job_.kept<double>("dense", 9);
  const JobCsr a = kept_csr(3, 9);
  const math::Matrix shape = math::csc(3, 3, 9).one_based();
  const JobStep compress =
      job_.add(one_, math::dense_to_sparse<double>(math::dense(3, 3), shape), {.a = dense, .c = a});
  const auto y = job_.output<double>("y", 3);
  job_.fill(one_, y, 8);
  job_.add(one_, math::sptrsv<double>(shape.triangular(math::Triangle::lower)), {.a = a, .x = y, .y = y});
  set(dense, {2, 0, 0, 0, 4, 0, 0, 0, 8});
  job_.run(one_);
  EXPECT_EQ(get(y), (Values{4, 2, 1}));
  set(dense, {2, 1, 0, 0, 4, 0, 0, 0, 8});
  job_.run(one_);
  EXPECT_EQ(get(y), (Values{4, 1, 1}));
  EXPECT_EQ(job_.nonzeros(compress), 4);
}

TEST_P(MathJobs, AMatrixThatIsMarkedUnsortedHasRoomForItsCopy) {
  const JobCsr a = kept_csr(3, 4);
  const JobCsr c = kept_csr(3, 4);
  job_.add(one_, math::spadd<double>(small.unsorted(), small.unsorted()), {.a = a, .b = a, .c = c});
  set_small(a, {1, 0, 1, 2});
  job_.run(one_);
  EXPECT_EQ(get(c.values), (Values{4, 2, 6, 8}));
}

TEST_P(MathJobs, BadIndicesOnAnyStreamAreToldWhenTheRunIsWaitedFor) {
  JobCsr a = kept_csr(3, 4);
  a.columns = job_.input<int>("columns", 4);
  const auto y = job_.output<double>("y", 3);
  job_.add(two_, math::spmv<double>(small), {.a = a, .x = ones(3), .y = y});
  set_small(a, {0, 1, 1, 1 << 30});
  job_.run(one_);
  EXPECT_THAT([&] { one_.synchronize(); }, is_refused("a.columns[3], in row 2"));
  set_upper(a);
  job_.run(one_);
  EXPECT_EQ(get(y), (Values{3, 3, 4}));
}

TEST_P(MathJobs, AnErrorLeavesOnlyAfterTheStepsOnExternalMemory) {
  int written = 0;
  const auto outside = job_.external("outside", &written, 1);
  job_.add(two_, "slow", {.writes = {outside}}, [=](JobContext& step) {
    step.stream().enqueue([place = step.write(outside)] {
      std::this_thread::sleep_for(std::chrono::milliseconds{50});
      *place = 7;
    });
  });
  job_.add(one_, "failing", {}, [](JobContext& /*step*/) { throw std::runtime_error{"no"}; });
  EXPECT_THROW(job_.run(one_), std::runtime_error);
  EXPECT_EQ(written, 7);
}

TEST_P(MathJobs, StateFollowsValuesThatAStepWrites) {
  const JobCsr a = kept_csr(3, 4);
  const auto before = column_sums(small, a);
  job_.add(two_, math::axpy<double>(4), {.x = ones(4), .y = a.values});
  const auto after = column_sums(small, a);
  EXPECT_EQ(states_in(job_.plan()), 1);
  set_upper(a);
  job_.run(one_);
  job_.run(one_);
  EXPECT_EQ(get(before), (Values{2, 7, 5}));
  EXPECT_EQ(get(after), (Values{3, 9, 6}));
}

TEST_P(MathJobs, StateOfAPatternThatChangesServesOthersBetweenItsUses) {
  JobCsr a = kept_csr(3, 4);
  const auto other_columns = job_.input<int>("other columns", 4);
  const auto litter = [&] { job_.fill(one_, job_.temporary<char>("litter", 4096), -1); };
  const auto before = column_sums(small, a);
  job_.copy(two_, a.columns, other_columns);
  const auto after = column_sums(small, a);
  litter();
  const JobPlan plan = job_.plan();
  EXPECT_EQ(states_in(plan), 1);
  EXPECT_EQ(plan.arena_bytes, 4096U + (5 * 256));
  set_upper(a);
  for (const Values& expected : {Values{1, 5, 4}, Values{7, 1, 2}}) {
    set(other_columns, {1, 2, 0, 0});
    job_.run(one_);
    EXPECT_EQ(get(before), expected);
    EXPECT_EQ(get(after), (Values{7, 1, 2}));
  }
}

TEST_P(MathJobs, ASparseResultHasACapacityAndFeedsLaterSteps) {
  const JobCsr a = kept_csr(3, 4);
  const JobCsr square = temporary_csr(3, 4);
  const JobCsr sum = temporary_csr(3, 9);
  const JobCsr turned = temporary_csr(3, 9);
  const math::Matrix roomy = math::csr(3, 3, 9);
  job_.add(two_, math::spgemm<double>(small, small), {.a = a, .b = a, .c = square});
  const JobStep adding = job_.add(one_, math::spadd<double>(small, small), {.a = square, .b = a, .c = sum});
  job_.add(two_, math::sptranspose<double>(roomy), {.a = sum, .c = turned});
  // The check of its indices fails unless the operation knows the true number of nonzeros.
  const auto row_sums = column_sums(roomy, turned);
  EXPECT_THAT([&] { (void)job_.nonzeros(adding); }, is_refused("has not run"));

  set_arrow(a);
  EXPECT_THAT([&] { job_.run(one_); },
              is_refused("step 0 (spgemm): the result has 5 nonzeros, and its arrays have room for 4"));
  set_upper(a);
  for (int run = 0; run < 2; ++run) {
    job_.run(one_);
    EXPECT_EQ(job_.nonzeros(adding), 4);
    EXPECT_EQ(get(row_sums), (Values{12, 12, 20}));
  }
  // Nothing has come from the heap.
  EXPECT_EQ(device_.statistics().peak_live_bytes, 0U);
}

TEST_P(MathJobs, AKeptProductIsCountedAndATriangleCheckedOnlyOnce) {
  const JobCsr a = kept_csr(3, 4);
  const JobCsr square = kept_csr(3, 9);
  const auto y = job_.output<double>("y", 3);
  const auto z = job_.output<double>("z", 3);
  const JobStep product = job_.add(one_, math::spgemm<double>(small, small), {.a = a, .b = a, .c = square});
  const auto sums = column_sums(math::csr(3, 3, 9), square);
  job_.add(one_, math::sptrsv<double>(small.triangular(math::Triangle::upper)), {.a = a, .x = sums, .y = y});
  job_.add(one_, math::sptrsv<double>(math::csr(3, 3, 9).triangular(math::Triangle::upper)),
           {.a = square, .x = sums, .y = z});
  set_upper(a);
  job_.run(one_);
  Gate gate{one_};
  job_.run(one_);
  gate.open();
  EXPECT_EQ(get(sums), (Values{1, 17, 16}));
  EXPECT_EQ(get(y)[2], 4);
  EXPECT_EQ(get(z)[2], 1);

  set_arrow(a);
  EXPECT_THAT([&] { job_.run(one_); }, throws_error(ErrorCode::singular, "step 3 (sptrsv)"));
  EXPECT_EQ(job_.nonzeros(product), 5);
  EXPECT_EQ(get(sums), (Values{11, 7, 14}));
}

TEST_P(MathJobs, ASolveThatStartsAfreshInEachRunDoesNotWait) {
  const JobCsr a = kept_csr(3, 4);
  const JobCsr filled = {a.offsets, a.columns, ones(4)};
  const auto y = job_.output<double>("y", 3);
  const auto z = job_.output<double>("z", 3);
  const math::Description solve = math::sptrsv<double>(small.triangular(math::Triangle::upper));
  job_.add(one_, solve, {.a = filled, .x = ones(3), .y = y});
  job_.add(one_, solve, {.a = a, .x = y, .y = z}, {.use_once = true});
  set_upper(a);
  Gate gate{one_};
  job_.run(one_);
  gate.open();
  EXPECT_EQ(get(y), (Values{0, 1, 1}));
  EXPECT_EQ(get(z)[2], 0.25);
}

TEST_P(MathJobs, OnlyAsManyStepsGetLeanerAsTheLimitNeeds) {
  constexpr std::size_t size = 1U << 16U;
  const math::Matrix shape = math::csr(size, size, size);
  std::vector<JobCsr> matrices;
  std::vector<JobArray<double>> sums;
  while (sums.size() < 6) sums.push_back(column_sums(shape, matrices.emplace_back(kept_csr(size, size))));
  const JobPlan fastest = job_.plan();
  EXPECT_EQ(states_in(fastest), 6);
  EXPECT_EQ(job_.plan({.limit_bytes = fastest.total_bytes}).algorithms, fastest.algorithms);

  const std::size_t limit_bytes = fastest.total_bytes - 2_MiB;
  const JobPlan leaner = job_.plan({.limit_bytes = limit_bytes});
  EXPECT_THAT(states_in(leaner), testing::AllOf(testing::Ge(3), testing::Le(5)));
  device_.set_budget(limit_bytes);
  for (const JobCsr& a : matrices) set_identity(a);
  job_.run(one_);
  job_.run(one_);
  for (const auto& each : sums) EXPECT_TRUE(get(each) == Values(size, 1));
}

TEST_P(MathJobs, StateIsMadeInEachRunWhereNoAlgorithmIsLeaner) {
  constexpr std::size_t size = 1U << 16U;
  const math::Matrix shape = math::csr(size, size, size);
  const std::string algorithm =
      math::Operation{device_, math::spmv<double>(shape.transposed())}.needs().algorithm;
  std::vector<JobCsr> matrices;
  std::vector<JobArray<double>> sums;
  while (sums.size() < 6) {
    sums.push_back(column_sums(shape, matrices.emplace_back(kept_csr(size, size)), {.algorithm = algorithm}));
  }
  const std::size_t limit_bytes = job_.plan().total_bytes - 2_MiB;
  EXPECT_EQ(states_in(job_.plan({.limit_bytes = limit_bytes})), 6);
  device_.set_budget(limit_bytes);
  for (const JobCsr& a : matrices) set_identity(a);
  job_.run(one_);
  job_.run(one_);
  for (const auto& each : sums) EXPECT_TRUE(get(each) == Values(size, 1));
}

TEST_P(MathJobs, WhatVendorsKeepIsInTheTotal) {
  const auto handle = device_.charge(3_MiB, "a handle");
  column_sums(small, kept_csr(3, 4));
  const JobPlan plan = job_.plan();
  EXPECT_EQ(plan.vendor_bytes, device_.statistics().held_bytes);
  EXPECT_EQ(plan.total_bytes, plan.vendor_bytes + 2_MiB);
  EXPECT_THROW((void)job_.plan({.limit_bytes = 4_MiB}), OutOfMemory);
}

PLIMSOLL_RUN_ON(MathJobs, std::vector<std::string>{"host"});

}  // namespace
}  // namespace plimsoll::test
