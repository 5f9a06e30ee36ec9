#pragma once

#include <memory>
#include <optional>
#include <plimsoll/statistics.hpp>
#include <string>

#include "command/replay/workload.hpp"
#include "library/device/device_core.hpp"
#include "support/base/progress.hpp"

namespace plimsoll::detail {

struct ReplayOptions {
  /// Without a budget, a replay on the host may hold more than the machine has: it touches little of it.
  DeviceCore::Settings device{};
  bool verify = false;
  /// Without it, what the heap of `plimsoll run --heap` would serve is only charged to the budget.
  bool has_run_heap = false;
  Progress progress{};
};

struct ReplayResult {
  /// The explained error, if a request did not fit.
  std::optional<std::string> failure;
  /// Counted from one. Zero if all fit.
  std::size_t failed_step = 0;
  /// At the end, or at the failure.
  Statistics statistics;
  double seconds = 0;

  [[nodiscard]] bool fits() const noexcept { return !failure; }
};

/// Runs a workload through a heap of its own on the driver's device. Throws Error if verification or the
/// driver fails.
ReplayResult replay(const Workload& workload, const std::shared_ptr<Driver>& driver,
                    const ReplayOptions& options);

struct LeastBudget {
  /// Nothing if the device is too small.
  std::optional<std::size_t> bytes;
  /// Of the run under that budget, or of the last that failed.
  ReplayResult result;
};

/// A budget, in whole pages, under which the workload ran and one page less did not. Placement depends on the
/// budget, and with several streams on their timing, so one a little lower or higher can give another answer.
/// With a `tolerance`, the budget that failed may be lower by that share.
LeastBudget find_least_budget(const Workload& workload, const std::shared_ptr<Driver>& driver,
                              ReplayOptions options, double tolerance = 0);

}  // namespace plimsoll::detail
