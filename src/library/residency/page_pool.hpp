#pragma once

#include <functional>
#include <map>
#include <vector>

#include "library/driver/pages.hpp"
#include "library/heap/heap_group.hpp"

namespace plimsoll::detail {

/// One physical page, on the device or on the host.
struct PageMemory {
  PageHandle handle = 0;
  std::size_t bytes = 0;
  bool is_on_host = false;
  /// Copies reach the page here, wherever else it is mapped. It is zero until the first copy.
  Address copy_address = 0;
  /// MovablePages::exchange marks the pages that stay in use, and clears the mark before it returns.
  bool is_needed = false;
};

/// Owns a pager's physical pages on one side, and charges them to a budget. A page that is not in use stays
/// as a spare, because a host page takes ten times as long to make as to fill. The pager's mutex guards it.
class PagePool {
 public:
  /// `outer_room_bytes` says how much more the machine allows, whatever the budget.
  PagePool(Driver& driver, HeapGroup& group, PageKind kind, std::function<std::size_t()> outer_room_bytes);
  PagePool(const PagePool&) = delete;
  PagePool& operator=(const PagePool&) = delete;
  ~PagePool();

  /// Makes spares of one size until there are `count`, or there is no more room. It returns how many there
  /// are. It takes the group's mutex, whose holder may be waiting at the gate, so the gate must be open.
  std::size_t stock(std::size_t bytes, std::size_t count) noexcept;
  /// Returns a spare of that size, or null.
  [[nodiscard]] PageMemory* take(std::size_t bytes) noexcept;
  void keep(PageMemory& memory) noexcept;
  /// The page must not be a spare.
  void release(PageMemory& memory) noexcept;
  /// Releases spares until `bytes` have gone, and returns how many did.
  std::size_t release_spares(std::size_t bytes) noexcept;
  /// Gives a page its `copy_address`, or throws.
  void map_for_copies(PageMemory& memory);

  [[nodiscard]] std::size_t held_bytes() const noexcept { return held_bytes_; }
  [[nodiscard]] std::size_t spare_bytes() const noexcept { return spare_bytes_; }
  /// Returns how much more the pool may hold.
  [[nodiscard]] std::size_t room_bytes() const;
  [[nodiscard]] BudgetAccount& account() const noexcept { return group_.account(); }

 private:
  bool add_spare(std::size_t bytes);
  bool release_spare_unless(std::size_t kept_size_bytes) noexcept;

  Pages& pages_;
  std::size_t alignment_;
  HeapGroup& group_;
  PageKind kind_;
  std::function<std::size_t()> outer_room_bytes_;
  BudgetCharge charge_;
  std::map<PageHandle, PageMemory> all_;
  /// They are listed by size. Each list has room for all pages, so `keep` cannot fail.
  std::map<std::size_t, std::vector<PageMemory*>> spares_;
  std::size_t held_bytes_ = 0;
  std::size_t spare_bytes_ = 0;
};

}  // namespace plimsoll::detail
