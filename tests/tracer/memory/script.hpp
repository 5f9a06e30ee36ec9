#pragma once

#include <cstdio>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace plimsoll::test {

/// Plays a script on an API, and prints a word for each step that has an answer:
///
///     +N      asks for N MiB, and prints "granted" or "refused"
///     -N      frees the block of the Nth request, counted from zero
///     total   prints the device's size in MiB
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
