#pragma once

#include <span>
#include <vector>

#include "library/heap/page_table.hpp"

namespace plimsoll::detail {

/// Free ranges that, mapped one after another, make room for a block that fits in none of them.
struct AliasPlan {
  /// In order. They meet at page boundaries, so only the first may begin, and only the last may end,
  /// inside a page.
  std::vector<Range> pieces;
  /// What the free ranges lack.
  std::size_t missing_bytes = 0;
};

/// `free` is sorted by address.
AliasPlan plan_alias(std::span<const Range> free, const PageTable& pages, const Request& request,
                     std::size_t smallest_page_bytes);

}  // namespace plimsoll::detail
