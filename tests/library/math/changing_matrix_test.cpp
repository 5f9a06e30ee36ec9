#include <cmath>
#include <future>
#include <numeric>

#include "library/math/math_rig.hpp"

namespace plimsoll::test {
namespace {

using namespace std::chrono_literals;
using math::Kind;
using testing::ElementsAre;

constexpr std::array sparse_kinds{Kind::spmv,   Kind::spmm,  Kind::sptrsv,     Kind::sptrsm,
                                  Kind::spgemm, Kind::spadd, Kind::sptranspose};
constexpr std::array both_ways{math::Transpose::none, math::Transpose::transpose};

/// What an operation does with default options when its matrix is rewritten, or is not sound.
class MathChangingMatrix : public MathRig {
 protected:
  template <class T>
  Array<T> upload(const std::vector<T>& values) {
    Array<T> array{device_, values.size(), stream_};
    rewrite(array, values);
    return array;
  }
  template <class T>
  void rewrite(Array<T>& array, const std::vector<T>& values) {
    stream_.copy(array.data(), values.data(), array.size_bytes());
    stream_.synchronize();
  }
  template <class T>
  std::vector<T> download(const Array<T>& array) {
    std::vector<T> values(array.size());
    stream_.copy(values.data(), array.data(), array.size_bytes());
    stream_.synchronize();
    return values;
  }

  /// Whether `work` returns while the stream is held.
  bool returns_while_held(const std::function<void()>& work) {
    std::future<void> done;
    Gate gate{stream_};
    done = std::async(std::launch::async, work);
    const bool has_returned = done.wait_for(10s) == std::future_status::ready;
    gate.open();
    done.get();
    return has_returned;
  }

