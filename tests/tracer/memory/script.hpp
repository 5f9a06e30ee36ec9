#pragma once

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace plimsoll::test {

inline void await_file(const std::string& path) {
  for (int round = 0; access(path.c_str(), F_OK) != 0; ++round) {
    if (round == 60'000) std::_Exit(3);
    usleep(2000);
  }
}

/// Plays a script on an API, and prints a word for each step that has an answer:
///
///     +N      asks for N MiB, and prints "granted" or "refused"
///     -N      frees the block of the Nth request, counted from zero
///     total   prints the device's size in MiB
///     >PATH   makes a file
///     <PATH   waits until there is one
///     ~PATH   forks a child that does nothing but that
///     kill    ends the process by SIGKILL
///
/// `api.allocate` gives null only for the API's own out-of-memory error. Each block must keep its data.
template <class Api>
void play_script(Api& api, const std::string& script) {
  std::vector<void*> blocks;
  const auto stamp_of = [](std::size_t index) { return static_cast<int>(index) + 7; };
  std::istringstream steps{script};
  for (std::string step; steps >> step;) {
    if (step == "total") {
      std::printf("%zu ", api.total_bytes() >> 20U);
    } else if (step == "kill") {
      std::fflush(stdout);
      std::raise(SIGKILL);
    } else if (step[0] == '>') {
      std::fflush(stdout);
      std::ofstream{step.substr(1)}.put('.');
    } else if (step[0] == '<') {
      await_file(step.substr(1));
    } else if (step[0] == '~') {
      if (fork() != 0) continue;
      await_file(step.substr(1));
      std::_Exit(0);
    } else if (step[0] == '+') {
      const int stamp = stamp_of(blocks.size());
      void* block = blocks.emplace_back(api.allocate(std::stoul(step) << 20U));
      std::printf("%s ", block != nullptr ? "granted" : "refused");
      if (block == nullptr) continue;
      api.upload(block, 0, &stamp, sizeof stamp);
      api.wait();
    } else {
      const std::size_t index = std::stoul(step.substr(1));
      int stamp = 0;
      api.download(&stamp, blocks.at(index), sizeof stamp);
      if (stamp != stamp_of(index)) throw std::runtime_error{"a block has lost its data"};
      api.release(blocks.at(index));
    }
  }
}

}  // namespace plimsoll::test
