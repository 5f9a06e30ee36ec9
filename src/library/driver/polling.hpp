#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace plimsoll::detail {

/// Blocks until `is_over` returns true, for a vendor whose own wait has side effects. The pauses grow with
/// the time that has passed, so they add a sixteenth at most.
template <class IsOver>
void poll_until(IsOver is_over) {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  while (!is_over()) {
    const std::chrono::nanoseconds waited = std::chrono::steady_clock::now() - start;
    if (waited < 200us) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited / 16, 1ms));
    }
  }
}

}  // namespace plimsoll::detail
