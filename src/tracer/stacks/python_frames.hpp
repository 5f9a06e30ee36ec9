#pragma once

#include <span>
#include <string>

#include "tracer/stacks/peek.hpp"

namespace plimsoll::tracer {

/// A frame of the calling thread, which keeps its code alive.
struct PythonFrame {
  Address code;
  /// This is the current instruction's, in bytes.
  std::int64_t offset;
  /// An address within the native frame that runs it. Zero before Python 3.10, where each has one of its own.
  Address anchor;

  /// Tells its code from other code that had the same address before.
  [[nodiscard]] std::uint64_t hash() const noexcept;
  /// Returns zero for the interpreter's own shims.
  [[nodiscard]] std::uint64_t line() const noexcept;
  /// Returns its function, a tab and its file.
  [[nodiscard]] std::string describe() const;
};

/// Fills in the calling thread's innermost frames, without the GIL: only this thread changes them, and it is
/// here. There are none unless the program started with CPython 3.9 to 3.14, in a final release with the GIL.
std::span<PythonFrame> walk_python_stack(std::span<PythonFrame> frames) noexcept;

/// The function that runs Python's frames, or zero.
Address python_evaluator() noexcept;

}  // namespace plimsoll::tracer
