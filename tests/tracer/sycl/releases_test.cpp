// Each release of oneAPI gets its own module, or else an error that names it.

#include "common/labels.hpp"
#include "tracer/observation.hpp"

namespace plimsoll::test {
namespace {

PLIMSOLL_LABEL_SUITE(Releases, "sycl");

constexpr const char* with_old_libsycl = "LD_PRELOAD=" OLD_LIBSYCL_PATH;

TEST(Releases, TheLibraryWorksWithTheProgramsQueue) {
  const Finished finished = run_program({scene_program(), "own_queue"});
  EXPECT_EQ(finished.out, "count 1\nlibsycl is loaded 1 time\n") << finished.err;
}

TEST(Releases, AQueueIsRefusedOnceTwoReleasesAreLoaded) {
  const Finished finished = run_program({scene_program(), "second_release", OLD_LIBSYCL_PATH});
  EXPECT_EQ(finished.status, 1);
  EXPECT_THAT(finished.err, HasSubstr("may belong to libsycl.so.7 of oneAPI 2024"));
}

TEST(Releases, TheLibraryNamesOneThatItDoesNotSupport) {
  const Finished listed = run_program({"env", with_old_libsycl, plimsoll_path(), "devices"});
  EXPECT_THAT(listed.out, HasSubstr("the program has loaded libsycl.so.7 of oneAPI 2024"));
  const Finished chosen = run_program({"env", with_old_libsycl, "PLIMSOLL_DRIVERS=sycl", plimsoll_path(),
                                       "workspace", "--device", "auto", "fft", "--size", "8"});
  EXPECT_NE(chosen.status, 0);
  EXPECT_THAT(chosen.err, HasSubstr("libsycl.so.7"));
}

TEST(Releases, ARunNamesOneThatItCannotTrace) {
  const Observation seen = observe({"sh", "-c", "LD_PRELOAD=$LD_PRELOAD:" OLD_LIBSYCL_PATH " exec /bin/true"},
                                   {"--budget", "1MiB"});
  EXPECT_EQ(seen.status, 0);
  EXPECT_THAT(
      seen.err,
      HasSubstr("cannot be traced or limited, because the program has loaded libsycl.so.7 of oneAPI 2024"));
  EXPECT_EQ(seen.count_of(Event::Notice::blind), 1);
}

}  // namespace
}  // namespace plimsoll::test
