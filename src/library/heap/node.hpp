#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "support/base/range.hpp"

namespace plimsoll::detail {

/// Every offset and size in a RangeIndex is a multiple of this.
constexpr std::size_t granule_bytes = 256;

/// A node is one free or taken range of a RangeIndex, or the edge of a span.
struct Node {
  enum class State : std::uint8_t { edge, free, taken };

  Range range;
  /// These are its neighbours by address.
  Node* before = nullptr;
  Node* after = nullptr;
  /// It links a free node into its size bin. While the node is taken, `next` is the owner's to use.
  Node* next = nullptr;
  /// It is the bin's head or the `next` that points here.
  Node** link = nullptr;
  /// Each free gives one. A merged range keeps the highest, and a taken one keeps that of its source.
  std::uint64_t stamp = 0;

  // These are the owner's notes on a taken range. The index never reads them.
  std::uint64_t stream_id = 0;
  std::uint32_t label = 0;
  std::uint32_t padding_bytes = 0;
  std::uint16_t birth = 0;
  std::uint16_t context = 0;
  std::uint8_t flags = 0;

  State state = State::edge;
  /// Only a free node has one.
  std::uint16_t bin = 0;

  [[nodiscard]] bool is_free() const noexcept { return state == State::free; }
};

/// Recycles nodes, so that a warm index never calls malloc.
class NodePool {
 public:
  Node* get() {
    if (spare_ == nullptr) [[unlikely]] {
      refill();
    }
    Node* node = spare_;
    spare_ = node->next;
    return node;
  }

  void put(Node* node) noexcept {
    node->next = spare_;
    spare_ = node;
  }

  [[nodiscard]] std::size_t bytes() const noexcept { return count_ * sizeof(Node); }

 private:
  [[gnu::noinline]] void refill() {
    // The first batches are small, as a program may have many arenas with few blocks.
    for (Node& node : batches_.emplace_back(std::clamp<std::size_t>(count_, 8, 64))) put(&node);
    count_ += batches_.back().size();
  }

  std::vector<std::vector<Node>> batches_;
  std::size_t count_ = 0;
  Node* spare_ = nullptr;
};

}  // namespace plimsoll::detail
