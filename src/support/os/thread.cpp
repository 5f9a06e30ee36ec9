#include "support/os/thread.hpp"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "support/base/scope_exit.hpp"

namespace plimsoll::detail::os {
namespace {

std::size_t processor_count_of(pid_t thread) noexcept {
  cpu_set_t allowed;
  if (sched_getaffinity(thread, sizeof allowed, &allowed) == 0)
    return static_cast<std::size_t>(CPU_COUNT(&allowed));
  return std::max(std::thread::hardware_concurrency(), 1U);
}

}  // namespace

void start_background_thread(const char* name, std::function<void()> work) {
  sigset_t all{};
  sigset_t former{};
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &former);
  const ScopeExit restore{[&] { pthread_sigmask(SIG_SETMASK, &former, nullptr); }};
  std::thread{[name, work = std::move(work)] {
    pthread_setname_np(pthread_self(), name);
    work();
  }}.detach();
}

bool is_main_thread() noexcept { return gettid() == getpid(); }

Range stack_range() noexcept {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {};
  void* low = nullptr;
  std::size_t bytes = 0;
  const bool is_known = pthread_attr_getstack(&attributes, &low, &bytes) == 0;
  pthread_attr_destroy(&attributes);
  return is_known ? Range{address_of(low), bytes} : Range{};
}

std::size_t thread_processor_count() noexcept { return processor_count_of(0); }
std::size_t process_processor_count() noexcept { return processor_count_of(getpid()); }

bool prepare_barriers() noexcept {
  return syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
}

bool run_barrier_on_all_threads() noexcept {
  return syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) == 0;
}

}  // namespace plimsoll::detail::os
