// What the tests of `plimsoll run` run. The first argument names a scene.

#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "probe.hpp"

namespace {

void keep(void* memory) { asm volatile("" : : "r"(memory) : "memory"); }

/// One way down the stack, through frames of every shape that an unwinder must know.
struct Descent {
  std::minstd_rand random;
  std::uint64_t id;
  std::uint64_t depth;
};
thread_local Descent descent;

void descend();

[[gnu::noinline]] void through_alloca() {
  keep(alloca(16 * (descent.random() % 20)));
  descend();
}

[[gnu::noinline]] void through_aligned() {
  alignas(64) std::array<char, 64> room;
  keep(room.data());
  descend();
}

[[gnu::noinline]] void through_aligned_alloca() {
  alignas(64) std::array<char, 64> room;
  keep(room.data());
  keep(alloca(16 * (descent.random() % 20)));
  descend();
}

[[gnu::noinline]] void through_busy_registers() {
#ifdef __x86_64__
  asm volatile("xor %%ebp, %%ebp" : : : "rbp", "rbx");
#endif
  descend();
}

[[gnu::noinline]] void through_library() {
  std::array<int, 2> numbers{};
  std::qsort(numbers.data(), numbers.size(), sizeof(int), [](const void*, const void*) {
    descend();
    return 0;
  });
}

[[gnu::noinline]] void through_signal() {
  struct sigaction action{};
  action.sa_handler = [](int) { descend(); };
  action.sa_flags = SA_NODEFER;
  sigaction(SIGUSR1, &action, nullptr);
  raise(SIGUSR1);
}

[[gnu::noinline]] void through_coroutine() {
  std::vector<char> stack(std::size_t{1} << 18U);
  ucontext_t outer;
  ucontext_t inner;
  getcontext(&inner);
  inner.uc_stack = {.ss_sp = stack.data(), .ss_size = stack.size()};
  inner.uc_link = &outer;
  makecontext(&inner, descend, 0);
  swapcontext(&outer, &inner);
}

[[gnu::noinline]] void descend() {
  if (descent.depth-- == 0) return probe_and_print(descent.id);
  constexpr std::array usual{through_alloca, through_aligned, through_aligned_alloca, through_busy_registers,
                             through_library};
  const auto choice = descent.random() % 100;
  (choice == 0 ? through_signal : choice == 1 ? through_coroutine : usual[choice % usual.size()])();
}

void make_random_stacks() {
  const auto work = [](std::uint64_t first) {
    for (std::uint64_t id = first; id <= 1200; id += 3) {
      descent = {std::minstd_rand{id}, id, id % 16};
      descend();
    }
  };
  const std::jthread second{work, 2};
  const std::jthread third{work, 3};
  work(1);
}

/// Each `path` gives another stack.
[[gnu::noinline]] void branch(std::uint64_t path, std::uint64_t depth, std::uint64_t id) {
  if (depth == 0) return probe(id);
  if (path % 2 == 0) {
    branch(path / 2, depth - 1, id);
    keep(&path);
  } else {
    branch(path / 2, depth - 1, id);
    keep(&depth);
  }
}

void call_plugins(const std::vector<std::string>& paths) {
  for (std::size_t i = 0; i < paths.size(); ++i) {
    void* plugin = dlopen(paths[i].c_str(), RTLD_NOW);
    if (plugin == nullptr || chdir("/") != 0) std::abort();
    reinterpret_cast<void (*)(void (*)(std::uint64_t), std::uint64_t)>(dlsym(plugin, "call_back"))(
        probe_and_print, i + 1);
    dlclose(plugin);
  }
}

void start_children(const std::string& self) {
  probe(1);
  if (fork() == 0) _exit(0);
  if (fork() == 0) _exit(execl(self.c_str(), self.c_str(), "probe", "2", nullptr));
  while (wait(nullptr) > 0) continue;
  // NOLINTNEXTLINE(bugprone-command-processor): that way of starting a child is under test.
  if (std::system(("'" + self + "' probe 3").c_str()) != 0) std::abort();
  probe(4);
  execl(self.c_str(), self.c_str(), "probe", "5", nullptr);
}

/// As Slurm and systemd do: the parent first, and a moment later each of its children.
void signal_in_turn(int signal) {
  std::vector<pid_t> children;
  for (const auto& process : std::filesystem::directory_iterator{"/proc"}) {
    const auto id = static_cast<pid_t>(std::strtol(process.path().filename().c_str(), nullptr, 10));
    std::ifstream status{process.path() / "status"};
    for (std::string line; id != 0 && std::getline(status, line);) {
      if (line == "PPid:\t" + std::to_string(getppid())) children.push_back(id);
    }
  }
  kill(getppid(), signal);
  usleep(10'000);
  for (const pid_t child : children) kill(child, signal);
}

/// Prints how often a signal arrives that is sent once: to the group, to the parent alone, or to each in
/// turn.
void count_signal(int signal, const std::string& target) {
  static volatile std::sig_atomic_t count = 0;
  std::signal(signal, [](int) { count = count + 1; });
  sigset_t last;
  sigemptyset(&last);
  sigaddset(&last, SIGRTMAX);
  sigprocmask(SIG_BLOCK, &last, nullptr);
  if (target == "each") {
    signal_in_turn(signal);
  } else {
    kill(target == "group" ? 0 : getppid(), signal);
  }
  // Lower signals are delivered first, so when this one has come back no copy of the other is on its way.
  kill(getppid(), SIGRTMAX);
  while (sigwaitinfo(&last, nullptr) != SIGRTMAX) continue;
  std::printf("%d\n", count);
}

}  // namespace

/// With DISK_PAGES, the tracer finds its trace alone on a disk of that size.
[[gnu::visibility("default")]] int fstatvfs(int file, struct statvfs* disk) noexcept {
  const int result = reinterpret_cast<decltype(&fstatvfs)>(dlsym(RTLD_NEXT, "fstatvfs"))(file, disk);
  const char* pages = std::getenv("DISK_PAGES");
  if (struct stat status{}; pages != nullptr && fstat(file, &status) == 0) {
    disk->f_frsize = 4096;
    disk->f_blocks = std::strtoul(pages, nullptr, 10);
    disk->f_bavail = disk->f_blocks - (static_cast<std::size_t>(status.st_size) / disk->f_frsize);
  }
  return result;
}

int main(int argc, char** argv) {
  alarm(60);
  const std::string scene = argv[1];
  const std::vector<std::string> rest(argv + 2, argv + argc);
  const auto number = [&](std::size_t i) { return std::stoul(rest.at(i)); };
  if (scene == "probe") probe(number(0));
  if (scene == "leave") {
    probe(1);
    pthread_exit(nullptr);
  }
  if (scene == "random") make_random_stacks();
  if (scene == "plugins") call_plugins(rest);
  if (scene == "children") start_children(argv[0]);
  if (scene == "group" || scene == "parent" || scene == "each") count_signal(std::stoi(rest.at(0)), scene);
  if (scene == "branches" || scene == "memory") {
    for (std::uint64_t i = 0; i < number(0); ++i) branch(i % number(1), number(2), i + 1);
    std::puts("done");
  }
  if (rusage usage{}; scene == "memory" && getrusage(RUSAGE_SELF, &usage) == 0)
    std::printf("%ld\n", usage.ru_maxrss);
  if (scene == "die" || scene == "kill-run") {
    probe(7);
    kill(scene == "die" ? getpid() : getppid(), std::stoi(rest.at(0)));
    pause();
  }
}
