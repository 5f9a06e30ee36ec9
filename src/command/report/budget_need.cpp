#include "command/report/budget_need.hpp"

#include "command/report/amounts.hpp"
#include "command/report/rules.hpp"
#include "library/heap/page_rule.hpp"
#include "library/heap/request.hpp"
#include "support/abi/cuda_abi.hpp"

namespace plimsoll::detail::report {

bool BudgetNeed::is_from_heap(Event::Source source) const noexcept {
  return source == Event::Source::heap ||
         (source == Event::Source::plain && has(device_traits::heap_can_serve));
}

std::uint64_t BudgetNeed::page_bytes_for(std::uint64_t bytes) const noexcept {
  // A chunk is taken for one block, or is a small part of the budget.
  if (!has(device_traits::heap_maps_pages))
    return std::clamp(most_large_bytes_, cu::page_bytes, largest_shared_chunk_bytes);
  return std::max(wanted_page_bytes(bytes, peak_bytes_), cu::page_bytes);
}

void BudgetNeed::add(Event::Source source, std::uint64_t bytes) noexcept {
  const std::uint64_t rounded = align_up(bytes, granule_bytes);
  if (is_in_charged_pool(source)) {
    pooled_bytes_ += rounded;
  } else if (!is_from_heap(source)) {
    counted_bytes_ += rounded;
  } else if (bytes <= largest_small_bytes) {
    ++small_blocks_;
    small_bytes_ += rounded;
    raise_to(most_small_bytes_, small_bytes_);
  } else {
    ++large_blocks_;
    large_bytes_ += rounded;
    raise_to(most_large_bytes_, large_bytes_);
    // A block can begin and end in a part-used page.
    stranded_bytes_ = excess(stranded_bytes_, std::min(rounded, 2 * page_bytes_for(rounded)));
  }
  note_peak();
}

void BudgetNeed::remove(Event::Source source, std::uint64_t bytes) noexcept {
  const std::uint64_t rounded = align_up(bytes, granule_bytes);
  if (is_in_charged_pool(source)) {
    pooled_bytes_ -= rounded;
  } else if (!is_from_heap(source)) {
    counted_bytes_ -= rounded;
  } else if (bytes <= largest_small_bytes) {
    --small_blocks_;
    small_bytes_ -= rounded;
  } else {
    --large_blocks_;
    ++large_frees_;
    large_bytes_ -= rounded;
    stranded_bytes_ = std::min(stranded_bytes_ + std::min(rounded, 2 * page_bytes_for(rounded)),
                               large_blocks_ * 2 * page_bytes_for(UINT64_MAX));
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
  const std::uint64_t large_bytes =
      large_blocks_ == 0 ? 0
                         : large_bytes_ + sliver_bytes + stranded_bytes_ + (2 * page_bytes_for(large_bytes_));
  raise_to(peak_bytes_, counted_bytes_ + pool_bytes() + small_bytes + large_bytes);
  raise_to(bare_heap_peak_bytes_, small_bytes_ + large_bytes_);
  raise_to(bare_peak_bytes_, bare_bytes());
}

std::uint64_t BudgetNeed::pool_bytes() const noexcept {
  return std::max(pool_held_bytes_, round_up(pooled_bytes_, cu::pool_step_bytes));
}

std::uint64_t BudgetNeed::least_bytes() const noexcept { return round_up(peak_bytes_, rules::mib); }

std::uint64_t BudgetNeed::least_paged_bytes(std::uint64_t peak_live_page_bytes,
                                            std::uint64_t peak_held_bytes) const noexcept {
  // A paged heap does not pack more tightly under pressure, so it would lose as much again. But a higher
  // budget may bring larger pages, and then the loss grows with them. A great loss lies in many small holes,
  // which do not grow.
  constexpr std::uint64_t spare_pages = 4;
  std::uint64_t lost_bytes = excess(std::min(peak_live_page_bytes, rules::most_bytes), bare_heap_peak_bytes_);
  std::uint64_t bytes = least_bytes();
  for (std::uint64_t page_bytes = paged_page_bytes(peak_held_bytes, cu::page_bytes);; page_bytes *= 2) {
    raise_to(bytes, round_up(bare_peak_bytes_ + lost_bytes + (spare_pages * page_bytes), rules::mib));
    if (paged_page_bytes(bytes, cu::page_bytes) <= page_bytes) return bytes;
    // Blocks that happened to fill the smaller pages exactly need not fill the larger ones.
    raise_to(lost_bytes, excess(least_bytes(), bare_peak_bytes_));
    lost_bytes += std::min(lost_bytes, bare_heap_peak_bytes_ / 8);
  }
}

}  // namespace plimsoll::detail::report
