#pragma once

#include <vector>

#include "library/heap/borrower.hpp"
#include "library/heap/store.hpp"

namespace plimsoll::detail {

/// Finds room for a request that missed its lane, from the cheapest way to the dearest, and makes it a live
/// block of that lane. Every lane is locked.
class Search {
 public:
  /// `ceiling_bytes` is the most that may be held: the budget, or less if the driver has no more.
  Search(Store& store, Lane& lane, NativeStream stream, const Request& request,
         std::size_t ceiling_bytes) noexcept
      : store_{store}, lane_{lane}, stream_{stream}, request_{request}, ceiling_bytes_{ceiling_bytes} {}

  // Each is null if there is no room now. If the driver fails it throws, and holds no more than before.

  /// Makes neither the stream nor the host wait for queued work.
  Node* without_waits();
  /// Makes the stream wait for the work on one free range.
  Node* in_one_range();
  /// Frees chunks even if that waits for the device, and makes the stream wait for any free range.
  Node* by_any_means();

 private:
  /// Calls `way` between the bookkeeping that all ways need.
  template <class Way>
  Node* run(Way way);
  bool try_without_waits(bool is_polite);
  /// Gives the fences that were just recorded on idle streams the time to read as done. True if one did.
  bool let_fences_land(bool is_polite);
  /// Past the footprint's limits, pages are moved before any more are taken than must be.
  bool grow_least();
  bool grow_or_trade(bool is_polite);
  /// Host memory that is held far past the peak of its live bytes.
  [[nodiscard]] std::size_t host_hoard_bytes() const;
  bool fit();
  bool grow_to_stop_lending();
  bool grow(std::size_t limit_bytes);
  bool stitch(std::size_t limit_bytes);
  bool grow_or_stitch(std::size_t limit_bytes) { return grow(limit_bytes) || stitch(limit_bytes); }
  /// Releases free pages that this request cannot use, to make room for new ones that it can.
  bool trade(std::size_t limit_bytes, bool is_polite);

  [[nodiscard]] ViewCache* views() const noexcept;
  [[nodiscard]] std::vector<Node*> own_free_nodes() const;
  /// How much the heap may grow and stay within both `limit_bytes` and the ceiling.
  [[nodiscard]] std::size_t headroom_bytes(std::size_t limit_bytes) const;
  Range take_pages(const Growth& growth, std::size_t limit_bytes);
  void place_in_view(View& view);

  Store& store_;
  Lane& lane_;
  NativeStream stream_;
  const Request& request_;
  std::size_t ceiling_bytes_;
  Footprint::Limits limits_;
  bool may_crowd_views_ = false;
  Node* block_ = nullptr;
};

}  // namespace plimsoll::detail
