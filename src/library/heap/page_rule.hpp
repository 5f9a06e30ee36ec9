#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>

/// These rules size the pieces in which a heap takes memory for its large blocks. A report's least budget
/// counts on the same rules.
namespace plimsoll::detail {

/// Where pages are not mapped, a chunk that is meant for several blocks is at most this large.
constexpr std::size_t largest_shared_chunk_bytes = std::size_t{64} << 20U;

/// Returns the page size for a heap that is expected to reach `scale_bytes`. The caller raises it to the
/// driver's smallest page.
constexpr std::size_t wanted_page_bytes(std::size_t request_bytes, std::size_t scale_bytes) noexcept {
  // The driver charges by the page, so large pages map quickly. But each gap between live blocks strands
  // about one page, and a peak has a few such gaps: at 1/640 of the heap they stay below 1% together.
  constexpr std::size_t pages_at_scale = 640;
  constexpr std::size_t largest_page_bytes = std::size_t{32} << 20U;
  return std::min({request_bytes, scale_bytes / pages_at_scale, largest_page_bytes});
}

/// Returns the one size of a paged heap's large pages, if it may hold `capacity_bytes` on the device. It is
/// the driver's smallest page times a power of two. Large pages switch sides faster, and small ones strand
/// less between blocks.
constexpr std::size_t paged_page_bytes(std::size_t capacity_bytes, std::size_t smallest_bytes) noexcept {
  // Below 16 MiB the driver's calls take much longer than the link, and above it they gain little.
  constexpr std::size_t good_bytes = std::size_t{16} << 20U;
  const std::size_t wanted_bytes =
      std::max(std::min(capacity_bytes / 128, good_bytes), std::min(capacity_bytes / 384, 2 * good_bytes));
  return smallest_bytes * std::bit_floor(std::max<std::size_t>(wanted_bytes / smallest_bytes, 1));
}

}  // namespace plimsoll::detail
