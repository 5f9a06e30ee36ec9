#include "library/heap/retry.hpp"

#include <algorithm>
#include <thread>

#include "library/driver/polling.hpp"
#include "library/driver/runtime_task.hpp"
#include "library/heap/fit_estimate.hpp"
#include "library/heap/refusal.hpp"
#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {
namespace {

/// This is the wait of a task of the runtime's, which cannot tell whether the work is behind it.
bool any_finishes_soon(const SyncPoints& work) {
  return poll_within(std::chrono::seconds{2}, [&] {
    work.refresh();
    return std::ranges::any_of(work, &SyncPoint::is_finished);
  });
}

}  // namespace

void Retry::run(const Try& try_once) {
  for (;;) {
    const std::uint64_t seen_wakes = heap_.account.waiters().wake_count();
    Lock lock{group_.mutex()};
    if (std::exchange(has_claim_, false)) heap_.drop_claim(this);
    Outcome outcome = try_within_drivers_limit(try_once);
    if (outcome.is_granted()) return;
    if (outcome.kind == Outcome::Kind::refused) outcome = release_pages_of_other_heaps(std::move(outcome));
    if (outcome.kind == Outcome::Kind::after_work && wait_for_queued_work(outcome.work, lock)) continue;

    const auto balance = heap_.account.balance();
    const Shortage shortage{
        request_.bytes, balance.budget_bytes,
        outcome.needed_bytes != 0 ? outcome.needed_bytes : balance.held_bytes + request_.bytes};
    const std::size_t used_bytes = group_.used_bytes();
    lock.unlock();
    if (ask_reclaimers(shortage, used_bytes) || wait_for_a_free(seen_wakes)) {
      driver_ = {};
    } else if (request_.block != nullptr && request_.block->has_fallback) {
      return;
    } else {
      refuse(shortage);
    }
  }
}

Retry::~Retry() {
  if (deadline_) heap_.account.waiters().leave();
  if (!has_claim_) return;
  const std::lock_guard lock{group_.mutex()};
  heap_.drop_claim(this);
}

Outcome Retry::try_within_drivers_limit(const Try& try_once) {
  constexpr unsigned most_refusals = 4;
  while (driver_.refusals < most_refusals) {
    try {
      return try_once(driver_.ceiling_bytes);
    } catch (const DriverOutOfMemory& error) {
      // The next try stays within what the driver says that it has, and later ones within what is held.
      driver_.message = error.what();
      driver_.ceiling_bytes = heap_.account.balance().held_bytes +
                              (driver_.refusals++ == 0 ? heap_.backing->available_bytes() : 0);
    }
  }
  return Outcome::refused();
}

std::size_t Retry::lacking_bytes(std::size_t needed_bytes) const {
  return excess(needed_bytes, request_.is_new_budget
                                  ? request_.bytes
                                  : std::min(driver_.ceiling_bytes, heap_.account.balance().budget_bytes));
}

std::size_t releasable_bytes_of_others(HeapGroup& group, const HeapState& heap) {
  std::size_t bytes = 0;
  group.for_each_heap([&](HeapState& other) {
    if (&other == &heap) return;
    other.poll_and_settle();
    bytes += FitEstimate{other}.releasable_bytes();
  });
  return bytes;
}

Outcome Retry::release_pages_of_other_heaps(Outcome refusal) {
  std::size_t wanted_bytes = lacking_bytes(refusal.needed_bytes);
  if (wanted_bytes == 0 || !request_.may_take_from_others) return refusal;
  if (const std::size_t spare_bytes = releasable_bytes_of_others(group_, heap_); spare_bytes < wanted_bytes)
    return Outcome::refused(refusal.needed_bytes - spare_bytes);
  SyncPoints work;
  group_.for_each_heap([&](HeapState& other) {
    if (&other == &heap_ || wanted_bytes == 0) return;
    other.poll_and_settle();
    wanted_bytes = excess(wanted_bytes, other.release_pages(wanted_bytes));
    work.add(FitEstimate{other}.pending());
  });
  return wanted_bytes == 0 ? Outcome::after() : Outcome::after(work);
}

