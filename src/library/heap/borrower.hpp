#pragma once

#include "library/heap/heap_state.hpp"

namespace plimsoll::detail {

/// Says which free ranges of others a subheap may take.
enum class Reach : std::uint8_t {
  finished,
  /// It may also take those that have a fence, and its stream is then made to wait for that fence.
  fenced,
};

/// Brings free ranges from other subheaps, and pending frees, into one subheap. Every subheap is locked.
class Borrower {
 public:
  /// Without a `stream` to hold back, it can take only what has finished.
  Borrower(HeapState& state, Subheap& subheap, NativeStream stream, SizeClass size_class,
           bool skips_busy) noexcept
      : state_{state}, subheap_{subheap}, stream_{stream}, size_class_{size_class}, skips_busy_{skips_busy} {}

  /// Takes what belongs to no stream.
  void take_common();
  /// Takes room for the request from the one range that suits it best. It returns false if none has room.
  bool take_one(const Request& request, Reach reach);
  /// Takes the finished ranges of the smallest run of neighbours that has room. It returns false if none has.
  bool take_run(const Request& request);
  /// Takes every range that could join with others or hold a page. It returns false if there was none.
  bool take_all(Reach reach);

 private:
  [[nodiscard]] bool can_reach(const Subheap& subheap, const Node& node, Reach reach) const noexcept;
  [[nodiscard]] bool can_reach(const PendingFree& pending_free, Reach reach) const noexcept;
  void note_loan_from(const Subheap& lender) const noexcept;
  void take_pending_frees_from(std::vector<PendingFree>::iterator first);
  /// Makes the stream wait for `points`, and returns the stamp for the memory that they guarded.
  Epoch order_after(const SyncPoints& points);

  HeapState& state_;
  Subheap& subheap_;
  NativeStream stream_;
  SizeClass size_class_;
  bool skips_busy_;
};

}  // namespace plimsoll::detail
