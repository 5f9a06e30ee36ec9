#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "library/heap/heap_group.hpp"
#include "library/heap/outcome.hpp"

namespace plimsoll::detail {

/// A heap's owner tells it this about requests that do not fit.
struct HeapOptions {
  /// It names the heap in messages.
  std::string name;
  /// They are asked before the account's, and must outlive the heap.
  std::vector<Reclaimer*> reclaimers{};
  /// It is added to the message of a refused block.
  std::string_view advice{};
};

/// Describes a request for room, as far as waiting and failing are concerned.
struct RoomRequest {
  /// It completes the words "cannot ..." in a message.
  std::string_view action;
  std::size_t bytes = 0;
  LabelId label = 0;
  /// It is null unless the room is for a block.
  const Request* block = nullptr;
  std::chrono::nanoseconds timeout{0};
  /// The heap's own reclaimers may be asked.
  bool may_reclaim = true;
  /// Other heaps may lose free pages, and data may be evicted.
  bool may_take_from_others = true;
  bool is_capturing = false;
  /// `bytes` is a new budget.
  bool is_new_budget = false;

  [[nodiscard]] bool can_wait_on_device() const noexcept {
    return !is_capturing && (block == nullptr || block->may_wait_on_device);
  }
};

/// Repeats one request until it is granted, or until nothing more can be done for it. These are the last
/// steps of the slow path in docs/architecture.md.
class Retry {
 public:
  /// Tries once, with the group's mutex held. `ceiling_bytes` is the most that the driver will give.
  using Try = std::function<Outcome(std::size_t ceiling_bytes)>;

  Retry(HeapGroup& group, HeapState& heap, const HeapOptions& options, const RoomRequest& request) noexcept
      : group_{group}, heap_{heap}, options_{options}, request_{request} {}
  Retry(const Retry&) = delete;
  Retry& operator=(const Retry&) = delete;
  ~Retry();

  /// If there is no room it throws OutOfMemory, or just returns for a block that has a fallback.
  void run(const Try& try_once);
  /// Throws OutOfMemory, with a message that says who holds the memory.
  [[noreturn]] void refuse(const Shortage& shortage);

 private:
  using Lock = std::unique_lock<std::mutex>;

  Outcome try_within_drivers_limit(const Try& try_once);
  Outcome release_pages_of_other_heaps(Outcome refusal);
  /// It returns false, and keeps the lock, once so many waits were in vain that the request counts as
  /// refused.
  bool wait_for_queued_work(const SyncPoints& work, Lock& lock);
  bool ask_reclaimers(const Shortage& shortage, std::size_t used_bytes);
  bool ask_program(Reclaimer& reclaimer, const Shortage& shortage, std::size_t used_bytes);
  bool wait_for_a_free(std::uint64_t seen_wakes);

  /// Returns how far `needed_bytes` are above the most that may be held.
  [[nodiscard]] std::size_t lacking_bytes(std::size_t needed_bytes) const;

  HeapGroup& group_;
  HeapState& heap_;
  const HeapOptions& options_;
  RoomRequest request_;

  /// Records what the driver has shown of its own limit since memory was last freed for this request.
  struct DriverLimit {
    std::size_t ceiling_bytes = SIZE_MAX;
    unsigned refusals = 0;
    std::string message;
  } driver_;

  /// Records how much the program's callback has helped so far.
  struct ProgramHelp {
    std::size_t least_used_bytes = SIZE_MAX;
    std::size_t largest_budget_bytes = 0;
    unsigned idle_calls = 0;
    bool has_given_up = false;
  } program_;

  unsigned waits_ = 0;
  unsigned empty_waits_ = 0;
  bool has_claim_ = false;
  /// It is set once the thread is among the account's waiters.
  std::optional<std::chrono::steady_clock::time_point> deadline_;
};

/// Returns the bytes that the group's other heaps could release, once the work that can be waited for has
/// finished. The caller holds the group's mutex.
std::size_t releasable_bytes_of_others(HeapGroup& group, const HeapState& heap);

}  // namespace plimsoll::detail
