#pragma once

#include <chrono>
#include <memory>
#include <thread>
#include <unordered_map>
#include <vector>

#include "library/heap/block_table.hpp"
#include "library/heap/lifetime_predictor.hpp"
#include "library/heap/range_index.hpp"
#include "library/heap/request.hpp"
#include "library/heap/split_rule.hpp"
#include "library/heap/timeline.hpp"
#include "support/base/spin_lock.hpp"

namespace plimsoll::detail {

struct AliasMapping;
struct Subheap;

/// Names a stream other than the freeing one that works on a block.
struct Use {
  std::shared_ptr<Timeline> timeline;
  /// Zero stands for all that the stream is given until the block is freed.
  Epoch epoch = 0;
};

/// Holds what few blocks need. A block that has any is freed on the slow path.
struct Extras {
  std::vector<Use> uses;
  /// It names the capture during which the block was allocated, or is zero.
  std::uint64_t capture_id = 0;
  /// The block lives in this alias. Its own node is then in no index, and these stand for its bytes there.
  AliasMapping* alias = nullptr;
  std::vector<Node*> pieces;
  /// Something that cannot be told of a sleep reaches the block, as another process does.
  bool stays_awake = false;
};

/// A block that was freed on another stream than its subheap's. Its node stays taken there until that stream
/// has finished the epoch, which costs far less than a pending free.
struct ForeignFree {
  Subheap* owner = nullptr;
  Node* node = nullptr;
  Epoch epoch = 0;
};

struct LabelCount {
  std::size_t live_bytes = 0;
  std::size_t blocks = 0;
};

/// SubheapSet::observe uses this to tell whether another thread is working in a subheap.
struct Activity {
  std::thread::id thread;
  /// Another thread took memory or share of the peak since this subheap was last on the slow path.
  bool lost_memory = false;
  unsigned returns = 0;
  std::chrono::steady_clock::time_point returned_at;
  std::uint32_t seen_operations = 0;
  std::uint32_t swept_operations = 0;
  /// Sharing notes the count of operations at the last loan here.
  std::uint32_t borrowed_at = 0;
  std::chrono::steady_clock::time_point seen_at;
  bool is_busy = false;
};

/// A subheap is one stream's part of a heap: its live blocks, and the free ranges that it may reuse at once
/// because stream order puts their next use after their last. The stamp of a free range is an epoch of the
/// subheap's timeline. The fast paths touch one subheap and nothing else, so streams do not contend.
///
/// `lock` guards all of it except the members from `activity` on, which the group's mutex guards. The
/// stream's identity and `frees_for_others` change only under both.
struct alignas(64) Subheap {
  /// A block's flags have its size class, and this bit.
  static constexpr std::uint8_t has_extras = 8;

  SpinLock lock;
  /// It is zero in the common subheap, in a graph's subheap and in a spare one.
  std::uint64_t stream_id = 0;
  /// It is null in the common subheap, where all work has finished.
  std::shared_ptr<Timeline> timeline;
  Epoch newest_stamp = 0;

  std::size_t live_bytes = 0;
  std::size_t taken_bytes = 0;
  /// live_bytes may go this high before SubheapSet::extend_peak_share must look at the heap's peak.
  std::size_t peak_share_bytes = 0;
  std::atomic<std::uint32_t> operations{0};

  /// Another subheap has borrowed from this one since it last started over, at that count of operations.
  bool has_lent = false;
  /// Its stream has freed a block of another subheap.
  bool frees_for_others = false;
  std::uint32_t started_over_at = 0;

  /// It is a copy of the heap's.
  SplitRule split_rule;

  BlockTable blocks;
  NodePool nodes;
  PerClass<RangeIndex> ranges{
      {RangeIndex{nodes}, RangeIndex{nodes}, RangeIndex{nodes}, RangeIndex{nodes}, RangeIndex{nodes}}};
  LifetimePredictor predictor;

  /// It is indexed by label, so that a refusal need not visit the blocks.
  std::vector<LabelCount> by_label;

  std::unordered_map<const Node*, Extras> extras;
  /// In a graph's subheap, it names the stream of the capture that it serves.
  std::uint64_t branch = 0;
  Activity activity;
  /// These were made on its stream, the oldest first. So many of their bytes have had no fence yet.
  std::vector<ForeignFree> foreign_frees;
  std::size_t unfenced_bytes = 0;

  [[nodiscard]] static SizeClass class_of(const Node& block) noexcept {
    return static_cast<SizeClass>(block.flags % has_extras);
  }
  /// This goes by size, as an arena has all its blocks in one class.
  [[nodiscard]] static bool is_large(std::size_t bytes) noexcept { return bytes > largest_small_bytes; }
  [[nodiscard]] static std::size_t live_bytes_of(const Node& block) noexcept {
    return block.range.bytes - block.padding_bytes;
  }

