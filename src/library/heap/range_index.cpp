#include "library/heap/range_index.hpp"

#include <iterator>

#include "support/base/invariant.hpp"

namespace plimsoll::detail {

Node* RangeIndex::take_aligned(Node* best, std::size_t bytes, std::size_t alignment, End end) {
  Node* node =
      place_in(best->range, bytes, alignment).bytes != 0 ? best : find(bytes + alignment - granule_bytes);
  if (node == nullptr) return nullptr;
  const Address highest = (node->range.end() - bytes) & ~(alignment - 1);
  return carve(node, {end == End::low ? align_up(node->range.address, alignment) : highest, bytes});
}

Node* RangeIndex::carve(Node* node, Range part) {
  const Range whole = node->range;
  Node* lower = part.address != whole.address ? nodes_.get() : nullptr;
  Node* upper = part.end() != whole.end() ? nodes_.get() : nullptr;
  const auto keep_free = [&](Node* rest, Range range, Node* below) {
    *rest = Node{.range = range, .stamp = node->stamp, .state = Node::State::free};
    link_after(below, rest);
    bins_.insert(rest);
  };
  bins_.remove(node);
  node->range = part;
  node->state = Node::State::taken;
  if (lower != nullptr) keep_free(lower, between(whole.address, part.address), node->before);
  if (upper != nullptr) keep_free(upper, between(part.end(), whole.end()), node);
  return node;
}

Node* RangeIndex::attach(Range range, Boundaries boundaries) {
  const auto upper = spans_.lower_bound(range.address);
  const bool joins_lower =
      !boundaries.below && upper != spans_.begin() && std::prev(upper)->second.end() == range.address;
  const bool joins_upper = !boundaries.above && upper != spans_.end() && upper->first == range.end();
  bins_.prepare((joins_upper ? upper->second.end() : range.end()) -
                (joins_lower ? std::prev(upper)->first : range.address));
  Node* node = nodes_.get();
  *node = Node{.range = range, .state = Node::State::taken};

  Span& span = (joins_lower ? std::prev(upper) : spans_.try_emplace(upper, range.address))->second;
  link(joins_lower ? span.tail.before : &span.head, node);

  if (joins_upper) {
    link(node, upper->second.head.after);
    link(upper->second.tail.before, &span.tail);
    spans_.erase(upper);
  } else {
    link(node, &span.tail);
  }
  return node;
}

void RangeIndex::detach(Node* node) {
  const auto place = std::prev(spans_.upper_bound(node->range.address));
  Span& span = place->second;
  if (node->after != &span.tail) {
    Span& upper = spans_.try_emplace(std::next(place), node->range.end())->second;
    link(span.tail.before, &upper.tail);
    link(&upper.head, node->after);
  }
  if (node->before == &span.head) {
    spans_.erase(place);
  } else {
    link(node->before, &span.tail);
  }
  nodes_.put(node);
}

const Node* RangeIndex::node_at(Address address) const {
  const auto upper = spans_.upper_bound(address);
  if (upper == spans_.begin() || std::prev(upper)->second.end() <= address) return nullptr;
  const Node* node = std::prev(upper)->second.head.after;
  while (!node->range.contains(address)) node = node->after;
  return node;
}

std::size_t RangeIndex::free_bytes_below(Address address) const {
  const auto upper = spans_.lower_bound(address);
  if (upper == spans_.begin()) return 0;
  const Node* last = std::prev(upper)->second.tail.before;
  return last->is_free() && last->range.end() == address ? last->range.bytes : 0;
}

std::size_t RangeIndex::free_bytes_above(Address address) const {
  const auto span = spans_.find(address);
  if (span == spans_.end()) return 0;
  const Node* first = span->second.head.after;
  return first->is_free() ? first->range.bytes : 0;
}

std::vector<Node*> RangeIndex::free_nodes(std::size_t bytes) const {
  std::vector<Node*> found;
  for (unsigned bin = bins_.first_from(SizeBins::bin_of(bytes)); bin != SizeBins::none;
       bin = bins_.first_from(bin + 1)) {
    for (Node* node = bins_.head(bin); node != nullptr; node = node->next) {
      if (node->range.bytes >= bytes) found.push_back(node);
    }
  }
  if (bytes == 0) return found;
  for (const auto& [address, span] : spans_) {
    Node* first = span.head.after;
    Node* last = span.tail.before;
    if (first->is_free() && first->range.bytes < bytes) found.push_back(first);
    if (last != first && last->is_free() && last->range.bytes < bytes) found.push_back(last);
  }
  return found;
}

std::size_t RangeIndex::metadata_bytes() const noexcept {
  constexpr std::size_t tree_links_bytes = 4 * sizeof(void*);
  return bins_.bytes() + (spans_.size() * (sizeof(decltype(spans_)::value_type) + tree_links_bytes));
}

std::vector<const Node*> RangeIndex::validate() const {
  std::vector<const Node*> nodes;
  std::vector<const Node*> listed_free;
  Address reached = 0;
  for (const auto& [address, span] : spans_) {
    require(address >= reached, "spans do not overlap");
    require(span.head.after != &span.tail, "no span is empty");
    reached = address;
    for (const Node* node = span.head.after; node != &span.tail; node = node->after) {
      require(node->state != Node::State::edge, "edges stand only at the ends of a span");
      require(node->before->after == node && node->after->before == node, "neighbours agree");
      require(node->range.address == reached, "nodes cover their span");
      require(node->range.bytes != 0 && node->range.bytes % granule_bytes == 0, "sizes are whole granules");
      require(!node->is_free() || !node->before->is_free(), "free neighbours are merged");
      reached = node->range.end();
      nodes.push_back(node);
      if (node->is_free()) listed_free.push_back(node);
    }
  }

  std::vector<const Node*> binned;
  for (unsigned bin = bins_.first_from(0); bin != SizeBins::none; bin = bins_.first_from(bin + 1)) {
    require(bins_.head(bin) != nullptr, "a marked bin is not empty");
    for (const Node* node = bins_.head(bin); node != nullptr; node = node->next) {
      require(SizeBins::bin_of(node->range.bytes) == bin && node->bin == bin,
              "a node is in the bin of its size");
      require(*node->link == node, "a node knows what points to it");
      binned.push_back(node);
    }
  }
  std::ranges::sort(binned, {}, [](const Node* node) { return node->range.address; });
  require(binned == listed_free, "the bins hold exactly the free nodes");
  return nodes;
}

}  // namespace plimsoll::detail
