#pragma once

#include <thread>

#include "library/heap/subheap.hpp"

namespace plimsoll::detail {

/// Decides whether the streams of one thread keep their larger blocks in the common subheap.
///
/// Streams that take turns would otherwise split the free memory between them. Each would cut up a large
/// range of its own while another has a hole that fits, and neighbours would not merge. But a shared range
/// can be used again only after a fence, and under the group's mutex. So streams share only once they keep
/// borrowing from each other. The group's mutex guards it.
class Sharing {
 public:
  [[nodiscard]] bool is_on() const noexcept { return is_on_; }
  /// The smallest blocks are too many, and strand too little.
  [[nodiscard]] bool includes(SizeClass size_class) const noexcept {
    return is_on_ && size_class >= SizeClass::small;
  }
  [[nodiscard]] bool includes(const Subheap& subheap, SizeClass size_class) const noexcept {
    return includes(size_class) && thread_ == std::this_thread::get_id() && subheap.is_fenced_freely();
  }

  /// The subheap has taken a large range from another that this thread has used.
  void note_loan(Subheap& borrower) noexcept {
    constexpr std::uint32_t few_operations = 256;
    if (is_on() || !borrower.is_fenced_freely()) return;
    if (std::exchange(thread_, std::this_thread::get_id()) != std::this_thread::get_id()) score_ = 0;
    const std::uint32_t now = borrower.operations.load(std::memory_order_relaxed);
    const bool is_soon = now - std::exchange(borrower.activity.borrowed_at, now) < few_operations;
    score_ = is_soon ? std::min(score_ + 1, full_score) : score_ / 2;
    // Two streams mostly have different roles, and then fit better apart.
    const bool is_third = std::ranges::count(borrowers_, &borrower) == 0 && borrowers_[1] != nullptr;
    if (borrowers_[0] != &borrower) borrowers_ = {&borrower, borrowers_[0]};
    is_on_ = is_third && score_ == full_score;
  }

  /// A stream that is left alone does better in its own subheap.
  void note_shared_block(const Subheap& subheap) noexcept {
    constexpr unsigned longest_run = 1024;
    run_ = std::exchange(last_, &subheap) == &subheap ? run_ + 1 : 0;
    if (run_ == longest_run) stop();
  }

  void stop() noexcept { *this = {}; }

 private:
  static constexpr unsigned full_score = 12;

  std::thread::id thread_;
  bool is_on_ = false;
  unsigned score_ = 0;
  /// These two borrowed last.
  std::array<const Subheap*, 2> borrowers_{};
  const Subheap* last_ = nullptr;
  unsigned run_ = 0;
};

}  // namespace plimsoll::detail
