// This file changes the size of a live block in the host's private pages, for realloc.

#include <cstring>

#include "library/heap/heap.hpp"
#include "support/os/pages.hpp"

namespace plimsoll::detail {
namespace {

/// Makes one try. `run` needs the group's mutex and all subheaps' locks, and `stay` only that of the block's.
class Resize {
 public:
  Resize(HeapState& heap, Subheap& subheap, Node& block, const Request& request) noexcept
      : heap_{heap}, subheap_{subheap}, block_{block}, request_{request} {}

  /// A try that is granted may still leave `address` zero.
  Outcome run(std::size_t ceiling_bytes) {
    if (stay()) return Outcome::granted();
    take_common_ranges();
    if (stay() || move_to_roomy_range() || !keeps_class() || request_.size_class != SizeClass::large)
      return Outcome::granted();

    const std::size_t demand_bytes = heap_.subheaps.live_bytes() - block_.range.bytes + request_.bytes;
    const Footprint::Limits limits = heap_.footprint.limits(demand_bytes, false, false);
    release_free_pages(ceiling_bytes, limits.hard_bytes);
    const Plan plan = make_plan();
    if (plan.more_bytes == 0) return Outcome::granted();
    if (const std::size_t needed = held_bytes() + plan.more_bytes; needed > ceiling_bytes)
      return Outcome::refused(needed);

    const std::size_t bytes = plan.replaced.bytes + plan.more_bytes;
    const GrowthLimits sizes{.most_bytes = bytes,
                             .request_bytes = request_.bytes,
                             .scale_bytes = std::min(limits.scale_bytes, ceiling_bytes)};
    if (plan.replaced.bytes != 0) {
      move_to_new_pages(plan, sizes);
    } else {
      add_free(heap_.backing->grow({SizeClass::large, bytes, {reach(), bytes}}, sizes));
      stay();
    }
    heap_.account.note_peak();
    return Outcome::granted();
  }

  /// Succeeds if the block can do with its own bytes and the free range behind them.
  bool stay() {
    const Range wanted{block_.range.address, request_.bytes};
    if (!keeps_class() || wanted.end() > reach()) return false;
    begin_block(ranges().carve(end_block(), wanted));
    return true;
  }

  [[nodiscard]] Address address() const noexcept { return address_; }

 private:
  struct Plan {
    /// The heap grows by this much. It is zero if the block had better be copied to a new one.
    std::size_t more_bytes = 0;
    /// These are the pages that the block gives up. It stays where it is if there are none.
    Range replaced{};
  };

  [[nodiscard]] bool keeps_class() const noexcept { return Subheap::class_of(block_) == request_.size_class; }
  [[nodiscard]] RangeIndex& ranges() const noexcept { return subheap_.ranges[request_.size_class]; }
  [[nodiscard]] std::size_t held_bytes() const { return heap_.account.balance().held_bytes; }
  /// Returns the end of the free range behind the block, or else its own.
  [[nodiscard]] Address reach() const noexcept {
    return (block_.after->is_free() ? *block_.after : block_).range.end();
  }
  void add_free(Range range) const { heap_.add_free(subheap_, request_.size_class, range, 0); }

  /// A release of pages leaves the free ranges at the edges of the others in the common subheap.
  void take_common_ranges() const {
    Subheap& common = heap_.subheaps.common();
    for (Node* node : common.ranges[request_.size_class].free_nodes(largest_block_bytes))
      heap_.move_free(common, request_.size_class, node, node->range, subheap_, 0);
  }

  /// Returns the free node of which the block's bytes have become a part.
  Node* end_block() const {
    Node* const lower = block_.before;
    subheap_.give(subheap_.end_block(subheap_.blocks.find(block_.range.address)), Subheap::class_of(block_),
                  block_.stamp);
    return lower->is_free() ? lower : lower->after;
  }

  void begin_block(Node* taken) {
    subheap_.begin_block(taken, request_);
    address_ = taken->range.address;
  }

  /// What has grown is likely to grow again, so it goes to the start of a range in which it can.
  bool move_to_roomy_range() {
    Node* const roomy = ranges().find(2 * request_.bytes);
    if (roomy == nullptr || request_.bytes < block_.range.bytes) return false;
    Node* const taken = ranges().carve(roomy, {roomy->range.address, request_.bytes});
    std::memcpy(pointer_to(taken->range.address), pointer_to(block_.range.address), block_.range.bytes);
    end_block();
    begin_block(taken);
    return true;
  }

