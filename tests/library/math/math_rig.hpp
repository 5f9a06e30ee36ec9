#pragma once

#include <cstdlib>
#include <iostream>
#include <plimsoll/math.hpp>

#include "common/rig.hpp"
#include "library/math/harness/trial.hpp"

namespace plimsoll::test {

inline const std::vector<std::string> math_devices{"host", "cuda", "sycl"};
constexpr std::array all_scalars{math::Scalar::float32, math::Scalar::float64, math::Scalar::complex64,
                                 math::Scalar::complex128};

/// A sparse operation on square matrices with five entries in a row, and with 32-bit indices.
inline Sketch sparse_sketch(math::Kind kind, math::Transpose how = math::Transpose::none,
                            std::int64_t size = 300) {
  Dice dice{1};
  Choices choices{2 * static_cast<std::int64_t>(how)};
  const auto pattern = [&] { return random_pattern(size, size, dice, [](std::int64_t) { return 5; }); };
  Table a = pattern();
  Sketch sketch = sketch_on(kind, math::Scalar::float64, std::move(a), pattern(), 3, choices, dice);
  sketch.is_shifted = false;
  return sketch;
}

inline std::size_t total_of(const math::Needs& needs) { return needs.scratch_bytes + needs.state_bytes; }

inline math::Needs leanest_of(const math::Operation& operation) {
  return std::ranges::min(operation.algorithms(), {}, total_of);
}

/// A problem on a device, and its operation.
struct Job {
  Job(const Stream& stream, const Sketch& sketch, const math::Options& options = {}, std::uint64_t seed = 1)
      : problem{pose(sketch, seed)},
        trial{stream, problem},
        operation{stream.device(), sketch.description, options} {}

  /// Runs from the start, and returns what is wrong.
  std::string fault(const math::Workspace& workspace = {}) {
    trial.load(problem);
    trial.run(operation, workspace);
    return trial.fault();
  }

  Problem problem;
  Trial trial;
  math::Operation operation;
};

/// Runs a test on the first device of one driver, which all tests share, as vendors' libraries start slowly.
class MathRig : public testing::TestWithParam<std::string> {
 protected:
  /// With this many seeds each case runs once. With fewer a share of them does, and with more they repeat.
  static constexpr std::int64_t usual_seeds = 12;

  static std::int64_t seed_count() {
    const char* given = std::getenv("PLIMSOLL_TEST_SEEDS");
    return given != nullptr ? std::stol(given) : usual_seeds;
  }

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
    const std::int64_t seeds = seed_count();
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

  /// Beyond those at the start of the test.
  [[nodiscard]] std::size_t live_bytes() const { return device_.statistics().live_bytes - live_bytes_; }

  [[nodiscard]] std::size_t held_by(std::string_view label) const {
    const std::vector<Holder> holders = device_.holders();
    const auto holder = std::ranges::find(holders, label, &Holder::label);
    return holder == holders.end() ? 0 : holder->live_bytes;
  }

  /// Keeps the stream busy for a while, so that what is queued next is still pending.
  static void delay(const Stream& stream) {
    stream.enqueue([] { std::this_thread::sleep_for(std::chrono::milliseconds{20}); });
  }

  Device device_;
  Stream stream_;

 private:
  std::size_t live_bytes_ = 0;
  std::uint64_t case_count_ = 0;
  std::map<std::string, int> failures_;
};

}  // namespace plimsoll::test
