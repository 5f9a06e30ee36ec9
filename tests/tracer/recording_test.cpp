#include <elf.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <set>

#include "tracer/programs.hpp"

namespace plimsoll::test {
namespace {

std::string write_program(const Scratch& folder, const std::string& name, const std::string& contents) {
  std::string path = folder.write(name, contents);
  chmod(path.c_str(), 0755);
  return path;
}

void expect_untraceable(const std::string& program, int status, const std::string& reason) {
  const TracedRun run = run_traced({program});
  EXPECT_EQ(run.status, status);
  EXPECT_THAT(run.err, HasSubstr(reason));
  ASSERT_EQ(run.all(Event::Kind::notice).size(), 1);
  EXPECT_THAT(run.all(Event::Kind::notice)[0].text, HasSubstr(reason));
}

TEST(Recording, FollowsChildren) {
  const TracedRun run = run_traced({scenes, "children"});
  std::map<std::uint64_t, std::set<std::uint64_t>> by_process;
  for (const Event& event : run.all(Event::Kind::allocate)) by_process[event.process].insert(event.bytes);
  EXPECT_THAT(
      by_process,
      ElementsAre(testing::Pair(testing::_, ElementsAre(1, 4)), testing::Pair(testing::_, ElementsAre(2)),
                  testing::Pair(testing::_, ElementsAre(3)), testing::Pair(testing::_, ElementsAre(5))));
}

TEST(Recording, StopsWhenTheFileCannotGrow) {
  const TracedRun run =
      run_traced({scenes, "branches", "100000", "1", "1"}, {}, {"prlimit", "--fsize=100000"});
  EXPECT_EQ(run.status, 0);
  EXPECT_EQ(run.out, "done\n");
  EXPECT_THAT(run.err, HasSubstr("the recording stops"));
  EXPECT_THAT(probed_bytes(run).size(), testing::AllOf(testing::Gt(100), testing::Lt(100000)));
  EXPECT_EQ(run.all(Event::Kind::notice).size(), 1);
  EXPECT_EQ(run.all(Event::Kind::exit).size(), 1);
}

TEST(Recording, LeavesHalfOfTheDisk) {
  const Scratch folder;
  const Finished run =
      run_script(folder, R"(DISK_PAGES=64 "$plimsoll" run -q -o trace "$scenes" branches 100000 1 1)");
  EXPECT_EQ(run.status, 0);
  EXPECT_EQ(run.out, "done\n");
  EXPECT_THAT(run.err, HasSubstr("half of the disk's free space"));
  // `plimsoll run` then adds a page or two of its own.
  EXPECT_LE(read_file(folder.path("trace")).size(), 34 * 4096);
  EXPECT_GT(probed_bytes(Recording{folder.path("trace")}).size(), 100);
}

TEST(Recording, IsDoneWithoutIfThereIsNoRoomAtAll) {
  const TracedRun run = run_traced({scenes, "branches", "10", "1", "1"}, {}, {"prlimit", "--fsize=2000"});
  EXPECT_EQ(run.status, 0);
  EXPECT_EQ(run.out, "done\n");
  EXPECT_THAT(run.err, HasSubstr("without being recorded"));
}

TEST(Untraceable, StaticProgram) {
  expect_untraceable(PROGRAMS "/run_static", 5, "it is linked statically");
  const Scratch folder;
  expect_untraceable(write_program(folder, "script", "#! " PROGRAMS "/run_static -x\n"), 5,
                     "its interpreter");
}

TEST(Untraceable, OtherArchitecture) {
  std::string bytes = read_file(PROGRAMS "/run_static");
  bytes[offsetof(Elf64_Ehdr, e_machine)] = EM_VAX;
  const Scratch folder;
  expect_untraceable(write_program(folder, "foreign", bytes), 126, "another architecture");
}

TEST(Untraceable, SetuidProgram) {
  const Scratch folder;
  const std::string program = write_program(folder, "true", read_file("/bin/true"));
  constexpr uid_t nobody = 65534;
  struct statvfs mount{};
  if (statvfs(program.c_str(), &mount) != 0 || (mount.f_flag & ST_NOSUID) != 0 || getuid() != 0 ||
      chown(program.c_str(), nobody, getgid()) != 0) {
    GTEST_SKIP()
        << "only root can make a program that is setuid to another user, where the file system allows it";
  }
  chmod(program.c_str(), 04755);
  expect_untraceable(program, 0, "setuid");
}

}  // namespace
}  // namespace plimsoll::test