bool Retry::wait_for_queued_work(const SyncPoints& work, Lock& lock) {
  // After this many waits the request claims the memory that it waits for, so that others cannot starve it.
  constexpr unsigned waits_before_claiming = 8;
  // With no work to wait for, the memory is claimed by another request that is about to wake up.
  constexpr std::chrono::microseconds empty_wait{200};
  constexpr unsigned most_empty_waits = 10000;
  if (empty_waits_ >= most_empty_waits) return false;
  has_claim_ = !work.empty() && ++waits_ > waits_before_claiming;
  if (has_claim_) heap_.claim_unfinished(this, work);
  lock.unlock();
  if (work.empty() && ++empty_waits_ > 1) std::this_thread::sleep_for(empty_wait);
  if (!is_in_runtime_task()) {
    work.wait_for_any(heap_.driver);
  } else if (!work.empty() && !any_finishes_soon(work)) {
    empty_waits_ = most_empty_waits;
  }
  return true;
}

bool Retry::ask_reclaimers(const Shortage& shortage, std::size_t used_bytes) {
  const std::size_t lacking = lacking_bytes(shortage.needed_budget_bytes);
  const auto ask = [&](Reclaimer* reclaimer) {
    if (reclaimer->kind() == Reclaimer::Kind::program) return ask_program(*reclaimer, shortage, used_bytes);
    const bool evicts = reclaimer->kind() == Reclaimer::Kind::eviction;
    if (evicts && (request_.is_capturing || is_in_runtime_task())) return false;
    if (reclaimer->reclaim(shortage, lacking != 0 ? lacking : request_.bytes)) return true;
    if (!evicts) return false;
    // Another thread may have evicted the last data meanwhile.
    const std::lock_guard lock{group_.mutex()};
    return group_.used_bytes() < used_bytes;
  };
  return (request_.may_reclaim && std::ranges::any_of(options_.reclaimers, ask)) ||
         (request_.may_take_from_others && std::ranges::any_of(heap_.account.reclaimers(), ask));
}

bool Retry::ask_program(Reclaimer& reclaimer, const Shortage& shortage, std::size_t used_bytes) {
  // A callback that asks for this many tries in a row without freeing anything is not called again.
  constexpr unsigned most_idle_calls = 16;
  // A request that the callback itself makes does not call it again.
  thread_local bool is_running = false;
  if (is_running || program_.has_given_up) return false;
  const bool has_helped =
      used_bytes < program_.least_used_bytes || shortage.budget_bytes > program_.largest_budget_bytes;
  program_.idle_calls = has_helped ? 0 : program_.idle_calls + 1;
  program_.least_used_bytes = std::min(program_.least_used_bytes, used_bytes);
  program_.largest_budget_bytes = std::max(program_.largest_budget_bytes, shortage.budget_bytes);
  is_running = true;
  const ScopeExit done{[] { is_running = false; }};
  program_.has_given_up = program_.idle_calls == most_idle_calls ||
                          !reclaimer.reclaim(shortage, lacking_bytes(shortage.needed_budget_bytes));
  return !program_.has_given_up;
}

bool Retry::wait_for_a_free(std::uint64_t seen_wakes) {
  // Graphs end, and other processes free, without waking anybody.
  constexpr std::chrono::milliseconds longest_sleep{5};
  if (request_.timeout.count() <= 0) return false;
  const auto now = std::chrono::steady_clock::now();
  if (!deadline_) {
    // Frees wake this thread from now on, and one more try covers those that came before.
    deadline_ = now + std::min<std::chrono::nanoseconds>(request_.timeout, std::chrono::years{100});
    heap_.account.waiters().enter();
    return true;
  }
  if (now >= *deadline_) return false;
  heap_.account.waiters().sleep_until(std::min(*deadline_, now + longest_sleep), seen_wakes);
  return true;
}

void Retry::refuse(const Shortage& shortage) {
  std::string advice{request_.block != nullptr ? options_.advice : ""};
  if (is_in_runtime_task()) {
    // A reclaimer's advice may need a lock whose holder waits for the task.
    advice = "A host task gets no memory that was freed behind it in a queue, and spills no buffers";
  } else {
    for (Reclaimer* reclaimer : heap_.account.reclaimers()) {
      if (std::string its = reclaimer->advice(); !its.empty()) advice = std::move(its);
    }
  }
  throw OutOfMemory{shortage, describe({.heap = options_.name,
                                        .action = request_.action,
                                        .label = label_text(request_.label),
                                        .shortage = shortage,
                                        .is_arena = heap_.backing->is_fixed(),
                                        .is_new_budget = request_.is_new_budget,
                                        .is_capturing = request_.is_capturing,
                                        .driver_message = driver_.message,
                                        .advice = advice,
                                        .statistics = group_.statistics(),
                                        .holders = group_.holders(Refusal::most_holders)})};
}

}  // namespace plimsoll::detail
