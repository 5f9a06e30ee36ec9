#pragma once

#include <cstdlib>
#include <iostream>
#include <plimsoll/math.hpp>

#include "math/harness/trial.hpp"
#include "support/rig.hpp"

namespace plimsoll::test {

inline const std::vector<std::string> math_devices{"host", "cuda", "sycl"};
constexpr std::array all_scalars{math::Scalar::float32, math::Scalar::float64, math::Scalar::complex64,
                                 math::Scalar::complex128};

/// Runs a test on the first device of one driver, which all tests share, as vendors' libraries start slowly.
class MathRig : public testing::TestWithParam<std::string> {
 protected:
  /// With this many seeds each case runs once. With fewer a share of them does, and with more they repeat.
  static constexpr std::int64_t usual_seeds = 12;

  void SetUp() override {
    try {
      device_ = Device::open(GetParam() == "host" ? "host" : GetParam() + ":0");
    } catch (const Error& error) {
      GTEST_SKIP() << "lacks its device: " << error.what();
    }
    stream_ = device_.make_stream();
    live_bytes_ = device_.statistics().live_bytes;
  }

  void TearDown() override {
    if (!device_) return;
    for (const auto& [what, count] : failures_) ADD_FAILURE() << what << " failed in " << count << " cases";
    stream_.synchronize();
    EXPECT_EQ(device_.statistics().live_bytes, live_bytes_) << "something was left in the heap";
  }

  /// Examines what `make` sketches, as often as the seeds say. Only the first failures of each scalar and
  /// algorithm are told in full. PLIMSOLL_TEST_VERBOSE names each case before it runs, to find a crash.
  void examine_case(const std::function<Sketch(Dice&)>& make) {
    const char* given = std::getenv("PLIMSOLL_TEST_SEEDS");
    const std::int64_t seeds = given != nullptr ? std::stol(given) : usual_seeds;
    const std::uint64_t number = ++case_count_ << 20U;
    for (std::int64_t seed = Dice{number}.between(0, usual_seeds - 1); seed < seeds; seed += usual_seeds) {
      Dice dice{number + seed + 1};
      const Sketch sketch = make(dice);
      if (std::getenv("PLIMSOLL_TEST_VERBOSE") != nullptr) std::cerr << describe(sketch) << '\n';
      for (const auto& [algorithm, text] : examine(stream_, sketch, number + seed)) {
        const std::string what = std::string{math::name_of(sketch.description.kind)} + " " +
                                 name_of(sketch.description.scalar) + " " + algorithm;
        if (++failures_[what] <= 3) ADD_FAILURE() << text;
      }
    }
  }

  static Choices any_choices(Dice& dice) { return Choices{dice.between(0, INT32_MAX)}; }

  Device device_;
  Stream stream_;

 private:
  std::size_t live_bytes_ = 0;
  std::uint64_t case_count_ = 0;
  std::map<std::string, int> failures_;
};

}  // namespace plimsoll::test
