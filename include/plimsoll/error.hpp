#pragma once

#include <plimsoll/export.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <new>
#include <stdexcept>
#include <string>

namespace plimsoll {

/// The values equal those of plimsoll_status in the C interface. Later releases may add more.
enum class ErrorCode : std::uint8_t {
  invalid_argument = 2,
  no_device = 3,
  unsupported = 4,
  budget_conflict = 5,
  driver_failure = 6,
  forked = 7,
  double_free = 8,
  foreign_pointer = 9,
  interior_pointer = 10,
  corruption = 11,
  bad_file = 12,
  view_conflict = 13,
  implicit_move = 14,
  singular = 15,
};

/// Every failure other than running out of memory. Live blocks and their contents are unchanged.
class PLIMSOLL_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error{message}, code_{code} {}
  [[nodiscard]] ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

/// The figures of a request that does not fit.
struct Shortage {
  std::size_t requested_bytes = 0;
  /// The device's budget, or the capacity of the arena that was asked.
  std::size_t budget_bytes = 0;
  /// The smallest budget under which the request would have been granted. SIZE_MAX if the request is past the
  /// device's cap on one allocation.
  std::size_t needed_budget_bytes = 0;
};

/// A request that does not fit. what() also names the largest holders.
class PLIMSOLL_API OutOfMemory : public std::bad_alloc {
 public:
  OutOfMemory(const Shortage& shortage, const std::string& message)
      : shortage_{shortage}, message_{message} {}  // NOLINT(bugprone-throw-keyword-missing)
  [[nodiscard]] const char* what() const noexcept override { return message_.what(); }
  [[nodiscard]] const Shortage& shortage() const noexcept { return shortage_; }

 private:
  Shortage shortage_;
  std::runtime_error message_;  // Unlike a string, it copies without throwing.
};

/// Receives the errors of calls that cannot throw: a bad free, or an overrun found in debug mode.
/// It runs on the calling thread, with no lock held, and must not throw.
using MisuseHandler = std::function<void(const Error&)>;

/// Sets the handler for the whole process and returns the previous one. An empty handler selects the
/// default, which prints the error on standard error and carries on.
PLIMSOLL_API MisuseHandler set_misuse_handler(MisuseHandler handler);

}  // namespace plimsoll