  [[nodiscard]] Plan make_plan() const {
    const std::size_t page_bytes = heap_.driver.info().page_bytes;
    const std::size_t lacking_bytes = round_up(block_.range.address + request_.bytes - reach(), page_bytes);
    if (lacking_bytes <= heap_.backing->unbacked_bytes_at(reach())) return {lacking_bytes};
    const Range whole = heap_.backing->pages().whole_pages_in(block_.range);
    if (whole.bytes < 2 * page_bytes) return {};
    return {round_up(request_.bytes, page_bytes) - whole.bytes, whole};
  }

  void release_free_pages(std::size_t ceiling_bytes, std::size_t limit_bytes) const {
    // The pages that go may be those behind the block, and then it needs more.
    for (bool has_released = true; has_released;) {
      const std::size_t more_bytes = make_plan().more_bytes;
      const std::size_t over_bytes =
          std::max(excess(held_bytes() + more_bytes, ceiling_bytes),
                   excess(heap_.backing->pages().bytes() + more_bytes, limit_bytes));
      if (more_bytes == 0 || over_bytes == 0) return;
      heap_.poll_and_settle();
      has_released = heap_.release_pages(over_bytes) != 0;
      take_common_ranges();
    }
  }

  void move_to_new_pages(const Plan& plan, const GrowthLimits& sizes) {
    heap_.backing->replace(plan.replaced, sizes, [&](Range pages) {
      os::move_contents(block_.range, pages.address);
      HeapState::remove_free(subheap_, SizeClass::large, end_block(), plan.replaced);
      begin_block(ranges().attach({pages.address, request_.bytes}, {}));
      if (pages.bytes != request_.bytes) add_free(between(pages.address + request_.bytes, pages.end()));
    });
  }

  HeapState& heap_;
  Subheap& subheap_;
  Node& block_;
  const Request& request_;
  Address address_ = 0;
};

/// Returns the block, ready for its new label, or null if it is not a plain one of this subheap.
Node* resizable_block(Subheap& subheap, std::uint64_t stream_id, Address address, LabelId label) {
  if (subheap.stream_id != stream_id) return nullptr;
  subheap.prepare(label);
  Node* const block = subheap.blocks.find(address);
  return block != nullptr && (block->flags & Subheap::has_extras) == 0 ? block : nullptr;
}

/// This is the fast path, for a block that grows where it is and makes no new peak.
bool try_grow(HeapState& heap, std::uint64_t stream_id, Address address, const Request& request) {
  Subheap& subheap = heap.subheaps.hint(stream_id);
  const std::lock_guard lock{subheap.lock};
  Node* const block = resizable_block(subheap, stream_id, address, request.label);
  return block != nullptr && request.bytes >= block->range.bytes &&
         subheap.live_bytes - Subheap::live_bytes_of(*block) + request.live_bytes <=
             subheap.peak_share_bytes &&
         Resize{heap, subheap, *block, request}.stay();
}

}  // namespace

Address Heap::resize(Address address, const Request& request, std::uint64_t stream_id) {
  if (try_grow(state_, stream_id, address, request)) return address;
  Address resized = 0;
  const auto try_once = [&](std::size_t ceiling_bytes) {
    Subheap* const owner = state_.subheaps.owner_of(address);
    const SubheapSet::Lock subheaps{state_.subheaps};
    Node* const block =
        owner != nullptr ? resizable_block(*owner, stream_id, address, request.label) : nullptr;
    if (block == nullptr) return Outcome::granted();
    Resize resize{state_, *owner, *block, request};
    Outcome outcome = resize.run(std::min(ceiling_bytes, budget_bytes()));
    resized = resize.address();
    if (resized != 0) state_.extend_peak_share(*owner, true);
    return outcome;
  };
  retry({.action = "reallocate to", .bytes = request.live_bytes, .label = request.label})
      .run(std::cref(try_once));
  if (resized != 0) state_.account.waiters().wake();
  return resized;
}

}  // namespace plimsoll::detail
