#pragma once

#include <span>
#include <vector>

#include "library/heap/borrower.hpp"
#include "library/heap/heap_state.hpp"

namespace plimsoll::detail {

/// Finds room for a request that missed its subheap, and makes it a live block of that subheap. The steps are
/// listed at the top of search.cpp. Every subheap is locked.
class Search {
 public:
  /// A step returns true once the block has been placed.
  using Step = bool (Search::*)();

  /// `ceiling_bytes` is the most that may be held: the budget, or less if the driver has no more. Without a
  /// `stream` to hold back, only memory whose work has finished is used.
  Search(HeapState& state, Subheap& subheap, NativeStream stream, const Request& request,
         std::size_t ceiling_bytes) noexcept
      : state_{state}, subheap_{subheap}, stream_{stream}, request_{request}, ceiling_bytes_{ceiling_bytes} {}

  /// Runs one of the four ways below. It returns null if there is no room now. If the driver fails it
  /// throws, and holds no more than before.
  Node* run(Step way);

  /// Brings all free ranges into the subheap as their work finishes, and takes no new page.
  bool in_all_finished_ranges();
  /// Makes neither the stream nor the host wait for queued work.
  bool without_waits();
  /// Makes the stream wait for the work on one free range.
  bool wait_for_one_range();
  /// Frees chunks even if that waits for the device, and makes the stream wait for any free range.
  bool after_any_waits();

 private:
  bool take_first(std::span<const Step> steps);

  bool use_own_ranges();
  bool grow_to_stop_lending();
  bool borrow_without_asking();
  bool borrow_after_asking();
  bool borrow_if_work_just_finished();
  bool use_own_foreign_frees();
  bool borrow_all();
  /// Where the heap has many gaps, it releases the free pages that are too large for that. It places nothing.
  bool release_oversized_pages();
  bool grow_or_move_near_peak();
  bool grow_or_move_to_hard_limit();
  bool convert_small_page();
  bool replace_pages_of_other_class();
  bool grow_to_budget();
  bool join_finished_ranges();
  bool convert_any_page();
  bool release_pages_and_grow();
  bool wait_for_all_ranges();

  // The steps are made of these.
  bool borrow_run();
  /// Returns false unless some work has finished meanwhile.
  bool poll_briefly();
  bool grow(std::size_t limit_bytes);
  bool move_pages(std::size_t limit_bytes);
  /// Moves pages before it takes any more than it must.
  bool grow_least();
  /// Releases free pages that this request cannot use, to make room for new ones that it can.
  bool release_unusable_pages(std::size_t limit_bytes);
  [[nodiscard]] std::size_t scale_bytes() const;
  /// Gives a small request a free page of another of the subheap's classes. That needs neither a call of the
  /// driver nor a wait for the stream's own work.
  bool convert_page(bool takes_large);
  Range take_pages(const Growth& growth, std::size_t limit_bytes);
  void place_in_alias(AliasMapping& alias);

  [[nodiscard]] Borrower borrower() const noexcept;
  [[nodiscard]] AliasCache* aliases() const noexcept;
  [[nodiscard]] std::vector<Node*> own_free_nodes() const;
  /// Returns how much the heap may grow and stay within both `limit_bytes` and the ceiling.
  [[nodiscard]] std::size_t headroom_bytes(std::size_t limit_bytes) const;
  /// A heap in host memory that holds more than this is far past the peak of its live bytes.
  [[nodiscard]] std::size_t host_limit_bytes() const;

  HeapState& state_;
  Subheap& subheap_;
  NativeStream stream_;
  const Request& request_;
  std::size_t ceiling_bytes_;
  Footprint::Limits limits_;
  /// The subheaps that other threads are working in are left alone.
  bool skips_busy_ = false;
  bool may_crowd_aliases_ = false;
  Node* block_ = nullptr;
};

}  // namespace plimsoll::detail
