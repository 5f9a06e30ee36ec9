#pragma once

#include <array>
#include <map>
#include <mutex>

#include "library/residency/launch_history.hpp"
#include "library/residency/movable_pages.hpp"
#include "support/trace/paging_link.hpp"

namespace plimsoll::detail {

/// A stretch of a block that submissions use as a whole. Most blocks are one part.
struct BlockPart {
  Range range;
  /// They are in the order of their addresses, and the first starts at `first_place`.
  std::vector<std::shared_ptr<MovablePage>> pages;
  Address first_place = 0;
  LaunchHistory::Trail trail;
  /// Its pages may not move.
  bool is_pinned = false;
  bool is_asleep = false;
  /// It sleeps, but has its memory again and must keep it.
  bool is_waking = false;
  /// It sleeps, and its contents need not be kept.
  bool is_discarded = false;
  /// It is an operand of the submission, or the block of the allocation, that has this number.
  std::uint64_t named_by = 0;

  [[nodiscard]] std::size_t bytes_on_host() const noexcept;
};

/// Knows the live blocks of a paged heap, and so which of its pages are live. The pager's mutex guards it,
/// apart from `range_around`.
class PagedBlocks {
 public:
  struct Block {
    Range range;
    std::map<Address, BlockPart> parts;
    /// So many blocks had been freed before it was added.
    std::uint64_t added_at = 0;
  };
  using Table = std::map<Address, Block>;

  struct Operand {
    BlockPart* part = nullptr;
    float share = 1;
    std::uint32_t position = 0;
  };

  /// Adds a block, which counts as named by the present call.
  BlockPart& add(Range range, const MovablePages& pages, Tick now);
  /// A free has two steps, because another thread may get the address as soon as the heap has it back. The
  /// block's pages stay live until `remove`. The result is empty if no block starts there.
  [[nodiscard]] Table::node_type extract(Address address);
  void put_back(Table::node_type block);
  void remove(const Block& block, const SyncPoints& later_work);

  /// Returns the parts that a submission names, each once. A block of `huge_bytes` is taken to hold several
  /// arrays, so it is split wherever a pointer shows that one starts.
  const std::vector<Operand>& operands_of(const Submission& submission, std::size_t huge_bytes);
  [[nodiscard]] Block* find(Address address) noexcept;
  /// It takes a lock of its own, which nobody holds for long.
  [[nodiscard]] Range range_around(Address address) noexcept;

  /// From now on no part counts as named.
  void begin_call() noexcept { ++call_; }
  /// Call it at each request, before `is_dead`.
  void count_allocation() noexcept { requested_at() = ++allocation_count_; }
  /// A framework keeps its freed blocks through such a request.
  void count_host_request() noexcept { ++allocation_count_; }
  /// The block's pages do not die before this thread's next request.
  void keep_for_this_thread(const Block& block);
  [[nodiscard]] std::uint64_t allocation_count() const noexcept { return allocation_count_; }
  void set_discarded(MovablePage& page, bool is_discarded) noexcept;
  /// Makes a part count as just used, and as named.
  void protect(BlockPart& part, Tick now) const noexcept {
    part.named_by = call_;
    part.trail.last_use = now;
    part.trail.longest_gap = part.trail.model = 0;
  }
  void note_emptied(MovablePage& page) const noexcept { page.emptied_at = allocation_count_; }
  [[nodiscard]] bool is_named(const BlockPart& part) const noexcept { return part.named_by == call_; }
  /// Tells whether a gate leaves nothing that may touch the page. A program may still launch on a block that
  /// it has just freed, since its own allocator would release the memory no sooner than at its next request.
  [[nodiscard]] bool is_dead(MovablePage& page) const noexcept;
  /// Tells whether an empty page is kept only for such a launch, by another thread than has made the last
  /// request.
  [[nodiscard]] bool is_left_to_another_thread(const MovablePage& page) const noexcept {
    return page.emptied_at != allocation_count_ && page.later_work.empty() && may_follow_free(page);
  }
  /// Returns the number of requests since the page was last freed.
  [[nodiscard]] std::uint64_t idle_count(const MovablePage& page) const noexcept {
    return allocation_count_ - page.emptied_at;
  }
  /// Tells whether a page must be mapped at one of its places after a gate. An empty one stays where its
  /// next block is likely to be.
  [[nodiscard]] bool is_reached(const MovablePage& page, Address place) const noexcept;

  void note_lifetime(const Block& block) noexcept;
  /// Tells whether much has been freed lately, and little of it had a much shorter life than the rest.
  [[nodiscard]] bool lacks_temporaries() const noexcept {
    return 2 * freed_.bytes > static_cast<double>(peak_live_page_bytes_) &&
           3 * freed_.brief_bytes < freed_.bytes;
  }

  [[nodiscard]] std::size_t live_page_bytes() const noexcept { return live_page_bytes_; }
  [[nodiscard]] std::size_t peak_live_page_bytes() const noexcept { return peak_live_page_bytes_; }
  /// Returns the bytes of blocks that are awake on host pages.
  [[nodiscard]] std::size_t bytes_on_host() const noexcept;

 private:
  static BlockPart& split(Block& block, BlockPart& part, Address address);
  [[nodiscard]] std::uint64_t& requested_at() noexcept;
  [[nodiscard]] bool may_follow(const MovablePage::Free& free) const noexcept;
  [[nodiscard]] bool may_follow_free(const MovablePage& page) const noexcept;
  void name(BlockPart& part, float share, std::uint32_t position);

  /// Whoever changes the table holds this too.
  std::mutex table_mutex_;
  Table table_;
  std::vector<Operand> operands_;
  std::uint64_t call_ = 0;
  std::uint64_t allocation_count_ = 1;
  /// It has that count at each thread's latest request. Threads take the entries in turn.
  std::array<std::uint64_t, 1024> requested_at_{};
  std::size_t live_page_bytes_ = 0;
  std::size_t peak_live_page_bytes_ = 0;
  struct {
    std::uint64_t count = 0;
    /// In these two sums, older blocks fade.
    double bytes = 0;
    double brief_bytes = 0;
  } freed_;
};

}  // namespace plimsoll::detail
