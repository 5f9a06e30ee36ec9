#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "library/heap/node.hpp"
#include "library/heap/size_bins.hpp"
#include "support/base/choose.hpp"

namespace plimsoll::detail {

/// Says which end of a free range a block is cut from.
enum class End : std::uint8_t { low, high };

/// Says whether a range must stay apart from its lower and upper neighbours, though their offsets touch.
struct Boundaries {
  bool below = false;
  bool above = false;
};

/// Returns the lowest place for an aligned block in `range`. It is empty if there is none.
constexpr Range place_in(Range range, std::size_t bytes, std::size_t alignment) noexcept {
  const Range place{align_up(range.address, alignment), bytes};
  return place.end() <= range.end() ? place : Range{};
}

/// Places blocks by best fit and merges free neighbours. It works on bare offsets.
///
/// An index owns spans: stretches of offsets that are wholly covered by its free and taken nodes. Nodes
/// link only within a span, so two indexes whose spans touch share no memory and need no common lock.
/// find, take and give run in constant time. attach and detach, which move ranges between indexes, are
/// logarithmic in the number of spans.
class RangeIndex {
 public:
  explicit RangeIndex(NodePool& nodes) noexcept : nodes_{nodes} {}
  RangeIndex(const RangeIndex&) = delete;
  RangeIndex& operator=(const RangeIndex&) = delete;
  ~RangeIndex() = default;

  /// Returns a free node of about the best size. It may overlook one that is within 3% of `bytes`.
  [[nodiscard]] Node* find(std::size_t bytes) const noexcept {
    constexpr int probes = 4;
    const unsigned bin = bins_.first_from(SizeBins::bin_of(bytes));
    if (bin == SizeBins::none) return nullptr;
    Node* node = bins_.head(bin);
    for (int probe = 0; node != nullptr && probe < probes; ++probe, node = node->next) {
      if (node->range.bytes >= bytes) return node;
    }
    const unsigned larger = bins_.first_from(bin + 1);
    return larger == SizeBins::none ? nullptr : bins_.head(larger);
  }

  /// Returns the first node, by size bin, that has room and that `accept` takes. It overlooks none.
  template <class Accept>
  [[nodiscard]] Node* search(std::size_t bytes, std::size_t alignment, Accept accept) const {
    for (unsigned bin = bins_.first_from(SizeBins::bin_of(bytes)); bin != SizeBins::none;
         bin = bins_.first_from(bin + 1)) {
      for (Node* node = bins_.head(bin); node != nullptr; node = node->next) {
        if (place_in(node->range, bytes, alignment).bytes != 0 && accept(*node)) return node;
      }
    }
    return nullptr;
  }

  /// Takes a block from the node that find gives, or returns null.
  Node* take(std::size_t bytes, std::size_t alignment, End end) {
    Node* node = find(bytes);
    if (node == nullptr) return nullptr;
    if (((node->range.address | node->range.bytes | bytes) & (alignment - 1)) != 0) [[unlikely]] {
      return take_aligned(node, bytes, alignment, end);
    }
    if (node->range.bytes == bytes) {
      bins_.remove(node);
      node->state = Node::State::taken;
      return node;
    }

    Node* block = nodes_.get();
    block->stamp = node->stamp;
    block->state = Node::State::taken;
    node->range.bytes -= bytes;
    const bool is_low = end == End::low;
    block->range = {choose(is_low, node->range.address, node->range.end()), bytes};
    node->range.address += choose(is_low, bytes, std::size_t{0});
    link_after(choose(is_low, node->before, node), block);
    bins_.update(node);
    return block;
  }

  /// Takes `part` of a free node. The node itself becomes the taken one.
  Node* carve(Node* node, Range part);

  /// Frees a taken node and merges it with its free neighbours.
  void give(Node* node, std::uint64_t stamp) noexcept {
    Node* lower = node->before;
    Node* upper = node->after;
    node->stamp = stamp;
    if (lower->is_free()) {
      absorb(lower, node);
      if (upper->is_free()) {
        bins_.remove(upper);
        absorb(lower, upper);
      }
      bins_.update(lower);
    } else if (upper->is_free()) {
      upper->range.address = node->range.address;
      absorb(upper, node);
      bins_.update(upper);
    } else {
      node->state = Node::State::free;
      bins_.insert(node);
    }
  }

  /// Brings offsets that the index does not own into it, as a taken node.
  Node* attach(Range range, Boundaries boundaries);
  /// Removes a taken node and its offsets.
  void detach(Node* node);

  /// Returns the node that holds an address, or null. It walks that address's span.
  [[nodiscard]] const Node* node_at(Address address) const;

  /// These return the free bytes that end where a span ends at `address`, or start where one starts there.
  [[nodiscard]] std::size_t free_bytes_below(Address address) const;
  [[nodiscard]] std::size_t free_bytes_above(Address address) const;

  /// Returns the free nodes of at least `bytes`, and those at the edge of a span, which may be part of
  /// something larger. Its time does not depend on the number of other nodes.
  [[nodiscard]] std::vector<Node*> free_nodes(std::size_t bytes = 0) const;

  [[nodiscard]] bool empty() const noexcept { return spans_.empty(); }
  [[nodiscard]] std::size_t metadata_bytes() const noexcept;

  /// Checks every link and bin, and returns all nodes by address. Throws std::logic_error.
  [[nodiscard]] std::vector<const Node*> validate() const;

 private:
  /// Two edge nodes enclose the span's list, so that no neighbour is ever null.
  struct Span {
    Node head;
    Node tail;
    [[nodiscard]] Address end() const noexcept { return tail.before->range.end(); }
  };

  /// `best` is large enough, but may lack room once the block is aligned.
  Node* take_aligned(Node* best, std::size_t bytes, std::size_t alignment, End end);

  static void link(Node* lower, Node* upper) noexcept {
    lower->after = upper;
    upper->before = lower;
  }

  static void link_after(Node* lower, Node* node) noexcept {
    link(node, lower->after);
    link(lower, node);
  }

  void absorb(Node* node, Node* neighbour) noexcept {
    node->range.bytes += neighbour->range.bytes;
    node->stamp = std::max(node->stamp, neighbour->stamp);
    link(neighbour->before, neighbour->after);
    nodes_.put(neighbour);
  }

  NodePool& nodes_;
  SizeBins bins_;
  std::map<Address, Span> spans_;
};

}  // namespace plimsoll::detail
