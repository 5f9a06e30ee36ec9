#include "library/planner/first_fit.hpp"

#include <algorithm>
#include <bit>

#include "library/planner/compaction.hpp"

namespace plimsoll::detail::planner {

Occupancy::Occupancy(const Problem& problem) : problem_{problem} {
  // An item pays for each block that it crosses and for each piece that ends in its outer two, so the best
  // width is near the root of the mean length.
  const std::uint64_t total_length = problem.total_length();
  const std::uint64_t mean_length = total_length / std::max<std::size_t>(problem.pieces.size(), 1);
  block_bits_ = (static_cast<unsigned>(std::bit_width(mean_length)) / 2) + 2;
  // Wider blocks are slower, but bound the memory.
  constexpr std::uint64_t most_crossings = 2'000'000;
  while (total_length >> block_bits_ > most_crossings) ++block_bits_;
  blocks_.resize((problem.section_count() >> block_bits_) + 1);
  clear();
}

void Occupancy::clear() noexcept {
  for (Block& block : blocks_) {
    for (Extents* extents : {&block.throughout, &block.anywhere, &block.partial}) {
      extents->assign(1, {unbounded, unbounded});
    }
  }
}

Span Occupancy::span_of(Index block) const noexcept {
  return {block << block_bits_, std::min((block + 1) << block_bits_, problem_.section_count())};
}

Bytes Occupancy::lowest_fit(const Item& item) {
  cursors_.clear();
  for (const Span piece : problem_.pieces_of(item)) {
    for (Index block = piece.begin >> block_bits_; block <= (piece.end - 1) >> block_bits_; ++block) {
      if (piece.contains(span_of(block))) {
        cursors_.push_back({blocks_[block].anywhere.data(), piece});
      } else {
        cursors_.push_back({blocks_[block].throughout.data(), piece});
        cursors_.push_back({blocks_[block].partial.data(), piece});
      }
    }
  }
  const Bytes bytes = item.padded_bytes;
  Bytes offset = 0;
  std::uint64_t steps = 0;
  for (std::size_t turn = 0, agreed = 0; agreed < cursors_.size(); ++agreed, steps += 2) {
    auto [next, piece] = cursors_[turn];
    const Bytes before = offset;
    for (; next->low < offset + bytes; ++next, ++steps) {
      if (next->high > offset && next->span.meets(piece)) offset = aligned(next->high, item.alignment);
    }
    cursors_[turn].next = next;
    if (offset != before) agreed = 0;
    if (++turn == cursors_.size()) turn = 0;
  }
  steps_ += steps;
  return offset;
}

void Occupancy::merge_into(Extents& extents, Bytes low, Bytes high) {
  const auto first = std::ranges::lower_bound(extents, low, {}, &Extent::high);
  steps_ += 8 + (extents.size() / 16);
  if (first->low > high) {
    extents.insert(first, {low, high});
    return;
  }
  auto past = first + 1;
  while (past->low <= high) ++past;
  *first = {std::min(low, first->low), std::max(high, std::prev(past)->high)};
  extents.erase(first + 1, past);
}

void Occupancy::add(const Item& item, Bytes offset) {
  const Bytes high = offset + item.padded_bytes;
  for (const Span piece : problem_.pieces_of(item)) {
    for (Index index = piece.begin >> block_bits_; index <= (piece.end - 1) >> block_bits_; ++index) {
      Block& block = blocks_[index];
      merge_into(block.anywhere, offset, high);
      if (piece.contains(span_of(index))) {
        merge_into(block.throughout, offset, high);
      } else {
        block.partial.insert(std::ranges::upper_bound(block.partial, offset, {}, &Extent::low),
                             {offset, high, piece});
        steps_ += 16 + (block.partial.size() / 16);
      }
    }
  }
}

FirstFit::FirstFit(const Problem& problem) : problem_{problem}, occupancy_{problem} {
  for (Index index = 0; index < problem.item_count(); ++index) {
    if (problem.items[index].is_pinned()) pinned_.push_back(index);
  }
}

bool FirstFit::place(std::span<const Index> order, Offsets& offsets, WorkCounter& counter,
                     std::optional<Bytes> mirror) {
  offsets.resize(order.size());
  occupancy_.clear();
  for (const Index index : pinned_) {
    const Item& item = problem_.items[index];
    offsets[index] = mirror ? *mirror - item.pin - item.padded_bytes : item.pin;
    occupancy_.add(item, offsets[index]);
    if (counter.is_spent()) return false;
  }
  for (const Index index : order) {
    const Item& item = problem_.items[index];
    if (item.is_pinned()) continue;
    offsets[index] = occupancy_.lowest_fit(item);
    occupancy_.add(item, offsets[index]);
    // The fixed part stands for making the order too.
    counter.add(250 + (2 * occupancy_.take_steps()));
    if (counter.is_spent()) return false;
  }
  return true;
}

bool FirstFit::polish(Offsets& offsets, SearchState& state, WorkCounter& counter) {
  const auto from_top = [&](Index index) { return -offsets[index] - problem_.items[index].padded_bytes; };
  Bytes peak = problem_.peak_of(offsets);
  state.offer(offsets, peak);
  while (!state.is_settled()) {
    const Bytes mirror = aligned(peak, problem_.items.front().alignment);
    if (!place(order_by(problem_, from_top), offsets, counter, mirror)) return false;
    if (pinned_.empty()) state.offer(offsets, problem_.peak_of(offsets));
    if (state.is_settled()) break;
    if (!place(order_by(problem_, from_top), offsets, counter)) return false;
    const Bytes before = std::exchange(peak, problem_.peak_of(offsets));
    state.offer(offsets, peak);
    // A plan that is still far behind will not catch up.
    if (peak >= before || peak - state.peak > 2 * (before - peak)) break;
  }
  return true;
}

}  // namespace plimsoll::detail::planner
