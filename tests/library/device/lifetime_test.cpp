#include <plimsoll/plimsoll.h>

#include "common/process.hpp"
#include "common/rig.hpp"

namespace plimsoll::test {
namespace {

/// The exit status, and all that the program has written.
std::string outcome_of(const std::string& program, const std::vector<std::string>& environment = {}) {
  const Finished finished = run_program(
      {std::filesystem::path{TEST_PROGRAM_PATH}.replace_filename("lifetime_program"), program}, environment);
  return std::to_string(finished.status) + ": " + finished.out + finished.err;
}

class Exits : public Rig {
 protected:
  std::string outcome(const std::string& program) {
    return outcome_of(program, {"PLIMSOLL_DEVICE=" + driver_->info().name});
  }
};

TEST_P(Exits, LetMovesFinish) {
  // CUDA and HIP need not run the rest of a stream.
  EXPECT_THAT(outcome("exit_under_moves"),
              testing::MatchesRegex(driver_->info().captures_graphs ? "0: (finished\n)?" : "0: finished\n"));
}

TEST_P(Exits, LetCopiesOfGlobalsFinishFromAnyThread) { EXPECT_EQ(outcome("exit_under_copy"), "0: "); }

TEST_P(Exits, DoNotWaitForEverBehindAHeldStream) {
  if (driver_->info().captures_graphs || !driver_->capabilities().waits_side_by_side)
    GTEST_SKIP() << "the driver's own exit may wait for a running task";
  EXPECT_EQ(outcome("exit_behind_gate"), "0: ");
}

PLIMSOLL_RUN_ON(Exits, std::vector<std::string>{"host", "cuda", "opencl", "sycl"});

TEST(ForkedChild, HasItsOwnCopyOfEveryHostArray) {
  EXPECT_EQ(outcome_of("fork"), "0: ");
  EXPECT_EQ(outcome_of("fork", {"PLIMSOLL_MAP_PAGES=0"}), "0: ");
}

TEST(HostPages, LeaveAReusedDescriptorAlone) { EXPECT_EQ(outcome_of("reuse_descriptors"), "0: "); }

TEST(HostMalloc, SaysOnceThatADevicesBudgetDoesNotCoverIt) {
  const auto is_one_notice = testing::MatchesRegex("0: plimsoll: [^\n]*PLIMSOLL_SYSTEM_BUDGET[^\n]*\n");
  EXPECT_THAT(outcome_of("malloc", {"PLIMSOLL_BUDGET=1GiB"}), is_one_notice);
  EXPECT_THAT(outcome_of("malloc_beside_budget"), is_one_notice);
  EXPECT_EQ(outcome_of("malloc"), "0: ");
  EXPECT_EQ(outcome_of("malloc_beside_budget", {"PLIMSOLL_SYSTEM_BUDGET=1GiB"}), "0: ");
}

using Errors = Rig;

TEST_P(Errors, LeaveNoWorkOnOrdinaryHostMemory) {
  const Device device = open(8_MiB);
  const Stream stream = device.make_stream();
  const Block block = device.allocate_block(3_MiB, stream);
  const auto throws = [](auto call) { return [call] { EXPECT_ANY_THROW(std::ignore = call()); }; };
  const std::vector<std::function<void()>> failures{
      throws([&] { return device.allocate_block(1_GiB, stream); }),
      throws([&] { return device.reserve(1_GiB); }),
      throws([&] { return Buffer<char>::uninitialized(1_GiB, stream); }),
      throws([&] { return Buffer{std::vector<char>(9_MiB)}.read(stream); }),
      throws([&] { return SharedRange{0, {device}}; }),
      [&] { EXPECT_ANY_THROW(stream.copy(block, nullptr, 1)); },
      [&] { EXPECT_EQ(plimsoll_synchronize(nullptr), PLIMSOLL_INVALID_ARGUMENT); }};
  for (const auto& failure : failures) {
    const std::vector<char> source(block.bytes, 'a');
    std::vector<char> target(block.bytes + 1);
    stream.enqueue([] { std::this_thread::sleep_for(std::chrono::milliseconds{30}); });
    stream.copy(block, source.data(), block.bytes);
    stream.copy(target.data(), block, block.bytes);
    stream.fill(&target.back(), 'b', 1);
    failure();
    EXPECT_EQ(std::string(target.end() - 2, target.end()), "ab") << &failure - failures.data();
    stream.synchronize();
  }
  device.deallocate(block, stream);
}

TEST_P(Errors, DoNotWaitForOtherWork) {
  const Device device = open(8_MiB);
  const Stream stream = device.make_stream();
  char byte = 0;
  stream.fill(&byte, 'a', 1);
  stream.synchronize();
  const Gate gate{stream};
  const auto start = std::chrono::steady_clock::now();
  EXPECT_THROW(std::ignore = device.allocate_block(1_GiB, stream), OutOfMemory);
  EXPECT_LT(std::chrono::steady_clock::now() - start, std::chrono::seconds{2});
}

PLIMSOLL_RUN_ON(Errors, std::vector<std::string>{"manual", "host", "cuda", "opencl", "sycl"});

TEST(HostErrors, ReachAProgramThatHoldsItsCopiesBack) {
  EXPECT_THAT(outcome_of("error_behind_gate"),
              testing::MatchesRegex("0: plimsoll: [^\n]*Keep their host memory[^\n]*\n"));
}

}  // namespace
}  // namespace plimsoll::test
