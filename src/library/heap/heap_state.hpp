#pragma once

#include <boost/container/static_vector.hpp>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "library/heap/backing.hpp"
#include "library/heap/footprint.hpp"
#include "library/heap/sharing.hpp"
#include "library/heap/subheap_set.hpp"

namespace plimsoll::detail {

/// A pending free is a free range that is in no subheap, because work on more than one stream, or on another
/// stream than its subheap's, may still touch it.
struct PendingFree {
  Range range;
  SizeClass size_class = SizeClass::large;
  SyncPoints points;
  /// It names the request that is waiting for the range. Nobody else takes it meanwhile.
  const void* claim = nullptr;
  /// Its block was in this subheap, whose stream is the likeliest to need the range again.
  Subheap* home = nullptr;

  [[nodiscard]] bool is_held_by_graph() const noexcept {
    return std::ranges::any_of(points, [](const SyncPoint& point) {
      return point.timeline->is_graph_pool() && !point.is_finished();
    });
  }
};

/// A sleeping block stays in its subheap, and is freed on the slow path.
struct SleepingBlock {
  /// It occupies this many bytes.
  std::size_t bytes = 0;
  std::size_t live_bytes = 0;
  LabelId label = 0;
  bool is_discarded = false;
  /// These are its bytes at their home addresses.
  std::vector<Range> pieces{};
};

/// A closed page sleeps, or is about to. All its blocks sleep, and it withholds its free ranges, so that no
/// block is placed on it.
struct ClosedPage {
  std::size_t bytes = 0;
  std::vector<PendingFree> frees{};
  std::size_t free_bytes = 0;
  /// This is a copy of the page in host memory, unless its contents were discarded.
  std::shared_ptr<void> contents{};

  [[nodiscard]] bool is_held_by_graph() const noexcept {
    return std::ranges::any_of(frees, &PendingFree::is_held_by_graph);
  }
};

/// Holds all the memory of one heap, and moves it between its holders. Each byte of each page is in exactly
/// one live block, one subheap's free range, one foreign free or one pending free, which a closed page may
/// withhold.
///
/// The caller holds the group's mutex and, unless a function says otherwise, every subheap's lock.
struct HeapState {
  HeapState(Driver& driver_in, BudgetAccount& account_in, std::unique_ptr<Backing> backing_in)
      : driver{driver_in}, account{account_in}, backing{std::move(backing_in)} {}

  Driver& driver;
  BudgetAccount& account;
  std::unique_ptr<Backing> backing;
  SubheapSet subheaps;
  std::vector<PendingFree> pending_frees;
  Footprint footprint;
  Sharing sharing;
  /// The common subheap is looking for room on behalf of this one, which must not be retired meanwhile.
  const Subheap* sharer = nullptr;
  SplitRule split_rule;
  /// Smaller blocks are in this class too. It is read without a lock.
  std::atomic<SizeClass> least_class{SizeClass::small};
  /// The program took memory up front, in order to have blocks cut from it.
  bool has_initial_bytes = false;
  /// These tell whether large blocks of more than one label have made the heap grow.
  std::optional<LabelId> first_growths_label;
  bool has_mixed_labels = false;

  std::map<Address, SleepingBlock> sleeping_blocks;
  std::map<Address, ClosedPage> closed_pages;
  /// A sleep or a wake is at work on the closed pages without the mutex, so none may be dropped.
  bool are_closed_pages_busy = false;

  /// Tells whether a request that has room in a free range may be placed there.
  [[nodiscard]] bool may_cut(Range free, const Request& request) const {
    if (!split_rule.protects(free) || split_rule.nearly_fills(free, request)) return true;
    const Boundaries boundaries = backing->boundaries_of(free);
    return !boundaries.below || !boundaries.above;
  }
  /// Each small class costs a page or so, and therefore they stay one until they have many.
  void split_small_class_if_large() noexcept;
  /// When no page can be had, a small block may still fit between those of another class. Its own comes
  /// first.
  [[nodiscard]] boost::container::static_vector<Request, size_classes.size()> in_each_size_class(
      const Request& request) const;
  /// Makes the rule follow the budget and the demand.
  void update_split_rule(std::size_t demand_bytes);

  /// Returns a subheap's free nodes that can be part of a whole page or of an alias.
  [[nodiscard]] std::vector<Node*> joinable_nodes(const Subheap& subheap, SizeClass size_class) const {
    return subheap.ranges[size_class].free_nodes(driver.info().page_bytes / 2);
  }

