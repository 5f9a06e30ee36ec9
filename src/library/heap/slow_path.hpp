#pragma once

#include "library/heap/heap_state.hpp"
#include "library/heap/outcome.hpp"
#include "library/heap/search.hpp"

namespace plimsoll::detail {

/// Makes one try to place a block that the fast path could not. It follows the list in docs/architecture.md.
/// The caller holds the group's mutex and no subheap's lock.
class SlowPath {
 public:
  /// `ceiling_bytes` is the most that the driver will give.
  SlowPath(HeapState& heap, const Request& request, const ActiveStream& stream, std::size_t ceiling_bytes);

  Outcome run();
  /// It is zero until the request has been granted.
  [[nodiscard]] Address address() const noexcept { return address_; }

 private:
  bool take_from_own_subheap();
  void start_over();
  bool find_in_common();
  bool find_without_waits();
  Outcome find_with_waits();

  bool search(const Request& request, Search::Step way);
  /// A search may have taken pages, and has every subheap locked.
  void grant_found(Subheap& owner, Node* block);
  void grant(Node* block);

  HeapState& heap_;
  const Request& request_;
  const ActiveStream& stream_;
  Subheap& subheap_;
  std::size_t ceiling_bytes_;
  bool can_wait_on_device_;
  Address address_ = 0;
};

}  // namespace plimsoll::detail
