#pragma once

#include <cstdint>

#include "support/trace/device_traits.hpp"
#include "support/trace/event.hpp"

namespace plimsoll::detail::report {

/// Estimates what a device's blocks would take of a budget, without placing them. It is mostly too high.
class BudgetNeed {
 public:
  /// Says how the budget is kept, by the bits of support/trace/device_traits.hpp. Call it before any block.
  void set_traits(std::uint64_t traits) noexcept { traits_ = traits; }
  [[nodiscard]] bool has(std::uint64_t trait) const noexcept { return (traits_ & trait) != 0; }

  void add(Event::Source source, std::uint64_t bytes) noexcept;
  void remove(Event::Source source, std::uint64_t bytes) noexcept;
  void set_pool_held(std::uint64_t bytes) noexcept;

  [[nodiscard]] bool is_in_charged_pool(Event::Source source) const noexcept {
    return source == Event::Source::pooled && has(device_traits::pools_are_charged);
  }
  /// Returns what the pools are charged now.
  [[nodiscard]] std::uint64_t pool_bytes() const noexcept;
  /// Returns what the budget would count now if no heap lost anything in its pages.
  [[nodiscard]] std::uint64_t bare_bytes() const noexcept {
    return counted_bytes_ + pool_bytes() + small_bytes_ + large_bytes_;
  }

  /// In whole MiB.
  [[nodiscard]] std::uint64_t least_bytes() const noexcept;
  /// Returns the same for a heap that paged. Its live pages took up to `peak_live_page_bytes`, while the
  /// device held up to `peak_held_bytes`.
  [[nodiscard]] std::uint64_t least_paged_bytes(std::uint64_t peak_live_page_bytes,
                                                std::uint64_t peak_held_bytes) const noexcept;

 private:
  [[nodiscard]] bool is_from_heap(Event::Source source) const noexcept;
  [[nodiscard]] std::uint64_t page_bytes_for(std::uint64_t bytes) const noexcept;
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
  /// In part-used pages beside large blocks.
  std::uint64_t stranded_bytes_ = 0;
  std::uint64_t peak_bytes_ = 0;
  /// These two leave out what is lost in the heap's pages. The first is of the heap's blocks alone.
  std::uint64_t bare_heap_peak_bytes_ = 0;
  std::uint64_t bare_peak_bytes_ = 0;
};

}  // namespace plimsoll::detail::report
