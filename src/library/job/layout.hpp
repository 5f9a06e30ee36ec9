#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "library/job/schedule.hpp"

// Offsets for lifetimes that are only partly ordered.

namespace plimsoll::detail::job {

/// Something that takes a place in the arena.
struct Item {
  const Lifetime* lifetime = nullptr;
  /// A multiple of workspace_alignment.
  std::size_t bytes = 0;
  std::size_t offset = 0;
};

[[nodiscard]] std::size_t top_of(std::span<const Item> items) noexcept;

/// Items that can all be live at once. On one stream no such set is heavier.
struct Peak {
  std::vector<std::size_t> members;
  std::size_t bytes = 0;
};
[[nodiscard]] Peak find_peak(std::span<const Item> items);

/// Fills the offsets in, as low as it can, and tries harder if they pass `room_bytes`.
void lay_out(std::span<Item> items, std::size_t room_bytes, std::uint64_t work_limit);

}  // namespace plimsoll::detail::job
