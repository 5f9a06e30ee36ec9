#include "command/replay/replay.hpp"

#include <filesystem>

#include "command/replay/verifier.hpp"
#include "common/rig.hpp"

namespace plimsoll::test {
namespace {

using Verification = Rig;
using RecordedWorkloads = Rig;

TEST_P(Verification, NoticesAChangeAtEitherEndAndInEveryPage) {
  const Device device = open();
  const Stream stream = device.make_stream();
  Array<char> block{device, 7_MiB + 3, stream, {.alignment = 2_MiB}};
  const Range range{detail::address_of(block.data()), block.size()};
  for (const std::size_t offset : {0UL, 2_MiB, 4_MiB + 7, 6_MiB, 7_MiB + 2}) {
    detail::Verifier verifier{*driver_, {stream.native()}};
    verifier.stamp(range, 9, stream.native());
    verifier.check(range, 9, stream.native());
    EXPECT_NO_THROW(verifier.flush());
    write(stream, block.data() + offset, 1, 0);
    verifier.check(range, 9, stream.native());
    EXPECT_THAT([&] { verifier.flush(); }, throws_error(ErrorCode::corruption, "event 9")) << offset;
  }
}

TEST_P(Verification, StaysInsideTinyBlocks) {
  const Device device = open(std::nullopt, true);
  const Stream stream = device.make_stream();
  detail::Verifier verifier{*driver_, {stream.native()}};
  for (std::size_t bytes = 1; bytes < 20; ++bytes) {
    Array<char> guarded{device, bytes, stream};
    const Range range{detail::address_of(guarded.data()), bytes};
    verifier.stamp(range, bytes, stream.native());
    verifier.check(range, bytes, stream.native());
    EXPECT_NO_THROW(verifier.flush());
  }
}

PLIMSOLL_RUN_ON(Verification, std::vector<std::string>{"manual", "host", "cuda"});

TEST_P(RecordedWorkloads, KeepTheirContentsWithinOnePercentOfTheirLiveBytes) {
  if (gpu_ != nullptr) GTEST_SKIP() << "too slow for the stand-in's checks";
  std::size_t count = 0;
  for (const auto& file : std::filesystem::directory_iterator{SOURCE_DIRECTORY "/bench/traces"}) {
    if (file.path().extension() != ".gz") continue;
    const detail::Workload workload = detail::load_workload(file.path());
    const std::size_t budget_bytes = workload.peak_live_bytes + (workload.peak_live_bytes / 100);
    const auto result = detail::replay(workload, driver_, {.device = {budget_bytes}, .verify = true});
    EXPECT_EQ(result.failure, std::nullopt) << file.path();
    EXPECT_EQ(result.statistics.peak_live_bytes, workload.peak_live_bytes);
    EXPECT_LE(result.statistics.peak_held_bytes, budget_bytes);
    ++count;
  }
  EXPECT_GT(count, 0U);
}

PLIMSOLL_RUN_ON(RecordedWorkloads, std::vector<std::string>{"host", "cuda"});

}  // namespace
}  // namespace plimsoll::test
