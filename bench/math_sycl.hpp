#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <plimsoll/sycl_math.hpp>
#include <string>
#include <vector>

#include "device_matrices.hpp"

namespace bench {

struct Times {
  double ours = 1e300;
  double theirs = 1e300;
};

/// The least seconds of each, in turns, until its work has ended: other programs only ever add time.
inline Times race(const pl::Stream& stream, const std::function<void()>& ours,
                  const std::function<void()>& theirs) {
  sycl::queue queue = pl::queue_of(stream);
  const auto seconds_of = [&](const std::function<void()>& work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    queue.wait_and_throw();
    return std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count();
  };
  seconds_of(ours);
  seconds_of(theirs);
  Times least;
  double spent = 0;
  for (int round = 0; round < 3 || spent < 0.4; ++round) {
    const Times times{seconds_of(ours), seconds_of(theirs)};
    least = {std::min(least.ours, times.ours), std::min(least.theirs, times.theirs)};
    spent += times.ours + times.theirs;
  }
  return least;
}

void compare_sparse(const pl::Stream& stream, int rows);

}  // namespace bench
