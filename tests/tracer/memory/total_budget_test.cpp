// What --total-budget promises on every API. policy_test.cpp says which program plays the scripts.

#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "tracer/observation.hpp"

namespace plimsoll::test {
namespace {

/// The sizes leave room for the contexts of a real GPU, which count too.
class TotalBudget : public testing::Test {
 protected:
  /// Runs a shell's lines in the scratch folder, where `play SCRIPT` starts the program.
  Observation run(const std::string& lines,
                  Words options = {"--total-budget", std::to_string(64 * unit_bytes())}) {
    const char* const more = std::getenv("PLIMSOLL_TEST_OPTIONS");
    std::istringstream words{more != nullptr ? more : ""};
    for (std::string word; words >> word;) options.push_back(word);
    const std::string start = R"(cd "$1"; play() { "$0" script "$1"; }; )";
    Observation seen = observe({"sh", "-c", start + lines, scene_program(), scratch_.path("")}, options);
    EXPECT_EQ(seen.status, 0) << seen.err;
    return seen;
  }

  /// Returns the step that asks for so many sixty-fourths of the total.
  static std::string ask(std::size_t units) { return fmt::format("+{}", units * unit_bytes() / mib); }
  static std::size_t unit_bytes() {
    return std::getenv("PLIMSOLL_TEST_HAS_CONTEXTS") != nullptr ? 512 * mib : mib;
  }

  Scratch scratch_;
};

TEST_F(TotalBudget, IsSharedAndWhatOneFreesAnotherGets) {
  const Observation seen =
      run(fmt::format("play '{0} >held <tried -0 >freed <done' & "
                      "play '<held total {0} {1} >tried <freed {0} >done'; wait",
                      ask(40), ask(12)));
  EXPECT_EQ(seen.out, fmt::format("granted {} refused granted granted ", 64 * unit_bytes() / mib));
  EXPECT_EQ(seen.err, "");
}

TEST_F(TotalBudget, LeavesEachProcessItsOwnBudget) {
  const Observation seen = run(
      fmt::format(
          "play '{0} {1} >first <done' & play '<first {1} >second <done' & play '<second {1} >done'; wait",
          ask(36), ask(24)),
      {"--total-budget", std::to_string(64 * unit_bytes()), "--budget", std::to_string(32 * unit_bytes())});
  EXPECT_EQ(seen.out, "refused granted granted refused ");
}

TEST_F(TotalBudget, GetsAKilledProcessesShareBackThoughItsChildLives) {
  const Observation seen =
      run(fmt::format("play '<ended {0} >done' & play '{0} ~done kill'; touch ended; wait", ask(48)));
  EXPECT_EQ(seen.out, "granted granted ");
}

TEST_F(TotalBudget, GrantsExactlyWhatFitsToProcessesThatRace) {
  const Observation seen =
      run(fmt::format("for n in 1 2 3; do play \">ready$n <go {0} {0} {0} {0} >full$n <done\" & done; "
                      "play '<ready1 <ready2 <ready3 >go <full1 <full2 <full3 >done'; wait",
                      ask(11)));
  std::istringstream words{seen.out};
  EXPECT_EQ(std::count(std::istream_iterator<std::string>{words}, {}, "granted"), 5) << seen.out;
}

TEST_F(TotalBudget, IsCountedInAPrivateFileThatGoesWithTheRun) {
  const Observation seen = run(R"(stat -c '%a %n' "$PLIMSOLL_RUN_TOTAL_PATH" | tr -d '\n')");
  ASSERT_THAT(seen.out, testing::StartsWith("600 /"));
  EXPECT_FALSE(std::filesystem::exists(seen.out.substr(4)));
}

TEST_F(TotalBudget, StillLimitsAProcessThatCannotReachTheFileAndSaysSo) {
  const Observation seen = run(fmt::format("rm \"$PLIMSOLL_RUN_TOTAL_PATH\"; play '{0} {0}'", ask(40)));
  EXPECT_EQ(seen.out, "granted refused ");
  EXPECT_THAT(seen.err, HasSubstr("cannot share --total-budget"));
}

}  // namespace
}  // namespace plimsoll::test
