#pragma once

#include <array>
#include <atomic>
#include <plimsoll/device.hpp>

#include "support/base/error.hpp"

namespace plimsoll::detail {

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

}  // namespace plimsoll::detail
