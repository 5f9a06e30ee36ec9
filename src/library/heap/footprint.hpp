#pragma once

#include <algorithm>

#include "support/base/range.hpp"

namespace plimsoll::detail {

/// Decides how much a heap should hold when its budget would allow more.
class Footprint {
 public:
  struct Limits {
    /// Up to here new pages come before waiting for other streams and before moving pages.
    std::size_t soft_bytes = 0;
    /// Past here free pages of the other size class are released first.
    std::size_t hard_bytes = 0;
    /// Pages are chosen to suit a heap of this size, unless the budget is smaller.
    std::size_t scale_bytes = 0;
  };

  /// `is_shared` says that other threads are busy in the heap: they get room to keep out of each other's way.
  /// A BlockCache gets less room, as no other stream can use what it has spare.
  [[nodiscard]] Limits limits(std::size_t demand_bytes, bool is_shared, bool is_cache) const noexcept {
    constexpr std::size_t mib = std::size_t{1} << 20U;
    const std::size_t peak = std::max(peak_demand_bytes_, demand_bytes);
    const std::size_t base = peak + (is_shared ? peak / 2 : std::min(wasted_mapping_bytes_ / 16, peak));
    const std::size_t share = is_cache ? 4 : 1;
    const std::size_t soft = base + (std::max(peak / 50, 24 * mib) / share);
    return {soft, soft + (std::max(peak / 80, 16 * mib) / share), 8 * peak / share};
  }

  [[nodiscard]] std::size_t peak_demand_bytes() const noexcept { return peak_demand_bytes_; }
  void note_demand(std::size_t bytes) noexcept { peak_demand_bytes_ = std::max(peak_demand_bytes_, bytes); }

  /// Notes that mapping work was thrown away. A program whose sizes never repeat earns more room this way,
  /// and so stops paying for a tight fit that its budget does not ask for.
  void note_wasted_mapping(std::size_t bytes) noexcept { wasted_mapping_bytes_ += bytes; }

  /// Notes that a subheap which has lent memory lacks room for a small block. It returns true each time that
  /// this has happened often enough to justify a page.
  bool note_lenders_miss() noexcept {
    constexpr unsigned misses_per_page = 64;
    return ++lenders_misses_ % misses_per_page == 0;
  }

  /// Each gap between live blocks strands about a page. So where there are many, pages must be smaller.
  void note_many_gaps() noexcept { has_many_gaps_ = true; }
  [[nodiscard]] bool has_many_gaps() const noexcept { return has_many_gaps_; }

  void restart(std::size_t live_bytes) noexcept {
    peak_demand_bytes_ = live_bytes;
    wasted_mapping_bytes_ = 0;
    has_many_gaps_ = false;
  }

 private:
  std::size_t peak_demand_bytes_ = 0;
  std::size_t wasted_mapping_bytes_ = 0;
  unsigned lenders_misses_ = 0;
  bool has_many_gaps_ = false;
};

}  // namespace plimsoll::detail
