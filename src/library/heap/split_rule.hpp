#pragma once

#include <algorithm>
#include <limits>

#include "library/heap/request.hpp"

namespace plimsoll::detail {

/// Decides which free chunks may be cut up, where pages cannot be moved.
///
/// A small block that stays in a large chunk keeps all of it from going back. So once the demand approaches
/// the budget, a large chunk serves only a block that nearly fills it, and is otherwise replaced by one that
/// suits. With budget to spare every chunk is cut, which saves calls of the driver.
class SplitRule {
 public:
  /// Allows every cut.
  SplitRule() noexcept = default;
  SplitRule(std::size_t budget_bytes, std::size_t peak_demand_bytes, std::size_t page_bytes,
            bool has_many_gaps) noexcept
      : page_bytes_{page_bytes} {
    constexpr std::size_t mib = std::size_t{1} << 20U;
    // A few cut chunks must not use up what a small budget has to spare.
    const std::size_t least_bytes =
        std::clamp(excess(budget_bytes, peak_demand_bytes) / 8, 4 * mib, 32 * mib);
    if (peak_demand_bytes > budget_bytes / 8)
      largest_bytes_ = std::max(budget_bytes / (has_many_gaps ? 256 : 64), least_bytes);
  }

  /// Once buffers have been spilled, what a cut wastes would be paid for in copies, again and again.
  static SplitRule without_cuts(std::size_t page_bytes) noexcept {
    SplitRule rule;
    rule.largest_bytes_ = rule.page_bytes_ = page_bytes;
    return rule;
  }

  [[nodiscard]] bool is_strict() const noexcept { return largest_bytes_ != unlimited; }
  [[nodiscard]] bool protects(Range free) const noexcept { return free.bytes > largest_bytes_; }
  [[nodiscard]] bool nearly_fills(Range free, const Request& request) const noexcept {
    return free.bytes - request.bytes <
           page_bytes_ + request.alignment + std::min(request.bytes / 32, largest_alignment);
  }
  /// Tells whether the block takes the rest of the range too, so that no small block can stay there.
  [[nodiscard]] bool gives_whole(Range free, const Request& request) const noexcept {
    return protects(free) && nearly_fills(free, request) && free.address % request.alignment == 0;
  }

 private:
  static constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

  std::size_t largest_bytes_ = unlimited;
  std::size_t page_bytes_ = 0;
};

}  // namespace plimsoll::detail
