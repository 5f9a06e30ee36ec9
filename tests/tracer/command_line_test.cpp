#include "support/base/command_line.hpp"

#include "tracer/programs.hpp"

namespace plimsoll::test {
namespace {

TEST(MaskedCommandLine, HidesWhatLooksSecret) {
  const std::vector<std::pair<Words, std::string>> cases{
      {{"a", "--password=x y", "b"}, "a --password=*** b"},
      {{"--hf-token", "x", "b"}, "--hf-token *** b"},
      {{"env", "AWS_SECRET_ACCESS_KEY=x/y", "b"}, "env AWS_SECRET_ACCESS_KEY=*** b"},
      {{"db://me:x@y@example.org/a@b"}, "db://***@example.org/a@b"},
      {{"https://example.org/?a=1&sig=x"}, "'https://example.org/?a=1&sig=***'"},
      {{"sh", "-c", "a --token \"x y\" KEY=x b"}, "sh -c 'a --token *** KEY=*** b'"},
      {{"sh", "-c", "KEY=x b"}, "sh -c KEY=***"},
      {{R"({"apiKey": "x", "n": 1})"}, R"('{"apiKey": ***, "n": 1}')"},
      {{"-H", "Authorization: Basic x"}, "-H 'Authorization: ***'"},
      {{"hf_AAAAbbbbCCCCddddEEEE"}, "***"}};
  for (const auto& [words, line] : cases) EXPECT_EQ(detail::masked_command_line(words), line);
}

TEST(MaskedCommandLine, KeepsTheRest) {
  EXPECT_EQ(
      detail::masked_command_line(Words{"--max-tokens", "5", "--tokenizer=a", "--auth", "--n", "", "it's"}),
      R"(--max-tokens 5 --tokenizer=a --auth --n '' 'it'\''s')");
  EXPECT_LT(detail::masked_command_line(Words(100, std::string(100'000, 'a'))).size(), 5000);
}

TEST(RunOptions, BadOnesStartNothing) {
  const Scratch folder;
  for (const std::string options :
       {"--budget lots", "--budget ''", "--budget 101%", "--overflow disk", "--host-limit 1g",
        "--max-in-flight 0", "--overflow host --host-limit x", "--max-in-flight -1", "--max-in-flight 1.5",
        "--legacy-ipc", "--no-free-wait", "--what", "--output ''", "--output .", "--output no/folder"}) {
    const Finished run = run_script(folder, "\"$plimsoll\" run " + options + " -- touch started");
    EXPECT_EQ(run.status, 2) << options;
    EXPECT_THAT(run.err, Not(IsEmpty())) << options;
  }
  EXPECT_EQ(run_script(folder, "\"$plimsoll\" run --").status, 2);
  EXPECT_TRUE(std::filesystem::is_empty(folder.path("")));
}

TEST(RunOptions, BecomeFactsWithoutSecrets) {
  const TracedRun run = run_traced(
      {scenes, "probe", "1", "--token", "hunter2"},
      {"--budget", "80%", "--overflow", "host", "--host-limit", "1g", "--max-in-flight", "9"}, {"A=hunter2"});
  auto facts = run.facts();
  EXPECT_THAT((Words{facts["budget"], facts["overflow"], facts["host limit"], facts["max in flight"]}),
              ElementsAre("80%", "host", "1 GiB", "9"));
  EXPECT_THAT(facts["OS"], HasSubstr("Linux"));
  ASSERT_EQ(run.all(Event::Kind::process).size(), 2);
  for (const Event& process : run.all(Event::Kind::process))
    EXPECT_THAT(process.text, EndsWith("probe 1 --token ***"));
  for (const Event& event : run.events) EXPECT_THAT(event.text, Not(HasSubstr("hunter2")));
}

TEST(RunOutput, ByDefaultIsNewAndIsNamed) {
  const Scratch folder;
  const Finished run =
      run_script(folder, "echo $$; echo old >plimsoll-true-$$.trace; exec \"$plimsoll\" run true");
  const std::string stem = "plimsoll-true-" + run.out.substr(0, run.out.size() - 1);
  EXPECT_EQ(read_file(folder.path(stem + ".trace")), "old\n");
  EXPECT_THAT(run.err, HasSubstr(stem + "-1.trace"));
  EXPECT_EQ(Recording{folder.path(stem + "-1.trace")}.all(Event::Kind::exit).size(), 1);
}

TEST(RunOutput, IsOneForEachRank) {
  const std::vector<std::tuple<Words, std::string, std::string>> cases{
      {{"OMPI_COMM_WORLD_RANK=3", "OMPI_COMM_WORLD_SIZE=4"}, "t.trace", "t.rank3.trace"},
      {{"RANK=3", "WORLD_SIZE=4", "SLURM_PROCID=0", "SLURM_STEP_NUM_TASKS=2"}, "%r-100%%", "3-100%"},
      {{"SLURM_PROCID=3", "SLURM_STEP_NUM_TASKS=4"}, "t", "t.rank3"}};
  for (auto [variables, pattern, name] : cases) {
    const Scratch folder;
    variables.emplace_back("LOCAL_RANK=1");
    run_script(folder, "\"$plimsoll\" run --output " + pattern + " true", variables);
    auto facts = Recording{folder.path(name)}.facts();
    EXPECT_THAT((Words{facts["rank"], facts["local rank"], facts["ranks"]}), ElementsAre("3", "1", "4"))
        << name;
  }
  // A batch script is no rank, and its trace keeps its name.
  EXPECT_FALSE(run_traced({"true"}, {}, {"SLURM_PROCID=0", "SLURM_NTASKS=4"}).events.empty());
}

TEST(RunOfALauncher, RecordsTheRanksWithinIt) {
  const TracedRun run = run_traced({"env", "PMI_RANK=2", "PMI_SIZE=3", scenes, "probe", "1"});
  EXPECT_THAT(run.all(Event::Kind::fact), testing::Contains(testing::Field(&Event::text, "rank\t2")));
}

TEST(RunEnvironment, IsAddedTo) {
  const std::string tracer = TRACER_PATH;
  EXPECT_EQ(run_traced({"printenv", "LD_PRELOAD", "OPENCL_LAYERS", "XPTI_SUBSCRIBERS", "UR_ENABLE_LAYERS",
                        "XPTI_FRAMEWORK_DISPATCHER"},
                       {},
                       {"LD_PRELOAD=libm.so.6", "OPENCL_LAYERS=a:b", "XPTI_SUBSCRIBERS=c",
                        "UR_ENABLE_LAYERS=UR_LAYER_TRACING,d", "XPTI_FRAMEWORK_DISPATCHER=e"})
                .out,
            "libm.so.6:" + tracer + "\na:b:" + tracer + "\nc," + tracer + "\nd,UR_LAYER_TRACING\ne\n");
}

TEST(RunEnvironment, NamesATracerUnderAnyPrefix) {
  const Scratch folder;
  const Finished run = run_script(folder, R"(p='a b:c,$LIB' && mkdir -p "$p/bin" "$p/lib/plimsoll" &&
      cp "$plimsoll" "$p/bin" && cp "$tracer" "$p/lib/plimsoll" &&
      TMPDIR=$PWD "./$p/bin/plimsoll" run -q -o trace "$scenes" probe 9)",
                                  {"tracer=" TRACER_PATH});
  EXPECT_EQ(run.err, "");
  EXPECT_THAT(probed_bytes(Recording{folder.path("trace")}), ElementsAre(9));
}

TEST(RunWithinARun, KeepsItsLimitsAndTellsIt) {
  const Scratch folder;
  const TracedRun outer = run_traced({plimsoll_path(), "run", "-q", "-o", folder.path("inner"), "--", "sh",
                                      "-c", R"("$0" probe 9; echo "$LD_PRELOAD")", scenes},
                                     {"--budget", "1g"});
  EXPECT_EQ(outer.out, TRACER_PATH "\n");
  ASSERT_EQ(outer.all(Event::Kind::notice).size(), 1);
  EXPECT_THAT(outer.all(Event::Kind::notice)[0].text, HasSubstr(folder.path("inner")));
  const Recording inner{folder.path("inner")};
  EXPECT_THAT(probed_bytes(inner), ElementsAre(9));
  EXPECT_EQ(inner.facts()["budget"], "1g");
}

}  // namespace
}  // namespace plimsoll::test
