#pragma once

#include "library/device/queued_work.hpp"

namespace plimsoll::detail {

/// Holds the process's unfinished transfers, on all devices.
struct TransfersInFlight {
  /// These are copies and fills that touch ordinary host memory of the program's.
  QueuedWork on_host_memory{QueuedWork::Order::any_streams};
  QueuedWork buffer_moves{QueuedWork::Order::any_streams};
  /// These hold staging memory that no later transfer can reuse before they end. Their weight is in bytes.
  QueuedWork staged{QueuedWork::Order::any_streams};
};

/// A forked child gets new ones.
TransfersInFlight& transfers_in_flight();

/// Each public call that can throw begins with one of these. The unwinding may free host memory under queued
/// copies, so an exception leaves the library only after those have finished.
class UnwindGuard {
 public:
  UnwindGuard() noexcept = default;
  UnwindGuard(const UnwindGuard&) = delete;
  UnwindGuard& operator=(const UnwindGuard&) = delete;
  ~UnwindGuard();
};

}  // namespace plimsoll::detail