  /// The slow path calls this after it has placed a block. Either `subheap` alone is locked, or all are.
  void extend_peak_share(Subheap& subheap, bool are_all_locked) {
    if (subheaps.extend_peak_share(subheap, are_all_locked))
      footprint.note_demand(subheaps.peak_live_bytes() - subheaps.sleeping_bytes());
  }

  /// Makes a taken node a live block. Only `subheap` is locked.
  Node* begin_block(Subheap& subheap, Node* block, const Request& request) {
    subheap.begin_block(block, request);
    extend_peak_share(subheap, false);
    return block;
  }

  // These three are in foreign_frees.cpp.
  /// Frees a plain block of another subheap in the order of the freer's stream. No subheap may be locked.
  bool try_free_foreign(Subheap& freer, Address address, NativeStream raw_stream) noexcept;
  /// Gives the finished ones to their owners. Either all subheaps are locked, or none.
  static void return_foreign_frees(Subheap& freer, bool are_all_locked) noexcept;
  /// Makes them pending frees, which a stream may wait for.
  void detach_foreign_frees(Subheap& freer);

  /// Takes `part` of a free node out of its subheap.
  static void remove_free(Subheap& subheap, SizeClass size_class, Node* node, Range part);
  void add_free(Subheap& subheap, SizeClass size_class, Range range, Epoch stamp) const;
  void move_free(Subheap& from, SizeClass size_class, Node* node, Range part, Subheap& to, Epoch stamp) const;
  /// Returns the block's new node.
  Node* move_block(Subheap& from, Node* block, Subheap& to, Epoch stamp) const;

  /// Frees a block of `owner`, the only subheap that need be locked. With `stays`, its bytes go back to that
  /// subheap, and `points` are all on its timeline. Otherwise they become pending frees.
  void free_block(Subheap& owner, Node*& link, const SyncPoints& points, bool stays);

  /// Adds a pending free, of which closed pages withhold their parts. It needs no subheap's lock.
  void add_or_withhold(const PendingFree& pending_free);
  /// Forgets the closed pages in a range that hold nothing any more. It needs no subheap's lock.
  void drop_empty_closed_pages(Range range) noexcept;

  /// Returns the work that may still touch free memory, except that of a BlockCache, of which no driver can
  /// tell. `skips_busy` leaves busy subheaps out.
  [[nodiscard]] SyncPoints pending_work(bool skips_busy = false) const;
  /// Learns which queued work has finished, and calls `settle`. `requester` is the subheap that wants memory.
  /// `skips_busy` leaves busy subheaps alone.
  void poll_and_settle(Subheap& requester, bool skips_busy);
  /// After this one, there are no foreign frees.
  void poll_and_settle() {
    poll_and_settle(subheaps.common(), false);
    detach_all_foreign_frees();
  }
  void detach_all_foreign_frees() {
    for (Subheap* subheap : subheaps.all()) detach_foreign_frees(*subheap);
  }
  /// Waits some microseconds for new fences, unless that has been in vain lately. It tells if any has
  /// finished.
  bool poll_briefly(const SyncPoints& points) noexcept;
  /// Moves pending frees into subheaps as their work finishes, and retires the subheaps of streams and graphs
  /// that are gone. It calls no driver.
  void settle(Subheap& requester);
  /// Returns the subheap of a stream that has come to the slow path. No subheap may be locked.
  Subheap& subheap_for(const ActiveStream& stream);

  /// Gives finished, wholly free pages of a class back until `bytes` have gone. Returns how many did.
  std::size_t release_pages(SizeClass size_class, std::size_t bytes, bool skips_busy);
  /// Does the same for all classes, the largest first.
  std::size_t release_pages(std::size_t bytes);

  /// Takes the free ranges that wait for `awaited` out of their subheaps and claims them, so that later frees
  /// cannot keep making them unfinished again. It locks the subheaps itself.
  void claim_unfinished(const void* claim, const SyncPoints& awaited);
  /// It needs no subheap's lock.
  void drop_claim(const void* claim) noexcept;

 private:
  Subheap* last_fenced_ = nullptr;
  struct {
    unsigned failures = 0;
    unsigned skips_left = 0;
  } brief_polls_;

  /// Retires the subheaps of raw streams that were idle since the last sweep, as their handles may be dead.
  void sweep_subheaps();
  void retire(Subheap& subheap);
  std::size_t release_pages_of(Subheap& subheap, SizeClass size_class, std::size_t bytes) const;
};

}  // namespace plimsoll::detail
