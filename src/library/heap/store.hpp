#pragma once

#include <memory>
#include <vector>

#include "library/heap/backing.hpp"
#include "library/heap/footprint.hpp"
#include "library/heap/lane_set.hpp"

namespace plimsoll::detail {

/// A free range that is in no lane, because work on more than one stream, or on another stream than its
/// lane's, may still touch it.
struct Parcel {
  Range range;
  SizeClass size_class = SizeClass::large;
  Marks marks;
  /// The request that is waiting for it. Nobody else takes it meanwhile.
  const void* claim = nullptr;
};

/// All the memory of one heap, and the moves between its holders. Each byte of each page is in exactly one
/// live block, one lane's free range or one parcel.
///
/// The caller holds the heap's mutex and, unless a function says otherwise, every lane's lock.
struct Store {
  Store(Driver& driver_in, BudgetAccount& account_in, std::unique_ptr<Backing> backing_in)
      : driver{driver_in}, account{account_in}, backing{std::move(backing_in)} {}

  Driver& driver;
  BudgetAccount& account;
  std::unique_ptr<Backing> backing;
  LaneSet lanes;
  std::vector<Parcel> parcels;
  Footprint footprint;
  SplitRule split_rule;
  /// The program took memory up front, in order to have blocks cut from it.
  bool has_initial_bytes = false;

  /// Whether a request that has room in a free range may be placed there.
  [[nodiscard]] bool may_cut(Range free, const Request& request) const {
    if (!split_rule.protects(free) || split_rule.is_snug(free, request)) return true;
    const Seams seams = backing->seams_of(free);
    return !seams.below || !seams.above;
  }
  /// Follows the budget and the demand.
  void update_split_rule(std::size_t demand_bytes);

  /// A lane's free nodes that can be part of a whole page or of a stitch.
  [[nodiscard]] std::vector<Node*> notable_nodes(const Lane& lane, SizeClass size_class) const {
    return lane.ranges[size_class].free_nodes(driver.info().page_bytes / 2);
  }

  /// Follows each admission on the slow path. Either `lane` alone is locked, or all are.
  void extend_credit(Lane& lane, bool are_all_locked) {
    if (lanes.extend_credit(lane, are_all_locked)) footprint.note_demand(lanes.peak_live_bytes());
  }

  /// Takes `part` of a free node out of its lane.
  static void remove_free(Lane& lane, SizeClass size_class, Node* node, Range part);
  void add_free(Lane& lane, SizeClass size_class, Range range, Epoch stamp) const;
  void move_free(Lane& from, SizeClass size_class, Node* node, Range part, Lane& to, Epoch stamp) const;
  /// Returns the block's new node.
  Node* move_block(Lane& from, Node* block, Lane& to, Epoch stamp) const;

  /// Frees a block of `owner`, the only lane that need be locked. With `stays`, its bytes go back to that
  /// lane, and `marks` are all on its timeline. Otherwise they become parcels.
  void free_block(Lane& owner, Node*& link, const Marks& marks, bool stays);

  /// The work that may still touch free memory, but for that in caches, of which no driver can tell. A polite
  /// caller leaves busy lanes out.
  [[nodiscard]] Marks pending_work(bool is_polite) const;
  /// Learns which queued work has finished, and settles. `visitor` is the lane that wants memory. A polite
  /// visitor leaves busy lanes alone.
  void catch_up(Lane& visitor, bool is_polite);
  /// Sends parcels on, and retires the lanes of streams and graphs that are gone. It calls no driver.
  void settle(Lane& visitor);
  /// Retires the lanes of raw streams that have been idle since the last sweep: their handles may be dead.
  void sweep_lanes();

  /// Gives finished, wholly free pages of a class back until `bytes` have gone. Returns how many did.
  std::size_t release_pages(SizeClass size_class, std::size_t bytes, bool is_polite);

  /// Takes the free ranges that wait for `awaited` out of their lanes and claims them, so that later frees
  /// cannot keep making them unfinished again. It locks the lanes itself.
  void claim_unfinished(const void* claim, const Marks& awaited);
  /// Needs no lane.
  void drop_claim(const void* claim) noexcept;

 private:
  void retire(Lane& lane);
  std::size_t release_pages_of(Lane& lane, SizeClass size_class, std::size_t bytes) const;
};

}  // namespace plimsoll::detail
