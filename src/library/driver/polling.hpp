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

/// Does the same for no longer than `limit`, and returns the last answer.
template <class IsOver>
bool poll_within(std::chrono::milliseconds limit, IsOver is_over) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  bool answer = false;
  poll_until([&] {
    answer = is_over();
    return answer || std::chrono::steady_clock::now() >= deadline;
  });
  return answer;
}

}  // namespace plimsoll::detail
