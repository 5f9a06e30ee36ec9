#pragma once

#include <atomic>
#include <cstdlib>
#include <string_view>

#include "support/base/error.hpp"

namespace plimsoll::detail {

/// Knows whether a vendor's library, which `Tag` names, has been shut down because the process exits.
template <class Tag>
class ExitWatch {
 public:
  /// A driver calls this once the library has started. A handler that is registered after its own runs before
  /// them.
  static void start() { std::atexit(note_exit); }
  static void note_exit() noexcept { exiting = true; }
  static bool is_exiting() noexcept { return exiting.load(std::memory_order_relaxed); }

  static void refuse_if_exiting(std::string_view library) {
    if (is_exiting()) fail(ErrorCode::driver_failure, "{} cannot be used while the process exits", library);
  }

 private:
  static inline std::atomic<bool> exiting{false};
};

[[noreturn]] inline void refuse_inherited(std::string_view library) {
  fail(ErrorCode::forked, "{} cannot be used after fork: start the child with exec or spawn instead",
       library);
}

}  // namespace plimsoll::detail
