#pragma once

#include <vector>

#include "library/buffer/replica.hpp"

namespace plimsoll::detail {

struct OpenView {
  Replica* replica = nullptr;
  ByteInterval interval;
  Intent intent = Intent::read;
  Site site;
};

/// Holds the open views of one buffer. Each has a ticket, which is never zero and serves again once it
/// closes.
class OpenViews {
 public:
  [[nodiscard]] std::size_t size() const noexcept { return readers_.size() + writers_.size(); }

  /// Returns one beside which `view` must not be open, or null.
  [[nodiscard]] const OpenView* conflict_with(const OpenView& view) const {
    const OpenView* found = nullptr;
    const auto note = [&](const OpenView& other, auto /*place*/) { found = &other; };
    writers_.for_each_meeting(range_of(view.interval), note);
    if (view.intent != Intent::read) readers_.for_each_meeting(range_of(view.interval), note);
    return found;
  }

  /// Returns one that does not have this ticket. There must be one.
  [[nodiscard]] const OpenView& other_than(std::uint64_t ticket) const {
    std::size_t index = 0;
    while (!slots_[index].is_open || index + 1 == ticket) ++index;
    return Views::at(slots_[index].place);
  }

  std::uint64_t add(const OpenView& view) {
    if (spare_ticket_ == 0) {
      slots_.emplace_back();
      spare_ticket_ = slots_.size();
    }
    Slot& slot = slots_[spare_ticket_ - 1];
    slot.place = views_like(view).insert(range_of(view.interval), view);
    slot.is_open = true;
    ++view.replica->open_views;
    return std::exchange(spare_ticket_, slot.next_spare_ticket);
  }

  OpenView remove(std::uint64_t ticket) noexcept {
    Slot& slot = slots_[ticket - 1];
    const OpenView view = Views::at(slot.place);
    views_like(view).erase(slot.place);
    slot = {.next_spare_ticket = std::exchange(spare_ticket_, ticket)};
    --view.replica->open_views;
    return view;
  }

 private:
  using Views = RangeMap<OpenView>;
  struct Slot {
    Views::Place place{};
    bool is_open = false;
    std::uint64_t next_spare_ticket = 0;
  };

  Views& views_like(const OpenView& view) noexcept {
    return view.intent == Intent::read ? readers_ : writers_;
  }

  Views readers_;
  Views writers_;
  std::vector<Slot> slots_;
  std::uint64_t spare_ticket_ = 0;
};

}  // namespace plimsoll::detail
