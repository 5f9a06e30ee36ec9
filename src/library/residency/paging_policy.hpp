#pragma once

#include "library/residency/paged_blocks.hpp"

namespace plimsoll::detail {

/// Lists the moves for one closing of the gate.
struct PagingPlan {
  /// These dead pages give up their memory.
  PageList dropped{};
  PageList evicted{};
  /// None of the evicted pages is expected to be used before this.
  Tick evicted_until = UINT64_MAX;
  /// These two get the device's memory, in this order, as far as it goes. The blank ones need no copy.
  PageList loaded{};
  PageList blank{};
};

/// Chooses which pages move. It changes nothing, and a wrong choice costs only time. The pager's mutex guards
/// it.
class PagingPolicy {
 public:
  /// Only pages of `page_bytes` leave the device. Smaller ones hold small blocks.
  PagingPolicy(const MovablePages& pages, const PagedBlocks& blocks, LaunchHistory& history,
               const PagePool& device, const PagePool& host, std::size_t page_bytes) noexcept
      : pages_{pages},
        blocks_{blocks},
        history_{history},
        device_{device},
        host_{host},
        page_bytes_{page_bytes} {}

  /// Frees `count` pages if it can: dead ones first, and then those that are needed last, but only after
  /// `idle_until`.
  [[nodiscard]] PagingPlan free_pages(std::size_t count, Tick idle_until) const;
  static constexpr Tick no_eviction = UINT64_MAX;
  /// Does the same for a new block's `blank` pages, and frees more for the blocks that are likely to follow.
  [[nodiscard]] PagingPlan for_block(PageList blank, std::size_t lacking_count, bool may_evict) const;
  /// Loads those of a submission's operands that are worth it, and what is needed soon after.
  [[nodiscard]] PagingPlan for_operands(std::span<const PagedBlocks::Operand> operands) const;
  /// Loads the hottest pages, into room that nothing else has needed for a while.
  [[nodiscard]] PagingPlan for_unused_room(std::size_t bytes) const;
  /// Loads these pages, whatever has to leave for them.
  [[nodiscard]] PagingPlan for_demand(PageList loaded) const;

  [[nodiscard]] PageList dead_host_pages() const;
  /// Returns the most that the pager could hold on the device now.
  [[nodiscard]] std::size_t capacity_bytes() const { return device_.held_bytes() + device_.room_bytes(); }
  /// This is also true of a page that sleeps on the host.
  [[nodiscard]] std::size_t on_host_bytes() const noexcept {
    return host_.held_bytes() - host_.spare_bytes();
  }
  [[nodiscard]] static bool is_pinned(const MovablePage& page) noexcept;
  [[nodiscard]] static bool is_asleep(const MovablePage& page) noexcept;

 private:
  struct Ranked {
    MovablePage* page = nullptr;
    Tick next_use = 0;
    float heat = 0;
  };
  class Swaps;

  /// Past the first `least_count`, it takes only pages that are not needed until after `idle_until`.
  void add_evictions(PagingPlan& plan, std::size_t least_count, std::size_t count, Tick idle_until) const;

  [[nodiscard]] bool is_eviction_worth_it() const noexcept;
  [[nodiscard]] std::size_t batch_count() const;
  [[nodiscard]] std::size_t lacking_count(const PageList& wanted) const;
  /// The one that has been dead for longest comes first.
  [[nodiscard]] PageList dead_pages() const;
  [[nodiscard]] std::size_t count_stale(const PageList& dead) const;
  [[nodiscard]] Ranked rank(MovablePage& page) const;
  /// The one that is needed last comes first.
  [[nodiscard]] std::vector<Ranked> evictable_pages() const;
  [[nodiscard]] bool is_cheap_on_host(const BlockPart& part) const noexcept;
  [[nodiscard]] bool should_stay_on_host(const MovablePage& page, std::size_t loaded_bytes) const;
  [[nodiscard]] bool would_leave_too_soon(const PagedBlocks::Operand& operand,
                                          std::size_t loaded_bytes) const;
  void add_pages_needed_soon(PageList& loaded, std::size_t room_bytes) const;

  const MovablePages& pages_;
  const PagedBlocks& blocks_;
  LaunchHistory& history_;
  const PagePool& device_;
  const PagePool& host_;
  std::size_t page_bytes_;
};

[[nodiscard]] std::size_t total_bytes_of(const PageList& pages) noexcept;

}  // namespace plimsoll::detail