  static auto is_refused(const std::string& text) { return throws_error(ErrorCode::invalid_argument, text); }
  static auto is_no_number() { return testing::Each(testing::NanSensitiveDoubleEq(std::nan(""))); }
};

TEST_P(MathChangingMatrix, ARunSeesWhatNowLiesAtTheSameAddresses) {
  for (const Kind kind : sparse_kinds) {
    for (const math::Transpose how : both_ways) {
      const Sketch sketch = sparse_sketch(kind, how);
      SCOPED_TRACE(describe(sketch));
      Sketch reshaped = sketch;
      reshaped.a = turned(sketch.a, math::Transpose::transpose);
      std::vector<Problem> problems{pose(sketch, 2)};
      // A sparse result would change its size, and so move the arrays.
      if (!problems[0].nonzeros) problems.push_back(pose(reshaped, 3));
      Job job{stream_, sketch};
      std::vector<std::string> names{""};
      for (const math::Needs& needs : job.operation.algorithms()) names.push_back(needs.algorithm);
      for (const std::string& name : names) {
        job.operation.choose({.algorithm = name});
        const GuardedWorkspace memory{stream_, job.operation.needs()};
        for (const math::Workspace& workspace : {math::Workspace{}, memory.workspace()}) {
          EXPECT_EQ(job.fault(workspace), "") << name;
          for (const Problem& problem : problems) {
            job.trial.load_values(problem);
            job.operation.run(stream_, job.trial.arguments(), workspace);
            EXPECT_EQ(job.trial.fault() + memory.fault(), "") << name;
          }
        }
      }
    }
  }
}

TEST_P(MathChangingMatrix, NoStateIsMadeForOneRun) {
  Job job{stream_, sparse_sketch(Kind::spmv, math::Transpose::transpose)};
  ASSERT_GT(job.operation.needs().state_bytes, 0U);
  EXPECT_EQ(job.fault() + job.fault(), "");
  EXPECT_EQ(job.operation.state_bytes(), 0U);
}

TEST_P(MathChangingMatrix, BuffersKeepStateWithoutAPromise) {
  const Buffer<int> offsets{{0, 1, 2}};
  const Buffer<int> columns{{1, 0}};
  const Buffer<double> values{{2, 3}};
  Buffer<double> y{{0, 0}};
  math::Operation product{device_, math::spmv<double>(math::csr(2, 2, 2).transposed())};
  product.run(stream_, {.a = {offsets, columns, values}, .x = values, .y = y});
  EXPECT_EQ(product.state_bytes(), product.needs().state_bytes);
  EXPECT_THAT(y.take_vector(), ElementsAre(9, 4));
}

TEST_P(MathChangingMatrix, BadIndicesStopEveryAlgorithm) {
  struct Damage {
    Field field;
    std::int64_t place;
    double value;
    std::string text;
  };
  const std::array damages{Damage{Field::a_offsets, 0, 1, "one-based"},
                           Damage{Field::a_offsets, 150, 1e9, "row_offsets[150] is 1000000000"},
                           Damage{Field::a_offsets, 150, -1e9, "row_offsets[150] is -1000000000"},
                           Damage{Field::a_columns, 700, 1e9, "columns[700]"},
                           Damage{Field::a_columns, 1000, -1e9, "out of range"}};
  for (const Kind kind : sparse_kinds) {
    for (const math::Transpose how : both_ways) {
      Job job{stream_, sparse_sketch(kind, how)};
      SCOPED_TRACE(describe({job.problem.description}));
      for (const math::Needs& needs : job.operation.algorithms()) {
        SCOPED_TRACE(needs.algorithm);
        job.operation.choose({.algorithm = needs.algorithm});
        const GuardedWorkspace memory{stream_, needs};
        for (const auto& [field, place, value, text] : damages) {
          EXPECT_EQ(job.fault(memory.workspace()), "");
          Problem spoilt = job.problem;
          spoilt.images.at(field).set(place, value);
          job.trial.load_values(spoilt);
          const auto run = [&] {
            job.operation.run(stream_, job.trial.arguments(), memory.workspace());
            stream_.synchronize();
          };
          EXPECT_THAT(run, is_refused(text));
          EXPECT_THAT(job.trial.fault() + memory.fault(), testing::Not(HasSubstr("guard")));
        }
      }
    }
  }
}

TEST_P(MathChangingMatrix, TheFirstFlawOfALargeMatrixIsNamed) {
  constexpr int rows = 200'000;
  std::vector<int> indices(rows + 1);
  std::iota(indices.begin(), indices.end(), 0);
  const auto offsets = upload(indices);
  indices[123'456] = indices[199'999] = rows;
  const auto columns = upload(indices);
  const auto ones = upload(std::vector<double>(rows, 1));
  Array<double> y{device_, rows, stream_};
  const math::Matrix shape = math::csr(rows, rows, rows);
  for (const math::Matrix& a : {shape, shape.symmetric(math::Triangle::upper)}) {
    math::Operation{device_, math::spmv<double>(a), {}}.run(
        stream_, {.a = {offsets, columns, ones}, .x = ones, .y = y});
    EXPECT_THAT([&] { stream_.synchronize(); }, is_refused("a.columns[123456], in row 123456, is 200000"));
    EXPECT_THAT(download(y), is_no_number());
  }
}

TEST_P(MathChangingMatrix, UnsortedAndRepeatedColumnsAddUp) {
  // The rows 4 1 and 1 5, backwards, and with the 5 in two parts.
  const auto offsets = upload<int>({0, 2, 5, 5});
  const auto columns = upload<int>({1, 0, 1, 0, 1});
  const auto values = upload<double>({1, 4, 2, 1, 3});
  const auto x = upload<double>({1, 10, 100});
  Array<double> y{device_, 3, stream_};
  const math::Arguments arguments{.a = {offsets, columns, values}, .x = x, .y = y};
  const math::Matrix shape = math::csr(3, 3, 5);
  for (const math::Matrix& a : {shape, shape.transposed(), shape.symmetric(math::Triangle::lower),
                                shape.symmetric(math::Triangle::upper)}) {
    math::Operation product{device_, math::spmv<double>(a)};
    for (const math::Needs& needs : product.algorithms()) {
      product.choose({.algorithm = needs.algorithm, .checks = math::Checks::at_once});
      product.run(stream_, arguments);
      EXPECT_THAT(download(y), ElementsAre(14, 51, 0)) << needs.algorithm;
    }
  }
}

TEST_P(MathChangingMatrix, EachKindOfWaitTellsOfALateErrorOnce) {
  const auto offsets = upload<int>({1, 2, 3});
  const auto columns = upload<int>({1, 2});
  const auto values = upload<double>({2, 3});
  Buffer<double> y{{0, 0}};
  math::Operation product{device_, math::spmv<double>(math::csr(2, 2, 2))};
  const auto run = [&] { product.run(stream_, {.a = {offsets, columns, values}, .x = values, .y = y}); };
  const Stream follower = device_.make_stream();
  const std::vector<std::function<void()>> waits{[&] { stream_.synchronize(); },

                                                 [&] { device_.synchronize(); },
                                                 [&] { (void)y.read_host(); },
                                                 [&] { (void)y.take_vector(); },
                                                 [&] {
                                                   follower.wait_for(stream_);
                                                   follower.synchronize();
                                                 },
                                                 [&] {
                                                   std::promise<void> reached;
                                                   stream_.enqueue([&] { reached.set_value(); });
                                                   reached.get_future().wait();
                                                   run();
                                                 }};
  for (const auto& wait : waits) {
    run();
    EXPECT_THAT(wait, is_refused("spmv: a.row_offsets begins with 1"));
    stream_.synchronize();
    EXPECT_TRUE(std::isnan(y.read_host()[1]));
  }
}

TEST_P(MathChangingMatrix, APatternThatChangesAfterItsCountIsAnError) {
  const auto offsets = upload<int>({0, 1, 2});
  auto columns = upload<int>({0, 1});
  const auto diagonal = upload<int>({0, 1});
  const auto values = upload<double>({2, 3});
  Array<int> c_offsets{device_, 3, stream_};
  Array<int> c_columns{device_, 2, stream_};
  Array<double> c_values{device_, 2, stream_};
  const math::Arguments arguments{.a = {offsets, columns, values},
                                  .b = {offsets, diagonal, values},
                                  .c = {c_offsets, c_columns, c_values}};
  math::Operation sum{device_, math::spadd<double>(math::csr(2, 2, 2), math::csr(2, 2, 2))};
  ASSERT_EQ(sum.count(stream_, arguments), 2);
  rewrite(columns, {1, 0});
  sum.run(stream_, arguments);
  EXPECT_THAT([&] { stream_.synchronize(); }, is_refused("has changed since it was counted"));
  rewrite(columns, {0, 1});
  sum.run(stream_, arguments);
  EXPECT_THAT(download(c_values), ElementsAre(4, 6));
}

TEST_P(MathChangingMatrix, PivotsAndDiagonalsAreCheckedInEachRun) {
  auto factors = upload<double>({2, 0, 0, 4});
  auto pivots = upload<std::int64_t>({1, 2});
  auto b = upload<double>({2, 8});
  math::Operation solve{device_, math::lu_solve<double>(math::dense(2, 2), math::dense(2, 1))};
  const auto run = [&] {
    solve.run(stream_, {.a = factors, .b = b, .pivots = pivots});
    stream_.synchronize();
  };
  run();
  EXPECT_THAT(download(b), ElementsAre(1, 2));
  rewrite(pivots, {1, 1'000'000'000});
  EXPECT_THAT(run, is_refused("pivots[1] is 1000000000"));
  rewrite(pivots, {1, 2});
  rewrite(factors, {2, 0, 0, -0.0});
  EXPECT_THAT(run, throws_error(ErrorCode::singular, "row 1 of 2"));
  EXPECT_THAT(download(b), is_no_number());
}

TEST_P(MathChangingMatrix, StateThatWasStoppedIsMadeAgain) {
  Job job{stream_, sparse_sketch(Kind::spmv, math::Transpose::transpose), {.assumes_unchanged = true}};
  Problem spoilt = job.problem;
  spoilt.images.at(Field::a_columns).set(7, -1);
  job.trial.load(spoilt);
  job.trial.run(job.operation);
  EXPECT_THAT([&] { stream_.synchronize(); }, is_refused("columns[7]"));
  EXPECT_EQ(job.fault(), "");
}

TEST_P(MathChangingMatrix, NoRunWaitsForAHeldStream) {
  std::vector<Sketch> sketches{
      {math::trsv<double>(math::dense(9, 9).triangular(math::Triangle::lower))},
      {math::gemv_batch<double>(std::vector(2000, math::BatchItem{math::dense(3, 2)}))}};
  for (const Kind kind : {Kind::spmv, Kind::sptrsv, Kind::sptranspose}) {
    for (const math::Transpose how : both_ways) sketches.push_back(sparse_sketch(kind, how));
  }
  for (const Sketch& sketch : sketches) {
    SCOPED_TRACE(describe(sketch));
    // A driver may wait for the device when it first loads a kernel.
    Job job{stream_, sketch};
    EXPECT_EQ(job.fault(), "");
    job.operation = {device_, sketch.description};
    job.trial.load(job.problem);
    EXPECT_TRUE(returns_while_held([&] { job.trial.run(job.operation); }));
    EXPECT_EQ(job.trial.fault(), "");
  }
}

TEST_P(MathChangingMatrix, AStreamDoesNotWaitForStateThatAnotherIsMaking) {
  const Stream other = device_.make_stream();
  for (const Sketch& sketch : {sparse_sketch(Kind::spmv, math::Transpose::transpose),
                               Sketch{math::gemv_batch<double>({{math::dense(9, 4)}})}}) {
    Job job{stream_, sketch, {.assumes_unchanged = true}};
    Trial second{other, job.problem};
    math::Arguments arguments = second.arguments();
    arguments.a = job.trial.arguments().a;
    EXPECT_EQ((Job{other, sketch}.fault() + job.fault()), "");
    job.operation.drop_state();
    job.trial.load(job.problem);
    EXPECT_TRUE(returns_while_held([&] {
      job.trial.run(job.operation);
      job.operation.run(other, arguments);
      other.synchronize();
    }));
    EXPECT_EQ(second.fault() + job.trial.fault(), "");
  }
}

PLIMSOLL_RUN_ON(MathChangingMatrix, math_devices);

}  // namespace
}  // namespace plimsoll::test
