#pragma once

#include <cstring>

#include "common/simulated_gpu.hpp"
#include "library/driver/driver.hpp"

namespace plimsoll::test {

/// Work for a SimulatedGpu, with the memory that it touches.
struct Work {
  std::function<void()> run;
  std::vector<SimulatedGpu::Access> accesses{};
};

inline Work fill_work(Range range, std::uint8_t value) {
  return {[=] { std::memset(detail::pointer_to(range.address), value, range.bytes); }, {{range, true}}};
}

inline Work copy_work(const detail::Copy& copy) {
  Work work;
  for (std::size_t row = 0; row < copy.count; ++row) {
    work.accesses.push_back({{copy.to + (row * copy.to_pitch), copy.bytes}, true});
    work.accesses.push_back({{copy.from + (row * copy.from_pitch), copy.bytes}, false});
  }
  work.run = [sides = work.accesses] {
    for (std::size_t index = 0; index < sides.size(); index += 2) {
      std::memcpy(detail::pointer_to(sides[index].range.address),
                  detail::pointer_to(sides[index + 1].range.address), sides[index].range.bytes);
    }
  };
  return work;
}

}  // namespace plimsoll::test
