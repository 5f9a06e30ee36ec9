#include "library/math/math_rig.hpp"

namespace plimsoll::test {
namespace {

constexpr ErrorCode invalid = ErrorCode::invalid_argument;

class MathBadInput : public MathRig {
 protected:
  void expect_refused(const math::Description& description, const std::string& text,
                      ErrorCode code = invalid) {
    EXPECT_THAT(([&] { math::Operation{device_, description}; }), throws_error(code, text));
  }

  /// Spoils the arguments of a good run.
  void expect_refused(Job& job, const std::string& text, const std::function<void(math::Arguments&)>& spoil,
                      const math::Workspace& workspace = {}) {
    math::Arguments arguments = job.trial.arguments();
    spoil(arguments);
    EXPECT_THAT([&] { job.operation.run(stream_, arguments, workspace); }, throws_error(invalid, text));
    EXPECT_TRUE(job.trial.is_untouched()) << text;
  }

  /// Spoils one element of the data, and then mends it.
  void expect_found(const Sketch& sketch, Field field, std::int64_t place, double value, ErrorCode code,
                    const std::string& text) {
    SCOPED_TRACE(describe(sketch));
    Job job{stream_, sketch, {.checks = code == invalid ? math::Checks::at_once : math::Options{}.checks}};
    Problem spoilt = job.problem;
    spoilt.images.at(field).set(place, value);
    job.trial.load(spoilt);
    EXPECT_THAT([&] { job.trial.run(job.operation); }, throws_error(code, text));
    EXPECT_TRUE(job.trial.is_untouched()) << text;
    EXPECT_EQ(job.fault(), "");
  }

  /// The lower triangle of a full 3 x 3 matrix: offsets 0 1 3 6, and columns 0, 0 1, 0 1 2.
  static Sketch on_triangle(const math::Description& description) {
    const Table triangle{3, {{{0}}, {{0}, {1}}, {{0}, {1}, {2}}}};
    return {description, triangle, triangle};
  }

