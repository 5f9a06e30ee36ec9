#include "command/report/budget_need.hpp"

#include <span>

#include "command/report/amounts.hpp"
#include "command/report/rules.hpp"
#include "library/heap/request.hpp"

namespace plimsoll::detail::report {

BudgetNeed::BudgetNeed() noexcept {
  for (std::size_t index = 1; index < estimates_.size(); ++index)
    estimates_[index].page_bytes = cu::page_bytes << (index - 1);
}

bool BudgetNeed::is_from_heap(Event::Source source) const noexcept {
  return source == Event::Source::heap ||
         (source == Event::Source::plain && has(device_traits::heap_can_serve));
}

std::uint64_t BudgetNeed::page_bytes_for(const Estimate& estimate, std::uint64_t bytes) const noexcept {
  if (estimate.page_bytes != 0) return estimate.page_bytes;
  // A chunk is taken for one block, or is a small part of the budget.
  if (!has(device_traits::heap_maps_pages))
    return std::clamp(most_large_bytes_, cu::page_bytes, largest_shared_chunk_bytes);
  return std::max(wanted_page_bytes(bytes, estimate.peak_bytes), cu::page_bytes);
}

void BudgetNeed::add(Event::Source source, std::uint64_t bytes) noexcept {
  const std::uint64_t rounded = align_up(bytes, granule_bytes);
  if (source == Event::Source::pooled && has(device_traits::pools_are_charged)) {
    pooled_bytes_ += rounded;
  } else if (!is_from_heap(source)) {
    counted_bytes_ += has(device_traits::heap_can_serve) ? round_up(bytes, cu::page_bytes) : rounded;
  } else if (bytes <= largest_small_bytes) {
    ++small_blocks_;
    small_bytes_ += rounded;
    raise_to(most_small_bytes_, small_bytes_);
  } else {
    ++large_blocks_;
    large_bytes_ += rounded;
    raise_to(most_large_bytes_, large_bytes_);
    // A block can begin and end in a part-used page.
    for (Estimate& each : estimates_)
      each.stranded_bytes = excess(each.stranded_bytes, std::min(rounded, 2 * page_bytes_for(each, rounded)));
  }
  note_peak();
}

void BudgetNeed::remove(Event::Source source, std::uint64_t bytes) noexcept {
  const std::uint64_t rounded = align_up(bytes, granule_bytes);
  if (source == Event::Source::pooled && has(device_traits::pools_are_charged)) {
    pooled_bytes_ -= rounded;
  } else if (!is_from_heap(source)) {
    counted_bytes_ -= has(device_traits::heap_can_serve) ? round_up(bytes, cu::page_bytes) : rounded;
  } else if (bytes <= largest_small_bytes) {
    --small_blocks_;
    small_bytes_ -= rounded;
  } else {
    --large_blocks_;
    ++large_frees_;
    large_bytes_ -= rounded;
    for (Estimate& each : estimates_) {
      each.stranded_bytes =
          std::min(each.stranded_bytes + std::min(rounded, 2 * page_bytes_for(each, rounded)),
                   large_blocks_ * 2 * page_bytes_for(each, UINT64_MAX));
    }
  }
}

void BudgetNeed::set_pool_held(std::uint64_t bytes) noexcept {
  pool_held_bytes_ = bytes;
  if (bytes != 0) note_peak();
}

void BudgetNeed::note_peak() noexcept {
  // Small blocks that stay keep the pages that their neighbours have left.
  const std::uint64_t small_bytes =
      std::min(round_up(most_small_bytes_ + (most_small_bytes_ / 4), cu::page_bytes) + cu::page_bytes,
               small_blocks_ * cu::page_bytes);
  // Where blocks come and go, each leaves a sliver of the hole that it fills.
  const std::uint64_t sliver_bytes =
      std::max(large_bytes_ / 32, std::min(large_blocks_, large_frees_) * cu::page_bytes / 8);
  const std::uint64_t pool_bytes = std::max(pool_held_bytes_, round_up(pooled_bytes_, cu::pool_step_bytes));
  for (Estimate& each : estimates_) {
    const std::uint64_t large_bytes = large_blocks_ == 0 ? 0
                                                         : large_bytes_ + sliver_bytes + each.stranded_bytes +
                                                               (2 * page_bytes_for(each, large_bytes_));
    raise_to(each.peak_bytes, counted_bytes_ + pool_bytes + small_bytes + large_bytes);
  }
}

std::uint64_t BudgetNeed::least_bytes(bool pages) const noexcept {
  std::uint64_t bytes = round_up(estimates_.front().peak_bytes, rules::mib);
  for (const Estimate& each : std::span{estimates_}.subspan(1)) {
    if (pages && each.page_bytes <= paged_page_bytes(bytes, cu::page_bytes))
      raise_to(bytes, round_up(each.peak_bytes, rules::mib));
  }
  return bytes;
}

}  // namespace plimsoll::detail::report
