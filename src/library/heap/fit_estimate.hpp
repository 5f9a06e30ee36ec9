#pragma once

#include <vector>

#include "library/heap/heap_state.hpp"

namespace plimsoll::detail {

/// Tells what a heap could do once the queued work that can be waited for has finished. It changes nothing,
/// and needs every subheap locked.
class FitEstimate {
 public:
  explicit FitEstimate(const HeapState& state);

  /// Returns the least that must be held for the request to be granted, or zero if no page has to be added.
  [[nodiscard]] std::size_t held_bytes_for(const Request& request, bool can_wait_on_device) const;
  [[nodiscard]] std::size_t releasable_bytes() const { return releasable_bytes_; }
  /// Returns what is still held when every free page has gone back.
  [[nodiscard]] std::size_t least_held_bytes() const;

  /// Returns the work that keeps whole pages, or room for `request`, from being used.
  [[nodiscard]] SyncPoints pending(const Request* request = nullptr) const;

 private:
  [[nodiscard]] bool has_room(const Request& request, bool can_wait_on_device) const;

  const HeapState& state_;
  PerClass<std::vector<Range>> free_;
  std::size_t releasable_bytes_ = 0;
  std::size_t releasable_small_bytes_ = 0;
  std::vector<PendingFree> unfinished_;
};

}  // namespace plimsoll::detail
