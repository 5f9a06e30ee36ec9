#pragma once

#include "library/heap/heap.hpp"
#include "library/heap/survey.hpp"

namespace plimsoll::detail {

/// A request for room, as far as waiting and failing are concerned.
struct Heap::Demand {
  /// Completes "cannot ...".
  std::string_view action;
  std::size_t bytes = 0;
  /// Null unless the room is for a block.
  const Request* request = nullptr;
  /// Of a charge.
  LabelId label = 0;
  std::chrono::nanoseconds timeout{0};
  bool may_reclaim = true;
  bool may_ask_tenants = true;
  bool is_capturing = false;
  bool is_new_budget = false;

  [[nodiscard]] Outlook::Means means() const noexcept {
    return {!is_capturing && (request == nullptr || request->may_wait_on_device)};
  }
};

/// The outcome of one try.
struct Heap::Verdict {
  enum class Kind : std::uint8_t { granted, after_work, refused };
  Kind kind = Kind::granted;
  /// The work to wait for. It may have finished already.
  Marks pending{};
  /// For a refusal, the least that would have to be held.
  std::size_t needed_bytes = 0;
};

}  // namespace plimsoll::detail
