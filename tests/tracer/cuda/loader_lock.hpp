#pragma once

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "tracer/cuda/program.hpp"

namespace plimsoll::test {

/// Does the work while another thread is in a library's constructor, and waits there for it. If the work
/// needs the loader, the process ends by SIGALRM.
template <class Work>
void beside_a_constructor(const Work& work) {
  static std::atomic<bool> is_inside{false};
  static std::atomic<bool> is_done{false};
  std::signal(SIGUSR1, [](int) {
    is_inside = true;
    while (!is_done) usleep(1000);
  });
  alarm(20);
  const std::jthread loading{[] { expect(dlopen(SLOW_CONSTRUCTOR_PATH, RTLD_NOW) != nullptr); }};
  while (!is_inside) std::this_thread::yield();
  work();
  is_done = true;
}

}  // namespace plimsoll::test
