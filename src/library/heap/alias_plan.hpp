#pragma once

#include <span>
#include <vector>

#include "library/heap/page_table.hpp"

namespace plimsoll::detail {

/// Lists free ranges that, mapped one after another, make room for a block that fits in none of them.
struct AliasPlan {
  /// They meet at page boundaries, in order. Only the first may begin, and the last end, inside a page.
  std::vector<Range> pieces;
  /// The free ranges lack this much.
  std::size_t missing_bytes = 0;
};

/// `free` is sorted by address.
AliasPlan plan_alias(std::span<const Range> free, const PageTable& pages, const Request& request,
                     std::size_t smallest_page_bytes);

}  // namespace plimsoll::detail
