#include <set>
#include <sstream>

#include "tracer/programs.hpp"

namespace plimsoll::test {
namespace {

std::vector<Recording::Frame> stack_above_probe(const Recording& recording, const Event& event) {
  auto stack = recording.stack_of(event);
  std::erase_if(stack,
                [](const Recording::Frame& frame) { return frame.module.ends_with("librun_probe.so"); });
  return stack;
}

/// Against what probe_and_print has printed.
void expect_stacks_of_backtrace(const TracedRun& run, std::size_t count) {
  ASSERT_EQ(run.status, 0) << run.err;
  std::map<std::uint64_t, std::vector<std::uint64_t>> printed;
  std::istringstream lines{run.out};
  for (std::uint64_t id = 0, address = 0; lines >> id;) {
    while (lines.peek() != '\n' && lines >> address) printed[id].push_back(address);
  }
  ASSERT_EQ(run.all(Event::Kind::allocate).size(), count);
  for (const Event& event : run.all(Event::Kind::allocate)) {
    const auto stack = stack_above_probe(run, event);
    const auto& expected = printed.at(event.bytes);
    ASSERT_EQ(stack.size(), expected.size()) << "stack " << event.bytes;
    for (std::size_t i = 0; i < stack.size(); ++i) {
      // An instruction of libc's that a signal interrupted is recorded as if it were a call of one byte.
      const std::uint64_t slack = stack[i].module.ends_with("libc.so.6") ? 1 : 0;
      ASSERT_LE(stack[i].address - expected[i], slack) << "frame " << i << " of stack " << event.bytes;
    }
  }
}

TEST(Stacks, AreThoseOfBacktrace) { expect_stacks_of_backtrace(run_traced({scenes, "random"}), 1200); }

TEST(Stacks, FollowOneLibraryThatReplacesAnother) {
  const Words plugins{small_plugin, large_plugin, small_plugin};
  const TracedRun run = run_traced({scenes, "plugins", "./librun_plugin_256.so", plugins[1], plugins[2]}, {},
                                   {"--chdir", PROGRAMS});
  expect_stacks_of_backtrace(run, plugins.size());
  for (const Event& event : run.all(Event::Kind::allocate)) {
    EXPECT_TRUE(
        std::filesystem::equivalent(stack_above_probe(run, event).at(0).module, plugins[event.bytes - 1]));
  }
}

TEST(Stacks, AreRecordedOnce) {
  const TracedRun run = run_traced({scenes, "branches", "1000", "8", "3"});
  std::set<std::uint64_t> stacks;
  for (const Event& event : run.all(Event::Kind::allocate)) stacks.insert(event.stack);
  EXPECT_EQ(stacks.size(), 8);
  EXPECT_LT(run.all(Event::Kind::frame).size(), 50);
}

TEST(Stacks, KeepTheInnerEndOfADeepOne) {
  const TracedRun run = run_traced({scenes, "branches", "1", "1", "5000"});
  const auto stack = stack_above_probe(run, run.all(Event::Kind::allocate).at(0));
  ASSERT_THAT(stack.size(), testing::AllOf(testing::Gt(240), testing::Le(256)));
  EXPECT_THAT(stack.back().function, HasSubstr("branch"));
}

TEST(Stacks, TakeBoundedMemory) {
  const auto peak_kib_with = [](const std::string& stacks) {
    const Scratch folder;
    const std::string out = run_script(folder, R"("$plimsoll" run -q "$scenes" memory )" + stacks).out;
    return std::stoul(out.substr(out.find_first_of("0123456789")));
  };
  // The first has half a million frames.
  EXPECT_LT(peak_kib_with("250000 250000 18"), peak_kib_with("1 1 18") + 6000);
}

/// PLIMSOLL_TEST_PYTHON names another interpreter than the system's.
TEST(Stacks, HavePythonsFramesInPlaceOfItsOwn) {
  const char* chosen = std::getenv("PLIMSOLL_TEST_PYTHON");
  const TracedRun run = run_traced({chosen != nullptr ? chosen : "python3", TESTS "/frames.py",
                                    PROGRAMS "/librun_probe.so", small_plugin});
  ASSERT_EQ(run.status, 0) << run.err;
  ASSERT_GT(run.all(Event::Kind::allocate).size(), 300);
  std::istringstream printed{run.out};
  for (const Event& event : run.all(Event::Kind::allocate)) {
    std::string names;
    for (const auto& [module, address, function, file, line] : run.stack_of(event)) {
      ASSERT_THAT(function, Not(HasSubstr("_PyEval_")));
      if (function == "call_back") names += " call_back";
      if (module.empty() && function != "probe") {
        names.append(" ").append(function).append("@").append(file).append(":").append(std::to_string(line));
      }
    }
    std::string expected;
    std::getline(printed, expected);
    ASSERT_EQ(names, ' ' + expected);
  }
}

}  // namespace
}  // namespace plimsoll::test
