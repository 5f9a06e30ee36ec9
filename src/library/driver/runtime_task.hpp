#pragma once

#include <unwind.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "support/os/loaded_binaries.hpp"

namespace plimsoll::detail {

/// Returns the name of the library that started the calling thread. It has the outermost frame outside the
/// libraries that are under every thread. The program's own name is empty.
inline std::string_view starter_of_thread() noexcept {
  const auto visit = [](_Unwind_Context* frame, void* starter) {
    constexpr std::array<std::string_view, 5> underneath{"libc.", "libpthread.", "libstdc++.", "libasan.",
                                                         "libtsan."};
    if (const auto binary = os::loaded_binary_at(_Unwind_GetIP(frame))) {
      const std::string_view name = binary->file_name();
      if (std::ranges::none_of(underneath, [&](std::string_view start) { return name.starts_with(start); }))
        *static_cast<std::string_view*>(starter) = name;
    }
    return _URC_NO_REASON;
  };
  std::string_view starter;
  _Unwind_Backtrace(visit, &starter);
  return starter;
}

/// A thread of Plimsoll's sets it while it does something in place of such a task as the next function finds.
inline thread_local bool acts_for_runtime_task = false;

/// Tells whether the caller is inside a task that a vendor's runtime runs for the program, which so far means
/// a SYCL host_task. DPC++ has no call that tells, but it starts threads only for those tasks.
///
/// Such a task must not wait without limit for queued work, which may be behind it. Nor may it queue
/// anything: a thread that waits for an event behind the task keeps DPC++'s scheduler locked meanwhile.
inline bool is_in_runtime_task() noexcept {
  thread_local const bool is_in_task = starter_of_thread().starts_with("libsycl.");
  return is_in_task || acts_for_runtime_task;
}

}  // namespace plimsoll::detail
