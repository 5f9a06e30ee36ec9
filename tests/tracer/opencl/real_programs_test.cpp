// Debian's own builds of programs that know nothing of Plimsoll. scripts/install-runtimes installs them.

#include "common/labels.hpp"
#include "tracer/observation.hpp"

namespace plimsoll::test {
namespace {

/// With the words by which ctest knows a skipped test.
#define PLIMSOLL_NEEDS(check)                                          \
  if (run_program({"sh", "-c", check}).status != 0) {                  \
    GTEST_SKIP() << "it lacks its device or its program: " << (check); \
  }

PLIMSOLL_LABEL_SUITE(RealPrograms, "pocl");

TEST(RealPrograms, ClFftsClient) {
  PLIMSOLL_NEEDS("command -v clFFT-client")
  constexpr std::uint64_t data_bytes = std::uint64_t{1024} * 64 * 2 * sizeof(float);
  const Words command{"clFFT-client", "--cpu", "--lenX", "1024", "--batchSize", "64", "--outPlace"};
  const Observation seen = observe(command);
  EXPECT_EQ(seen.status, 0) << seen.err;
  EXPECT_THAT(seen.out, HasSubstr("PASS"));
  // The input and the output, and the library's own constants.
  EXPECT_THAT(seen.bytes_of(Event::Kind::allocate), ElementsAre(data_bytes, data_bytes, testing::Lt(1024)));
  EXPECT_EQ(seen.all(Event::Kind::free).size(), 3);
  EXPECT_THAT(seen.copies(), Contains(Pair(Event::Direction::from_device, data_bytes)).Times(1));
  EXPECT_THAT(seen.labels_of(Event::Kind::submit), Contains("fft_fwd"));
  EXPECT_THAT(seen.alarms(), IsEmpty());

  EXPECT_THAT(observe(command, {"--budget", "768KiB"}).alarms(), ElementsAre("out_of_memory"));
  EXPECT_THAT(observe(command, {"--budget", "768KiB", "--overflow", "host"}).out, HasSubstr("PASS"));
}

TEST(RealPrograms, Clpeak) {
  PLIMSOLL_NEEDS("command -v clpeak")
  const Observation seen = observe({"clpeak", "--kernel-latency"});
  EXPECT_THAT(seen.out, HasSubstr("Kernel launch latency")) << seen.err;
  EXPECT_EQ(seen.all(Event::Kind::allocate).size(), 2);
  EXPECT_EQ(seen.all(Event::Kind::free).size(), 2);
  EXPECT_EQ(seen.all(Event::Kind::submit).size(), 20'002);
  EXPECT_EQ(seen.commands_left(), 0);
  EXPECT_EQ(seen.objects_left(), 0);
  EXPECT_THAT(seen.alarms(), IsEmpty());
}

TEST(RealPrograms, PyOpenCl) {
  PLIMSOLL_NEEDS("/usr/bin/python3 -c 'import pyopencl'")
  const Scratch cache;
  const Words environment{"XDG_CACHE_HOME=" + cache.path("")};
  const Observation seen = observe({"/usr/bin/python3", ARRAYS_SCRIPT_PATH}, {}, environment);
  EXPECT_EQ(seen.out, "41\n") << seen.err;
  EXPECT_EQ(seen.bytes_of(Event::Kind::allocate), std::vector(41, mib));
  EXPECT_EQ(seen.all(Event::Kind::free).size(), 41);
  EXPECT_EQ(seen.report.at("peak_live_bytes"), 3 * mib);
  EXPECT_THAT(seen.alarms(), IsEmpty());

  const Observation keeping = observe({"/usr/bin/python3", ARRAYS_SCRIPT_PATH, "keep"}, {}, environment);
  EXPECT_THAT(keeping.alarms(), Contains("leak"));
  EXPECT_THAT(keeping.finding("leak").at("site"), HasSubstr("arrays.py:16"));
}

}  // namespace
}  // namespace plimsoll::test