  static constexpr math::Matrix six = math::csr(3, 3, 6);
  static constexpr math::Matrix square = math::dense(5, 5);
  static constexpr math::Triangle lower = math::Triangle::lower;
};

TEST_P(MathBadInput, AWorkspaceThatIsSmallMisalignedOrInUse) {
  Job job{stream_, sparse_sketch(math::Kind::spmv, math::Transpose::transpose)};
  const std::size_t needed = job.operation.needs().state_bytes;
  Array<std::byte> room{device_, needed + 256, stream_};
  const auto as_it_is = [](math::Arguments&) {};
  const auto has = [](std::size_t bytes) { return "the state has " + std::to_string(bytes) + " bytes"; };
  expect_refused(job, has(needed - 1), as_it_is, {.state = math::Memory{room.data(), needed - 1}});
  expect_refused(job, "needs " + std::to_string(needed), as_it_is, {.state = math::Memory{room.data(), 1}});
  expect_refused(job, has(0), as_it_is, {.state = math::Memory{nullptr, needed}});
  expect_refused(job, "not aligned to 256", as_it_is, {.state = math::Memory{room.data() + 128, needed}});
  expect_refused(job, "the state overlaps a", as_it_is,
                 {.state = math::Memory{job.trial.pointer(Field::a), needed}});
  EXPECT_EQ(job.fault({.state = room}), "");

  Job factoring{stream_, {math::lu<double>(square)}};
  expect_refused(factoring, "the scratch has 3 bytes", as_it_is, {.scratch = math::Memory{room.data(), 3}});
}

TEST_P(MathBadInput, ScratchAndStateInOnePlace) {
  Job job{stream_, sparse_sketch(math::Kind::spgemm, math::Transpose::transpose)};
  Array<std::byte> room{device_, total_of(job.operation.needs()), stream_};
  EXPECT_THAT([&] { job.trial.run(job.operation, {room, room}); },
              throws_error(invalid, "the scratch and the state overlap"));
  EXPECT_TRUE(job.trial.is_untouched());
}

TEST_P(MathBadInput, ShapesThatDoNotMatch) {
  using math::dense;
  expect_refused(math::gemm<float>(dense(2, 3), dense(4, 5), dense(2, 5)),
                 "a counts as 2 x 3, and b as 4 x 5");
  expect_refused(math::gemm<float>(dense(2, 3), dense(3, 5), dense(5, 2)),
                 "the result is 2 x 5, and c is 5 x 2");
  expect_refused(math::trsm<float>(square.triangular(lower), dense(5, 2), math::Side::right), "b as 5 x 2");
  expect_refused(math::syrk<float>(dense(5, 2).transposed(), square.symmetric(lower)), "a counts as 2 x 5");
  expect_refused(math::spadd<float>(six, math::csr(3, 4, 6)), "b as 3 x 4");
  expect_refused(math::spgemm<float>(six, math::csr(4, 3, 6)), "b as 4 x 3");
  expect_refused(math::lu<float>(dense(2, 3)), "square, not 2 x 3");
  expect_refused(math::gemv<float>(dense(7, 2, math::Layout::column_major, 6)),
                 "from 7 to 2147483647, not 6");
  expect_refused(math::gemv<float>(dense(-1, 2)), "not -1");
  expect_refused(math::spmv<float>(math::csr(2, 2, 5)), "from 0 to 4, not 5");
  expect_refused(math::axpy<float>(4, 0), "the stride of x must be from 1");
  expect_refused(math::gemv_batch<float>({{square}, {square, {}, {}, 4}}), "two items write element 4 of y");
}

TEST_P(MathBadInput, MarksThatDoNotSuit) {
  using Complex = std::complex<double>;
  expect_refused(math::symv<float>(square), "marked symmetric or Hermitian");
  expect_refused(math::trsv<float>(square), "marked triangular");
  expect_refused(math::gemv<float>(six), "a must be dense");
  expect_refused(math::spmv<float>(square), "a must be CSR");
  expect_refused(math::gemm<float>(square, square, square.transposed()), "cannot be transposed");
  expect_refused(math::cholesky<Complex>(square.symmetric(lower)), "marked Hermitian");
  expect_refused(math::symv<Complex>(square.hermitian(lower).transposed()),
                 "conjugated without being transposed");
  expect_refused(math::spadd<float>(six, math::csr<std::int64_t>(3, 3, 6)), "one index type");
  expect_refused(math::spadd<float>(six, six.one_based()), "both be one-based");
  expect_refused(math::gemv<float>(square.one_based()), "a is dense, so it cannot be marked");
  expect_refused(math::hemm<Complex>(square.symmetric(lower), square, square), "marked Hermitian");
  expect_refused(math::dense_to_sparse<float>(square, square), "c must be CSR or CSC");
  expect_refused({static_cast<math::Kind>(99)}, "there is no operation 99");
  EXPECT_THAT(([&] { math::Operation{device_, math::dot<float>(4), {.algorithm = "guess"}}; }),
              throws_error(invalid, "guess"));
}

TEST_P(MathBadInput, TransformsThatCannotBe) {
  expect_refused(math::fft<float>({}), "length 0 must be from 1");
  expect_refused(math::fft<float>({{4, 0, 4}}), "length 1 must be from 1");
  expect_refused(math::fft<float>({{4}, -2}), "-2 transforms");
  expect_refused(math::fft<float>({.lengths = {8}, .batch = 2, .output = {{1}, 4}}),
                 "4 does not step over 5");
  expect_refused(math::fft<float>({.lengths = {8}, .batch = 2, .in_place = true, .input = {{1}, 8}}),
                 "in place");

  Job job{stream_, {math::fft<float>({{8}})}};
  auto* x = static_cast<float*>(job.trial.pointer(Field::x));
  expect_refused(job, "not aligned to 8", [&](math::Arguments& arguments) { arguments.x = x + 1; });
}

TEST_P(MathBadInput, SizesThatOverflow) {
  expect_refused(math::gemv<float>(math::dense(INT64_MAX, 2)), "not 9223372036854775807");
  expect_refused(math::gemv<float>(math::dense(INT32_MAX, INT32_MAX)), "the extent of a");
  expect_refused(math::spmv<float>(math::csr(100'000, 100'000, 3'000'000'000)), "2147483647, not 3000000000");
  expect_refused(math::dot<float>(std::int64_t{1} << 47, INT32_MAX), "the extent of x");
  expect_refused(math::gemv_batch<float>({{square, INT64_MAX}}), "the offsets of item 0");
  expect_refused(math::fft<float>({{INT32_MAX, INT32_MAX, INT32_MAX}}), "must be from 1 to");
  expect_refused(math::fft<float>({{1024}, INT64_MAX}), "spans more than");
}

TEST_P(MathBadInput, ArgumentsThatAreWrongMissingOrSurplus) {
  Job job{stream_, {math::gemv<double>(square)}};
  auto* y = static_cast<double*>(job.trial.pointer(Field::y));
  using A = math::Arguments;
  expect_refused(job, "x is missing", [](A& a) { a.x = {}; });
  expect_refused(job, "it takes no b", [](A& a) { a.b = a.a; });
  expect_refused(job, "alpha must be real", [](A& a) { a.alpha = {1, 2}; });
  expect_refused(job, "y has 32 bytes, and needs 40", [&](A& a) { a.y = {y, 4}; });
  expect_refused(job, "of float, and must be one of double",
                 [&](A& a) { a.y = reinterpret_cast<float*>(y); });
  expect_refused(job, "y is const", [&](A& a) { a.y = static_cast<const double*>(y); });
  expect_refused(job, "not aligned to 8", [&](A& a) { a.y = reinterpret_cast<char*>(y) + 4; });
  expect_refused(job, "y is written, and overlaps x", [&](A& a) { a.x = y + 4; });
  Buffer both{std::vector<double>(5)};
  expect_refused(job, "x and y are the same buffer, and y is written", [&](A& a) { a.x = a.y = both; });
  const Buffer<double> empty;
  expect_refused(job, "x has 0 bytes", [&](A& a) { a.x = empty; });
  EXPECT_EQ(job.fault(), "");

  Job sparse{stream_, on_triangle(math::sptrsv<double>(six.triangular(lower)))};
  expect_refused(sparse, "it takes no beta", [](A& a) { a.beta = 0; });
  expect_refused(sparse, "a.columns is missing", [](A& a) { a.a.columns = {}; });
  expect_refused(sparse, "must be one of 32-bit",
                 [&](A& a) { a.a.columns = reinterpret_cast<std::int64_t*>(y); });
  EXPECT_THAT([] { math::Operation{}.drop_state(); }, throws_error(invalid, "empty"));
}

TEST_P(MathBadInput, ARefusedRunLeavesAnOutputBufferAsItWas) {
  const Buffer<float> triangle{{1, 0}};
  const Buffer<int> offsets{{0, 1, 2}};
  const Buffer<int> columns{{0, 1}};
  Buffer<float> y{{7, 8}};
  math::Operation solve{
      device_, math::sptrsv<float>(math::csr(2, 2, 2).triangular(lower)), {.checks = math::Checks::at_once}};
  EXPECT_THAT([&] { solve.run(stream_, {.a = {offsets, columns, triangle}, .x = triangle, .y = y}); },
              throws_error(ErrorCode::singular, "row 1 of 2"));
  EXPECT_THAT(y.take_vector(), testing::ElementsAre(7, 8));
}

TEST_P(MathBadInput, StagesOutOfOrder) {
  Job job{stream_, sparse_sketch(math::Kind::spadd, math::Transpose::transpose)};
  expect_refused(job, "count must come before run", [](math::Arguments&) {});
  const GuardedWorkspace memory{stream_, job.operation.needs()};
  math::Arguments arguments = job.trial.arguments();
  const std::int64_t count = job.operation.count(stream_, arguments, memory.workspace());
  EXPECT_THAT([&] { job.operation.run(stream_, arguments); },
              throws_error(invalid, "the state that count was given"));
  arguments.c.values = {static_cast<double*>(job.trial.pointer(Field::c)),
                        static_cast<std::size_t>(count - 1)};
  EXPECT_THAT([&] { job.operation.run(stream_, arguments, memory.workspace()); },
              throws_error(invalid, "needs " + std::to_string(8 * count)));

  math::Operation dot{device_, math::dot<float>(4)};
  EXPECT_THAT([&] { (void)dot.count(stream_, {}); }, throws_error(invalid, "only spgemm, spadd and"));
  EXPECT_THAT([&] { (void)dot.most_nonzeros(); }, throws_error(invalid, "not sparse"));
}

TEST_P(MathBadInput, SingularTriangles) {
  const math::Matrix b = math::dense(5, 2);
  for (const math::Description& description :
       {math::trsv<float>(square.triangular(lower)),
        math::trsm<std::complex<float>>(square.triangular(lower), b), math::lu_solve<double>(square, b),
        math::cholesky_solve<double>(square.symmetric(lower), b)}) {
    expect_found({description}, Field::a, 18, 0, ErrorCode::singular, "row 3 of 5");
  }
  const math::Matrix triangle = six.triangular(lower);
  const Sketch solve = on_triangle(math::sptrsv<double>(triangle));
  expect_found(solve, Field::a, 2, 0, ErrorCode::singular, "row 1 of 3, counted from 0, has a zero");
  expect_found(solve, Field::a_columns, 2, 2, ErrorCode::singular,
               "row 1 of 3, counted from 0, has no entry");
  expect_found(on_triangle(math::sptrsm<float>(triangle.transposed(), math::dense(3, 2), math::dense(3, 2))),
               Field::a, 5, 0, ErrorCode::singular, "row 2 of 3");
  expect_refused(math::sptrsv<float>(math::csr(3, 3, 2).triangular(lower)), "3 rows and only 2",
                 ErrorCode::singular);
}

TEST_P(MathBadInput, NewValuesAreCheckedAgain) {
  Job job{stream_, {math::trsv<double>(square.triangular(lower))}, {.assumes_unchanged = true}};
  EXPECT_EQ(job.fault(), "");
  job.problem.images.at(Field::a).set(0, 0);
  job.operation.values_changed();
  EXPECT_THAT([&] { (void)job.fault(); }, throws_error(ErrorCode::singular, "row 0 of 5"));
}

TEST_P(MathBadInput, FactorisationsThatBreakDown) {
  for (const math::Layout layout : {math::Layout::column_major, math::Layout::row_major}) {
    const math::Matrix shape = math::dense(3, 3, layout);
    for (const auto& [description, values, text] :
         {std::tuple{math::lu<double>(shape), std::vector<double>{4, 2, 0, 2, 1, 0, 0, 0, 1},
                     "singular: pivot 2 of 3"},
          {math::cholesky<double>(shape.symmetric(lower)),
           {4, 2, 0, 2, -1, 0, 0, 0, 1},
           "definite: pivot 2 of 3"}}) {
      math::Operation operation{device_, description};
      Array<std::int64_t> pivots{device_, 3, stream_};
      const auto run = [&, &matrix = values,
                        is_lu = description.kind == math::Kind::lu](math::Operand result) {
        auto a = Buffer<double>::copy_of(matrix.data(), matrix.size());
        operation.run(stream_, {.a = a, .pivots = is_lu ? pivots : math::Operand{}, .result = result});
      };
      EXPECT_THAT([&] { run({}); }, throws_error(ErrorCode::singular, text));
      Buffer<std::int32_t> status{std::vector{-1}};
      run(status);
      EXPECT_EQ(status.take_vector()[0], 2) << text;
    }
  }
}

TEST_P(MathBadInput, ACheckAtOnceThrowsFromTheRun) {
  const Sketch product = on_triangle(math::spmv<double>(six));
  expect_found(product, Field::a_offsets, 0, 1, invalid, "a.row_offsets begins with 1");
  expect_found(product, Field::a_offsets, 2, 0, invalid, "a.row_offsets[2] is 0, and must be from 1 to 6");
  expect_found(product, Field::a_offsets, 3, 7, invalid, "a.row_offsets[3] is 7");
  expect_found(product, Field::a_offsets, 3, 5, invalid, "ends with 5, not with 6");
  expect_found(product, Field::a_columns, 4, 3, invalid,
               "a.columns[4], in row 2, is 3, and the matrix has 3");
  expect_found(product, Field::a_columns, 0, -1, invalid, "is -1");
  const math::Matrix wide = math::csr<std::int64_t>(3, 3, 6);
  expect_found(on_triangle(math::spgemm<float>(wide, wide)), Field::b_columns, 5, 1, invalid,
               "an index twice, in row 2 of CSR");
  expect_found(on_triangle(math::sptrsv<float>(six.triangular(lower))), Field::a_columns, 3, 2, invalid,
               "row 2 of the triangle, counted from 0, has more than one entry on the diagonal");
  // The columns of this triangle have the offsets 1 4 6 7, and the rows 1 2 3, 2 3, 3.
  const Sketch fortran = on_triangle(math::spmv<double>(math::csc(3, 3, 6).one_based()));
  expect_found(fortran, Field::a_offsets, 0, 0, invalid, "begins with 0, and the matrix is marked one-based");
  expect_found(fortran, Field::a_offsets, 3, 6, invalid,
               "ends with 6, not with one more than its 6 nonzeros");
  expect_found(fortran, Field::a_columns, 3, 0, invalid,
               "a.columns[3], in column 1, is 0, and the matrix has 3 rows, counted from 1");
  expect_found(fortran, Field::a_columns, 5, 4, invalid, "a.columns[5], in column 2, is 4");
  expect_found({math::lu_solve<float>(square, square)}, Field::pivots, 2, 6, invalid, "pivots[2] is 6");
}

PLIMSOLL_RUN_ON(MathBadInput, math_devices);

TEST(MathElsewhere, IsNotSupported) {
  const Device system = Device::open("system");
  const auto refusal = throws_error(ErrorCode::unsupported, "not supported on this device");
  EXPECT_THAT(([&] { math::Operation{system, math::dot<float>(4)}; }), refusal);
  EXPECT_THAT([&] { math::warm_up(system.default_stream()); }, refusal);
}

}  // namespace
}  // namespace plimsoll::test
