#include "library/job/lifetime_tree.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <tuple>

namespace plimsoll::detail::job {
namespace {

constexpr std::size_t leaf_size = 16;

std::size_t first_stream_of(const Lifetime& life) noexcept {
  return life.first == 0 ? 0 : life.starts[0].stream + 1;
}

}  // namespace

LifetimeTree::LifetimeTree(std::vector<const Lifetime*> lifetimes)
    : lifetimes_{std::move(lifetimes)},
      leaf_count_{std::bit_ceil((lifetimes_.size() / leaf_size) + 1)},
      order_(lifetimes_.size()),
      leaf_of_(lifetimes_.size()),
      members_of_(leaf_count_),
      has_lasting_(node_count()),
      has_input_(node_count()) {
  for (const Lifetime* life : lifetimes_) {
    stream_count_ = std::max(stream_count_, life->free_from.size());
    for (const Lifetime::Start& start : life->starts)
      stream_count_ = std::max(stream_count_, start.stream + 1);
  }
  bounds_.resize(node_count() * stream_count_);
  std::iota(order_.begin(), order_.end(), 0);
  split(order_, 1);
}

void LifetimeTree::widen(std::size_t node, std::size_t stream, const Bounds& other) noexcept {
  Bounds& own = bounds_[(node * stream_count_) + stream];
  own = {std::min(own.least_start, other.least_start), std::max(own.most_start, other.most_start),
         std::min(own.least_free, other.least_free), std::max(own.most_free, other.most_free)};
}

void LifetimeTree::add_to_leaf(std::size_t member, std::size_t node) noexcept {
  const Lifetime& life = *lifetimes_[member];
  leaf_of_[member] = node;
  if (life.is_there_between_runs()) has_lasting_[node] = true;
  if (life.first == 0) has_input_[node] = true;
  for (std::size_t stream = 0; stream < stream_count_; ++stream) {
    const auto own = std::ranges::find(life.starts, stream, &Lifetime::Start::stream);
    const Moment used_from = own != life.starts.end() ? own->moment : never;
    const Moment start = life.first == 0 ? 0 : used_from;
    const Moment free = life.last == never ? never : life.free_from[stream];
    widen(node, stream, {start, start, free, free});
  }
}

void LifetimeTree::split(std::span<std::size_t> members, std::size_t node) {
  if (is_leaf(node)) {
    members_of_[node - leaf_count_] = members;
    for (const std::size_t member : members) add_to_leaf(member, node);
    return;
  }
  const bool by_first = std::bit_width(node) % 2 == 1;
  const std::size_t half = members.size() / 2;
  std::ranges::nth_element(
      members, members.begin() + static_cast<std::ptrdiff_t>(half), {}, [&](std::size_t member) {
        const Lifetime& life = *lifetimes_[member];
        return std::tuple{first_stream_of(life), by_first ? life.first : life.last, member};
      });
  split(members.first(half), 2 * node);
  split(members.subspan(half), (2 * node) + 1);
  for (const std::size_t child : {2 * node, (2 * node) + 1}) {
    if (has_lasting_[child]) has_lasting_[node] = true;
    if (has_input_[child]) has_input_[node] = true;
    for (std::size_t stream = 0; stream < stream_count_; ++stream)
      widen(node, stream, bounds_of(child)[stream]);
  }
}

// One lifetime precedes another if, on each stream, the later one starts where the earlier one is free. A
// stream past the count is one of which no member knows: they all last to the end, and none is used there.

bool LifetimeTree::surely_meets_all(const Lifetime& life, std::size_t node) const noexcept {
  const auto bounds = bounds_of(node);
  const auto starts_before_any_ends = [&](const Lifetime::Start& start) {
    return start.stream >= bounds.size() || start.moment < bounds[start.stream].least_free;
  };
  if (life.first != 0 && std::ranges::none_of(life.starts, starts_before_any_ends)) return false;
  if (life.last == never) return true;
  for (std::size_t stream = 0; stream < bounds.size(); ++stream) {
    if (bounds[stream].most_start < life.free_from[stream]) return true;
  }
  return false;
}

bool LifetimeTree::surely_meets_none(const Lifetime& life, std::size_t node) const noexcept {
  if (life.is_there_between_runs() && has_lasting_[node]) return false;
  const auto bounds = bounds_of(node);
  const auto starts_after_all_end = [&](const Lifetime::Start& start) {
    return start.stream < bounds.size() && start.moment >= bounds[start.stream].most_free;
  };
  if (life.first != 0 && std::ranges::all_of(life.starts, starts_after_all_end)) return true;
  if (life.last == never || has_input_[node]) return false;
  for (std::size_t stream = 0; stream < bounds.size(); ++stream) {
    if (bounds[stream].least_start < life.free_from[stream]) return false;
  }
  return true;
}

bool LifetimeTree::meets_all(const Lifetime& life, std::size_t node) const noexcept {
  if (surely_meets_all(life, node)) return true;
  if (!is_leaf(node)) return meets_all(life, 2 * node) && meets_all(life, (2 * node) + 1);
  return std::ranges::all_of(members_of(node),
                             [&](std::size_t member) { return life.meets(*lifetimes_[member]); });
}

}  // namespace plimsoll::detail::job
