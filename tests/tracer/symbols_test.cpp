#include "command/symbols/symbols.hpp"

#include <random>

#include "tracer/programs.hpp"

namespace plimsoll::test {
namespace {

/// A copy of the plugin, and the return addresses in its hidden and its exported function.
class Symbols : public testing::Test {
 protected:
  void SetUp() override {
    const TracedRun run = run_traced({scenes, "plugins", small_plugin});
    for (const Recording::Frame& frame : run.stack_of(run.all(Event::Kind::allocate).at(0))) {
      if (frame.module == small_plugin) addresses_.push_back(frame.address);
    }
    for (const Event& module : run.all(Event::Kind::module)) {
      if (module.text.ends_with(small_plugin)) build_id_ = module.text.substr(0, module.text.find('\t'));
    }
    ASSERT_EQ(build_id_.size(), 40);
  }

  void change(const std::string& script) const { ASSERT_EQ(run_script(folder_, script).status, 0); }

  [[nodiscard]] Words look_up() const {
    Words found;
    for (const auto& places : detail::look_up_symbols(path_, build_id_, addresses_)) {
      std::string& text = found.emplace_back();
      for (const auto& [function, file, line] : places) {
        text += function +
                (line == 0 ? "" : " " + file.substr(file.rfind('/') + 1) + ":" + std::to_string(line)) + ";";
      }
    }
    return found;
  }

  const Words in_full_{"inlined plugin.c:2;hidden plugin.c:8;", "call_back plugin.c:13;"};
  const Scratch folder_;
  const std::string path_ = folder_.write("a b.so", read_file(small_plugin));
  std::string build_id_;
  std::vector<std::uint64_t> addresses_;
};

TEST_F(Symbols, GiveLinesAndInlinedCalls) { EXPECT_EQ(look_up(), in_full_); }

TEST_F(Symbols, OfAStrippedFileAreNeverGuessed) {
  change("strip --strip-debug *.so");
  EXPECT_THAT(look_up(), ElementsAre("hidden;", "call_back;"));
  change("strip *.so");
  EXPECT_THAT(look_up(), ElementsAre("", "call_back;"));
}

TEST_F(Symbols, ComeFromASeparateFileOfTheSameBuild) {
  change("objcopy --only-keep-debug *.so a.debug && objcopy --strip-all --add-gnu-debuglink=a.debug *.so");
  EXPECT_EQ(look_up(), in_full_);
  (void)folder_.write("a.debug", read_file(large_plugin));
  EXPECT_THAT(look_up(), ElementsAre("", "call_back;"));
}

TEST_F(Symbols, OfAChangedFileAreNotTrusted) {
  (void)folder_.write("a b.so", read_file(large_plugin));
  EXPECT_THAT(look_up(), ElementsAre("", ""));
  change("rm *.so && mkfifo 'a b.so'");
  EXPECT_THAT(look_up(), ElementsAre("", ""));
}

TEST_F(Symbols, SurviveDamage) {
  change("strip --strip-debug *.so");
  const std::string whole = read_file(path_);
  std::mt19937 random{1};
  int named = 0;
  for (int round = 0; round < 500; ++round) {
    std::string bytes = whole;
    // The headers lie at both ends.
    for (int i = 0; i < 40; ++i)
      bytes[(bytes.size() - 3000 + (random() % 4000)) % bytes.size()] = static_cast<char>(random());
    if (round % 10 == 0) bytes.resize(random() % bytes.size());
    (void)folder_.write("a b.so", bytes);
    const Words found = look_up();
    ASSERT_EQ(found.size(), 2);
    named += found[1] == "call_back;" ? 1 : 0;
  }
  EXPECT_THAT(named, testing::AllOf(testing::Gt(0), testing::Lt(500)));
}

TEST(SymbolRecords, AreDemangledAndNeedNoOtherTool) {
  const TracedRun run = run_traced({scenes, "branches", "1", "1", "1"}, {}, {"PATH=/absent"});
  const Recording::Frame caller = run.stack_of(run.all(Event::Kind::allocate).at(0)).at(1);
  EXPECT_THAT(caller.function, HasSubstr("::branch(unsigned long, "));
  EXPECT_THAT(caller.file, testing::EndsWith("tests/tracer/program.cpp"));
}

}  // namespace
}  // namespace plimsoll::test
