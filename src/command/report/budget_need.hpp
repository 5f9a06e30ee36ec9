#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "library/heap/page_rule.hpp"
#include "support/abi/cuda_abi.hpp"
#include "support/trace/device_traits.hpp"
#include "support/trace/event.hpp"

namespace plimsoll::detail::report {

/// Follows what a device's blocks would take of a budget, on the safe side, without placing them.
class BudgetNeed {
 public:
  BudgetNeed() noexcept;

  /// Says how the budget is kept, by the bits of support/trace/device_traits.hpp. Call it before any block.
  void set_traits(std::uint64_t traits) noexcept { traits_ = traits; }
  [[nodiscard]] bool has(std::uint64_t trait) const noexcept { return (traits_ & trait) != 0; }

  void add(Event::Source source, std::uint64_t bytes) noexcept;
  void remove(Event::Source source, std::uint64_t bytes) noexcept;
  void set_pool_held(std::uint64_t bytes) noexcept;

  /// It is in whole MiB. With `pages` it is also enough for a paged heap, whose pages are larger.
  [[nodiscard]] std::uint64_t least_bytes(bool pages) const noexcept;

 private:
  /// Holds what depends on the size of the heap's pages.
  struct Estimate {
    /// It is zero for a heap that does not page, and so chooses a size for each request.
    std::uint64_t page_bytes = 0;
    /// These lie in part-used pages beside large blocks.
    std::uint64_t stranded_bytes = 0;
    std::uint64_t peak_bytes = 0;
  };

  [[nodiscard]] bool is_from_heap(Event::Source source) const noexcept;
  [[nodiscard]] std::uint64_t page_bytes_for(const Estimate& estimate, std::uint64_t bytes) const noexcept;
  void note_peak() noexcept;

  std::uint64_t traits_ = device_traits::heap_maps_pages;
  std::uint64_t counted_bytes_ = 0;
  std::uint64_t pooled_bytes_ = 0;
  std::uint64_t pool_held_bytes_ = 0;
  std::uint64_t small_blocks_ = 0;
  std::uint64_t small_bytes_ = 0;
  std::uint64_t most_small_bytes_ = 0;
  std::uint64_t large_blocks_ = 0;
  std::uint64_t large_frees_ = 0;
  std::uint64_t large_bytes_ = 0;
  std::uint64_t most_large_bytes_ = 0;
  /// A paged heap's page depends on its budget, which is known only at the end. So after the first there is
  /// one for each size.
  std::array<Estimate, 1 + std::bit_width(largest_paged_page_bytes / cu::page_bytes)> estimates_{};
};

}  // namespace plimsoll::detail::report
