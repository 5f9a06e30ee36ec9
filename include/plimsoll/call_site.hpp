#pragma once

namespace plimsoll {

/// Where a block was asked for. Debug mode reports it. `file` must outlive the block.
struct CallSite {
  const char* file = nullptr;
  int line = 0;

  /// As a default argument, this is the place of the call.
  static constexpr CallSite here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) noexcept {
    return {file, line};
  }
};

namespace detail {

/// Where something was asked for: a line of C++, or the return address of a C call.
struct Site {
  CallSite source{};
  const void* caller = nullptr;
};

}  // namespace detail
}  // namespace plimsoll