  [[nodiscard]] bool is_finished(const Node& node) const noexcept {
    return !timeline || timeline->is_finished(node.stamp);
  }
  [[nodiscard]] bool serves_cache() const noexcept {
    return timeline && timeline->fencing() == Timeline::Fencing::never;
  }
  [[nodiscard]] bool is_fenced_freely() const noexcept {
    return stream_id != 0 && timeline->fencing() == Timeline::Fencing::freely;
  }
  [[nodiscard]] bool serves_graph() const noexcept { return timeline && timeline->is_graph_pool(); }

  /// Tells whether a long phase has ended and the next is beginning. If the ranges stayed where the last
  /// phase left them, the same phase would be placed differently each time and would never find its aliases
  /// again.
  [[nodiscard]] bool is_starting_over() const noexcept {
    constexpr std::uint32_t long_phase_operations = 1024;
    return live_bytes == 0 && has_lent &&
           operations.load(std::memory_order_relaxed) - started_over_at >= long_phase_operations;
  }

  /// Tells whether the fast path may place a stream's block here.
  [[nodiscard]] bool serves_at_once(const Request& request, std::uint64_t stream) const noexcept {
    return stream_id == stream && live_bytes + request.live_bytes <= peak_share_bytes && !is_starting_over();
  }

  [[nodiscard]] End end_for(const Request& request) const noexcept {
    return predictor.next_end(is_large(request.bytes));
  }

  /// Makes sure that the next block can be added.
  void prepare(LabelId label) {
    blocks.prepare();
    if (label >= by_label.size()) [[unlikely]] {
      by_label.resize(label + 1);
    }
  }

  /// Cuts room for a block from the free ranges, or returns null. begin_block must follow.
  Node* take(const Request& request) {
    prepare(request.label);
    predictor.prepare(is_large(request.bytes));
    if (split_rule.is_strict()) [[unlikely]] {
      return take_within_split_rule(request);
    }
    return ranges[request.size_class].take(request.bytes, request.alignment, end_for(request));
  }

  [[gnu::noinline]] Node* take_within_split_rule(Request request) {
    RangeIndex& index = ranges[request.size_class];
    Node* node = index.find(request.bytes + request.alignment - granule_bytes);
    if (node == nullptr || !split_rule.protects(node->range))
      return index.take(request.bytes, request.alignment, end_for(request));
    return split_rule.gives_whole(node->range, request) ? index.carve(node, node->range) : nullptr;
  }

  /// Makes a taken node a live block.
  void begin_block(Node* block, const Request& request) noexcept {
    block->label = request.label;
    block->padding_bytes = static_cast<std::uint32_t>(block->range.bytes - request.live_bytes);
    block->flags = static_cast<std::uint8_t>(request.size_class);
    predictor.note_allocation(*block, is_large(request.bytes));
    add_block(block);
    operations.store(operations.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }

  /// Ends a block's life. `link` comes from blocks.find. The node is still taken.
  Node* end_block(Node*& link) noexcept {
    predictor.note_free(*link, is_large(link->range.bytes));
    return remove_block(link);
  }

  void give(Node* node, SizeClass size_class, Epoch stamp) noexcept {
    newest_stamp = std::max(newest_stamp, stamp);
    ranges[size_class].give(node, stamp);
  }

  void add_block(Node* block) noexcept {
    blocks.insert(block);
    by_label[block->label].live_bytes += live_bytes_of(*block);
    ++by_label[block->label].blocks;
    live_bytes += live_bytes_of(*block);
    taken_bytes += block->range.bytes;
  }

  Node* remove_block(Node*& link) noexcept {
    Node* block = link;
    blocks.remove(link);
    by_label[block->label].live_bytes -= live_bytes_of(*block);
    --by_label[block->label].blocks;
    live_bytes -= live_bytes_of(*block);
    taken_bytes -= block->range.bytes;
    return block;
  }

  /// Returns the live block that holds an address, or null. Small blocks may be millions, so they are never
  /// walked: one that holds the address starts shortly before it.
  [[nodiscard]] const Node* block_around(Address address) {
    if (blocks.size() == 0) return nullptr;
    const Address highest = round_down(address, granule_bytes);
    for (std::size_t back = 0; back < largest_small_bytes; back += granule_bytes) {
      if (const Node* block = blocks.find(highest - back))
        return block->range.contains(address) ? block : nullptr;
    }
    for (const auto& [block, its] : extras) {
      if (block->range.contains(address)) return block;
    }
    const Node* node = ranges[SizeClass::large].node_at(address);
    return node != nullptr ? blocks.find(node->range.address) : nullptr;
  }

  Extras& extras_of(Node* block) {
    Extras& found = extras[block];
    block->flags |= has_extras;
    return found;
  }

  Extras take_extras(const Node* block) {
    auto entry = extras.extract(block);
    return entry ? std::move(entry.mapped()) : Extras{};
  }
};

}  // namespace plimsoll::detail
