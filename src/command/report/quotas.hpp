#pragma once

#include <cstddef>
#include <string_view>

#include "command/report/rules.hpp"

namespace plimsoll::detail::report {

/// Room in one kind of table, which all the processes of a trace share.
class Quota {
 public:
  constexpr Quota(std::size_t limit, std::string_view warning) noexcept : limit_{limit}, warning_{warning} {}

  [[nodiscard]] bool take(std::size_t count = 1) noexcept {
    const bool has_room = count <= limit_ - used_;
    if (has_room) used_ += count;
    was_reached_ = was_reached_ || !has_room;
    return has_room;
  }
  void give_back(std::size_t count = 1) noexcept { used_ -= count; }

  [[nodiscard]] std::size_t used() const noexcept { return used_; }
  [[nodiscard]] std::size_t limit() const noexcept { return limit_; }
  /// What follows "more than LIMIT". Empty if there was always room.
  [[nodiscard]] std::string_view warning() const noexcept { return was_reached_ ? warning_ : ""; }

 private:
  std::size_t limit_;
  std::string_view warning_;
  std::size_t used_ = 0;
  bool was_reached_ = false;
};

struct Quotas {
  Quota processes{rules::most_processes, "processes; the others are left out"};
  Quota devices{rules::most_devices, "devices in all processes; the others are left out"};
  Quota blocks{rules::most_live_blocks, "blocks and objects live at once; the others count as never freed"};
  Quota sites{rules::most_sites, "places that allocate or copy; the others count as one"};
  Quota frames{rules::most_frames, "frames of stacks; the others are unknown"};
  Quota text{rules::most_text_bytes, "bytes of names; the others are unknown"};
  Quota streams{rules::most_streams, "streams; the work of the others counts as finished"};
  Quota copy_pairs{rules::most_copy_pairs, "pairs of addresses in copies; a slow ping_pong can be missed"};
  /// Past these two, an estimate takes the place of the trials for the least budget.
  Quota tried_steps{rules::most_tried_steps, ""};
  Quota tried_pages{rules::most_tried_pages, ""};

  [[nodiscard]] bool take_text(std::string_view name) noexcept {
    constexpr std::size_t entry_bytes = 128;
    return text.take(name.size() + entry_bytes);
  }
};

}  // namespace plimsoll::detail::report
