#pragma once

#include <functional>
#include <plimsoll/statistics.hpp>

#include "library/residency/paging_policy.hpp"

namespace plimsoll::detail {

/// Keeps the pages of one heap within a device's budget, by moving them to and from the host at fixed
/// addresses. docs/architecture.md has the rules that make this safe.
///
/// It is thread-safe. Its mutex comes after that of its own heap's group, and before those of the groups
/// whose budgets it draws on. While it has the gate closed, it takes no lock that a submitting thread may
/// hold.
// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): it is final, and not destroyed through its
// base.
class Pager final : public PagerLink {
 public:
  /// `device` and `host` have the budgets.
  static std::shared_ptr<Pager> create(Driver& driver, Gate& gate, HeapGroup& device,
                                       std::shared_ptr<HeapGroup> host);
  Pager(const Pager&) = delete;
  Pager& operator=(const Pager&) = delete;
  ~Pager();

  /// The paged heap is made from these two. Its own budget is no limit, as its pages are only addresses.
  [[nodiscard]] HeapGroup& heap_group() noexcept { return heap_group_; }
  [[nodiscard]] std::unique_ptr<Backing> make_backing();

  enum class Admission : std::uint8_t {
    done,
    lacks_room,
    /// The device has room in dead pages, but the gate has refused.
    lacks_gate,
  };
  /// Puts memory behind a block that the heap has just placed, or else forgets the block. Unless it
  /// `may_overflow`, no live data goes to the host.
  [[nodiscard]] Admission admit(Range block, bool may_overflow);
  /// Calls `free_in_heap`, which returns the work that may touch the block even after a gate. It returns
  /// false, without that call, if no block of the pager starts at `address`.
  /// A framework may still launch on a block that it has freed `to_cache`.
  bool free(Address address, bool to_cache, const std::function<SyncPoints()>& free_in_heap);
  /// Moves the pages of a range of one block, as far as it can. An eviction leaves out those that it shares.
  void move(Range range, PageKind::Location to);
  /// Gives the spare pages of both sides back.
  void release_spares();
  /// Gives the host its spare pages back, or else its dead ones. It tells if there were any.
  bool release_unused_host_pages();
  /// Returns a sentence for the refusal of other host memory, or nothing.
  [[nodiscard]] std::string describe_host_pages();
  /// Has the rest of the process give back what it does not use of the device and of the host limit.
  void trim_others() noexcept { gate_.trim_others(name()); }
  /// Returns what the pager holds of the device.
  [[nodiscard]] std::size_t held_bytes();

  // Sleep calls these four, which are in pager_sleep.cpp. They pass over blocks that have been freed.
  /// Returns what `send_sleepers_away` needs, once all work so far has been waited for.
  [[nodiscard]] std::uint64_t mark_asleep(std::span<const Address> blocks, bool discards);
  /// Takes the device's memory from the pages on which all blocks sleep, or throws and moves none.
  void send_sleepers_away(std::uint64_t marked_at);
  /// Undoes `mark_asleep`.
  void mark_awake(std::span<const Address> blocks);
  /// It calls `wake_the_rest` without its mutex. If anything throws, the blocks stay asleep.
  void wake(std::span<const Address> blocks, const std::function<void()>& wake_the_rest);

  /// Returns the size of the largest block that could be admitted now.
  [[nodiscard]] std::size_t room_bytes();
  [[nodiscard]] OutOfMemory refusal_of(const Request& request);
  /// Adds the paged heap to the statistics of its device's budget, which already count what is held.
  void add_statistics(Statistics& statistics);

  bool before_submission(const Submission& submission) noexcept override;
  void note_duration(std::uint64_t kernel, std::chrono::nanoseconds duration) noexcept override;
  Range block_around(Address address) noexcept override { return blocks_.range_around(address); }
  void pin(Address address) noexcept override;
  std::size_t give_back(std::size_t bytes, bool may_evict) noexcept override;
  std::size_t lend(std::size_t bytes, std::uint64_t submissions) noexcept override;

 private:
  using Clock = std::chrono::steady_clock;

  Pager(Driver& driver, Gate& gate, HeapGroup& device, std::shared_ptr<HeapGroup> host);

  bool back_with_memory(const PageList& blank, bool may_overflow);
  void map_vacant(const PageList& pages, PagePool& pool);
  void note_needed(const BlockPart& part);
  bool has_long_fitted() noexcept;
  void record_submission(const Submission& submission, std::span<const PagedBlocks::Operand> operands);
  void use_idle_room();
  void note_shortage() noexcept;
  std::size_t release_pages(std::size_t bytes, Tick idle_until) noexcept;
  void borrow_for(PagingPlan& plan);
  void load(const PageList& pages);
  void move_pages_of(PagedBlocks::Block& block, Range range, PageKind::Location to);

  void for_each_part(std::span<const Address> blocks, const std::function<void(BlockPart&)>& visit);
  void take_memory_from(const PageList& kept, const PageList& discarded);
  /// Returns the blocks' pages that are on the host.
  PageList mark_awake_locked(std::span<const Address> blocks);
  void load_into_free_room(const PageList& pages);

  /// Makes the plan's moves, or as many as the gate, the host's limit and the driver allow.
  void carry_out(PagingPlan plan);
  [[nodiscard]] bool close_gate() noexcept;
  void tell_gate(PagingRecord record) noexcept;
  void move_within_gate(const PagingPlan& plan, PagingRecord& record);
  void exchange(std::span<const PageMove> moves, PagingRecord& record) noexcept;
  [[nodiscard]] std::size_t on_host_bytes() const noexcept { return policy_.on_host_bytes(); }
  [[nodiscard]] const char* name() const noexcept { return driver_.info().name.c_str(); }

  Driver& driver_;
  Gate& gate_;
  std::shared_ptr<HeapGroup> host_group_;
  HeapGroup heap_group_{largest_block_bytes};
  std::mutex mutex_;
  PagePool device_;
  PagePool host_;
  /// All pages of large blocks have this size, so that any can take the memory of any other.
  std::size_t page_bytes_;
  MovablePages pages_{driver_, mutex_, device_, host_};
  PagedBlocks blocks_;
  LaunchHistory history_;
  PagingPolicy policy_{pages_, blocks_, history_, device_, host_, page_bytes_};

  MovablePages::IsReached is_reached_{std::bind_front(&PagedBlocks::is_reached, &blocks_)};
  std::vector<LaunchHistory::Operand> trails_;
  std::weak_ptr<MovablePage> last_needed_;
  std::uint64_t overflow_count_ = 0;
  bool has_been_short_ = false;

  /// Counts the submissions since the peak last rose, or a page was on the host.
  struct {
    std::size_t peak_bytes = 0;
    std::uint64_t submissions = 0;
  } fitting_;

  /// Watches for room that stays unused.
  struct {
    Tick started_at = 0;
    Tick least_ticks = 64;
    std::size_t peak_bytes = 0;
    bool has_loaded = false;
    unsigned quiet_count = 0;
  } watch_;

  /// After the gate has timed out, it is for some time closed only if the device is already idle.
  struct {
    Clock::duration patience = std::chrono::seconds{2};
    Clock::time_point impatient_until{};
    std::uint64_t refusals = 0;
  } gate_waits_;
};

}  // namespace plimsoll::detail
