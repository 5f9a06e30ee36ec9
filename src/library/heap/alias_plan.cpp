#include "library/heap/alias_plan.hpp"

#include <algorithm>

namespace plimsoll::detail {

AliasPlan plan_alias(std::span<const Range> free, const PageTable& pages, const Request& request,
                     std::size_t smallest_page_bytes) {
  // The free end of one part-used page can start the block, and the free start of another can end it.
  Range head;
  Range tail;
  std::vector<Range> wholes;
  for (const Range range : free) {
    const Address first = pages.ceiling(range.address);
    const Address last = pages.floor(range.end());
    if (first > last || range.bytes < smallest_page_bytes / 2) continue;
    if (first < last) wholes.push_back(between(first, last));
    const Address aligned = align_up(range.address, request.alignment);
    if (request.alignment <= smallest_page_bytes && excess(first, aligned) > head.bytes) {
      head = between(aligned, first);
    }
    if (range.end() - last > tail.bytes) tail = between(last, range.end());
  }
  // Large ranges come first, which makes fewer pieces and leaves small ranges for blocks that fit them.
  std::ranges::stable_sort(wholes, std::greater{}, &Range::bytes);

  AliasPlan plan{.missing_bytes = request.bytes};
  const auto use = [&](Range range) {
    range.bytes = std::min(range.bytes, plan.missing_bytes);
    if (range.bytes != 0) plan.pieces.push_back(range);
    plan.missing_bytes -= range.bytes;
  };
  use(head);
  for (Range whole : wholes) {
    if (plan.missing_bytes <= tail.bytes) break;
    if (whole.bytes > plan.missing_bytes) {
      // The block ends in the page that is part-used already, and does not begin on another.
      const Address end = whole.address + plan.missing_bytes;
      if (end - pages.floor(end) <= tail.bytes) whole = between(whole.address, pages.floor(end));
    }
    use(whole);
  }
  use(tail);
  return plan;
}

}  // namespace plimsoll::detail
