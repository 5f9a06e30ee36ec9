#pragma once

#include <array>
#include <atomic>
#include <plimsoll/device.hpp>

#include "library/device/queued_work.hpp"
#include "support/base/error.hpp"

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

/// Counts one device's transfers by route. It is thread-safe.
class TransferCounts {
 public:
  void add(Route route, TransferCount count) noexcept {
    Counter& counter = counters_[static_cast<std::size_t>(route)];
    counter.transfers += count.transfers;
    counter.bytes += count.bytes;
  }

  [[nodiscard]] TransferCount of(Route route) const {
    const auto index = static_cast<std::size_t>(route);
    if (index >= counters_.size()) fail(ErrorCode::invalid_argument, "there is no route {}", index);
    return {counters_[index].transfers, counters_[index].bytes};
  }

 private:
  struct Counter {
    std::atomic<std::uint64_t> transfers{0};
    std::atomic<std::uint64_t> bytes{0};
  };
  std::array<Counter, static_cast<std::size_t>(Route::relayed) + 1> counters_;
};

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
