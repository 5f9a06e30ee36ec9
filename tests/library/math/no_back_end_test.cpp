#include "common/labels.hpp"
#include "library/math/math_rig.hpp"

namespace plimsoll::test {
namespace {

using MathWithoutOnemkl = MathRig;

PLIMSOLL_LABEL_SUITE(MathWithoutOnemkl, "own_kernels");

TEST_P(MathWithoutOnemkl, DenseOperationsAreRefusedWhenTheyAreMade) {
  if (!device_.info().vendor.starts_with("NVIDIA")) GTEST_SKIP() << "oneMKL runs on this device";
  const math::Matrix square = math::dense(4, 4);
  const std::size_t held_bytes = device_.statistics().held_bytes;
  for (const math::Description& description :
       {math::gemm<float>(square, square, square), math::dot<double>(4), math::lu<float>(square),
        math::lu_solve<float>(square, square), math::fft<std::complex<float>>({.lengths = {16}})}) {
    EXPECT_THAT(([&] { math::Operation{device_, description}; }),
                throws_error(ErrorCode::unsupported, "does not run on " + device_.info().product));
  }
  EXPECT_EQ(device_.statistics().held_bytes, held_bytes);
  EXPECT_EQ((Job{stream_, sparse_sketch(math::Kind::spmv)}.fault()), "");
  EXPECT_NO_THROW(math::warm_up(stream_));
}

PLIMSOLL_RUN_ON(MathWithoutOnemkl, std::vector<std::string>{"sycl"});

}  // namespace
}  // namespace plimsoll::test
