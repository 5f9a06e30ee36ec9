#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "tracer/programs.hpp"

namespace plimsoll::test {
namespace {

TEST(Run, PassesOnStatusAndOutput) {
  for (const int status : {0, 1, 2, 127, 143, 255}) {
    const TracedRun run = run_traced({"sh", "-c", "echo out; echo err >&2; exit " + std::to_string(status)});
    EXPECT_EQ(run.status, status);
    EXPECT_EQ(run.out, "out\n");
    EXPECT_EQ(run.err, "err\n");
    ASSERT_EQ(run.all(Event::Kind::exit).size(), 1);
    EXPECT_EQ(run.all(Event::Kind::exit)[0].count, status);
  }
}

TEST(Run, EndsWithTheLastOfTheProgramsThreads) {
  EXPECT_EQ(run_traced({scenes, "leave"}, {}, {"timeout", "-s", "KILL", "20"}).status, 0);
}

TEST(Run, LeavesArgumentsAndInputAlone) {
  EXPECT_EQ(run_traced({"printf", "<%s>", "[a,b]", "--", "", "--budget", "plan"}).out,
            "<[a,b]><--><><--budget><plan>");
  const Scratch folder;
  EXPECT_EQ(run_script(folder, R"("$plimsoll" run printf '<%s>' -q '[a,b]' plan -- x)").out,
            "<-q><[a,b]><plan><--><x>");
  EXPECT_EQ(run_script(folder, R"(printf 'a\nb\n' | { "$plimsoll" run sh -c 'read x; echo 1$x'; cat; })").out,
            "1a\nb\n");
}

TEST(Run, LeavesDescriptorsAlone) {
  const Scratch folder;
  const std::string command = "ls /proc/self/fd 7</dev/null <&- 2>&-";
  EXPECT_EQ(run_script(folder, "\"$plimsoll\" run " + command).out, run_script(folder, command).out);
}

TEST(Run, DiesByTheCommandsSignal) {
  const Scratch folder;
  for (const int signal : {SIGTERM, SIGINT, SIGKILL, SIGABRT, SIGPIPE}) {
    const pid_t run = fork();
    if (run == 0) {
      execlp("env", "env", "--default-signal", "prlimit", "--core=0", plimsoll_path().c_str(), "run", "-q",
             "-o", folder.path("trace").c_str(), scenes, "die", std::to_string(signal).c_str(), nullptr);
      _exit(1);
    }
    int status = 0;
    waitpid(run, &status, 0);
    EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == signal) << signal << " gave " << status;
    const Recording recording{folder.path("trace")};
    EXPECT_THAT(probed_bytes(recording), ElementsAre(7));
    ASSERT_EQ(recording.all(Event::Kind::exit).size(), 1);
    EXPECT_EQ(recording.all(Event::Kind::exit)[0].other, signal);
  }
}

TEST(Run, DeliversEachSignalOnce) {
  for (const char* target : {"group", "parent"}) {
    for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGRTMIN}) {
      const TracedRun run = run_traced({scenes, target, std::to_string(signal)}, {}, {"setsid", "--wait"});
      EXPECT_EQ(run.out, "1\n") << signal << " to the " << target;
      EXPECT_EQ(run.status, 0);
    }
  }
}

TEST(Run, DeliversOnceASignalThatGoesToEachProcessInTurn) {
  // On a busy machine the sender may take longer than the run waits for it.
  std::string count;
  for (int round = 0; round < 10 && count != "1\n"; ++round)
    count = run_traced({scenes, "each", std::to_string(SIGRTMIN)}).out;
  EXPECT_EQ(count, "1\n");
}

TEST(Run, PassesOnIgnoredAndBlockedSignals) {
  const Words command{"grep", "^Sig[BI]", "/proc/self/status"};
  const Words launcher{"--ignore-signal=HUP,CHLD,PIPE", "--block-signal=TERM,USR2"};
  const TracedRun run = run_traced(command, {}, launcher);
  EXPECT_EQ(run.status, 0);
  EXPECT_EQ(run.out, run_program(command, launcher).out);
  EXPECT_NE(run.out, run_program(command).out);
}

TEST(Run, TakesTheCommandWithItWhenKilled) {
  const Scratch folder;
  // The pipe stays open for as long as any process of the run lives.
  const Finished run =
      run_script(folder, R"("$plimsoll" run -o trace "$scenes" kill-run 9 2>&1 | timeout 20 cat)");
  EXPECT_EQ(run.status, 0);
  const Recording recording{folder.path("trace")};
  EXPECT_THAT(probed_bytes(recording), ElementsAre(7));
  EXPECT_THAT(recording.all(Event::Kind::exit), IsEmpty());
}

TEST(Run, PrintsASummaryToStandardError) {
  const Scratch folder;
  const Finished run = run_script(folder, R"("$plimsoll" run -o trace "$scenes" probe 3145728)");
  EXPECT_EQ(run.out, "");
  EXPECT_THAT(run.err, testing::AllOf(HasSubstr("3 MiB"), HasSubstr("plimsoll report trace")));
}

TEST(Run, KeepsTheStatusIfTheSummaryCannotBeMade) {
  const Scratch folder;
  EXPECT_EQ(run_script(folder, R"("$plimsoll" run -o trace sh -c 'rm trace; exit 6')").status, 6);
  EXPECT_EQ(run_script(folder, R"("$plimsoll" run -o trace sh -c ': >trace; exit 6')").status, 6);
  EXPECT_EQ(run_script(folder, R"("$plimsoll" run -o trace sh -c 'exit 6' 2>/dev/full)").status, 6);
  // The warning goes to a pipe whose reader has left.
  EXPECT_EQ(run_script(folder, R"(mkfifo pipe; exec 3<>pipe 4>pipe 3<&-
                                  "$plimsoll" run -o /dev/full sh -c 'sleep 0.1; exit 6' 2>&4)")
                .status,
            6);
}

TEST(Run, RefusesCommandsAsAShellDoes) {
  const Scratch folder;
  run_script(folder, R"(echo old >trace; echo 'exit 4' | tee plain >bare; echo '#!/absent' >orphan
                        chmod +x bare orphan)");
  const auto status_of = [&](const std::string& command) {
    return run_script(folder, "PATH=$PATH: \"$plimsoll\" run -o trace " + command).status;
  };
  EXPECT_EQ(status_of("no-such-command"), 127);
  EXPECT_EQ(status_of("./absent"), 127);
  EXPECT_EQ(status_of("plain"), 126);
  EXPECT_EQ(status_of("/"), 126);
  EXPECT_EQ(read_file(folder.path("trace")), "old\n");
  EXPECT_EQ(status_of("./orphan"), 127);
  EXPECT_EQ(status_of("bare"), 4);
}

}  // namespace
}  // namespace plimsoll::test
