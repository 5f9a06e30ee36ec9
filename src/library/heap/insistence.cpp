// What a request does when there is no room: wait, reclaim, explain.

#include <algorithm>
#include <limits>
#include <thread>

#include "library/heap/demand.hpp"
#include "library/heap/refusal.hpp"
#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {

namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t no_ceiling = std::numeric_limits<std::size_t>::max();
/// After this many waits for queued work, a request claims the memory that it is waiting for.
constexpr unsigned waits_before_claiming = 8;
constexpr unsigned most_driver_refusals = 4;
/// With no work to wait for, the memory is claimed by another request that is about to wake up.
constexpr std::chrono::microseconds empty_wait{200};
constexpr unsigned most_empty_waits = 10000;
/// A reclaimer that asks for this many tries in a row without freeing anything is not asked again.
constexpr unsigned most_idle_reclaims = 16;
/// Graphs end, and other processes free, without waking anybody.
constexpr std::chrono::milliseconds longest_sleep{5};

/// Calls a reclaimer for one request: never from within itself, and not for ever.
class ReclaimGuard {
 public:
  explicit ReclaimGuard(Reclaimer* reclaimer) noexcept : reclaimer_{reclaimer} {}

  /// `used_bytes` are live or reserved.
  bool reclaim(const Shortage& shortage, std::size_t used_bytes) {
    thread_local bool is_running = false;
    if (reclaimer_ == nullptr) return false;
    if (reclaimer_->collect()) return true;
    if (is_running || has_given_up_) return false;
    const bool has_helped = used_bytes < used_bytes_ || shortage.budget_bytes > budget_bytes_;
    idle_count_ = has_helped ? 0 : idle_count_ + 1;
    used_bytes_ = std::min(used_bytes_, used_bytes);
    budget_bytes_ = std::max(budget_bytes_, shortage.budget_bytes);
    is_running = true;
    const ScopeExit done{[] { is_running = false; }};
    has_given_up_ = idle_count_ == most_idle_reclaims || !reclaimer_->reclaim(shortage);
    return !has_given_up_;
  }

 private:
  Reclaimer* reclaimer_;
  std::size_t used_bytes_ = no_ceiling;
  std::size_t budget_bytes_ = 0;
  unsigned idle_count_ = 0;
  bool has_given_up_ = false;
};

}  // namespace

/// What the driver has shown of its own limit during one request.
struct Heap::DriverLimit {
  std::size_t ceiling_bytes = no_ceiling;
  unsigned refusals = 0;
  std::string message;

  /// The most that may be held.
  [[nodiscard]] std::size_t limit_for(const Demand& demand, std::size_t budget_bytes) const noexcept {
    return demand.is_new_budget ? demand.bytes : std::min(ceiling_bytes, budget_bytes);
  }
};

Heap::Verdict Heap::try_once(const Demand& demand, DriverLimit& driver, const Step& step) {
  while (driver.refusals < most_driver_refusals) {
    try {
      Verdict verdict = step(driver.ceiling_bytes);
      if (verdict.kind != Verdict::Kind::refused) return verdict;
      const std::size_t budget_bytes = store_.account.balance().budget_bytes;
      return ask_tenants(demand, std::move(verdict), driver.limit_for(demand, budget_bytes));
    } catch (const DriverOutOfMemory& error) {
      // Try again within what the driver says that it has, and then within what is held already.
      driver.message = error.what();
      driver.ceiling_bytes = store_.account.balance().held_bytes +
                             (driver.refusals++ == 0 ? store_.backing->available_bytes() : 0);
    }
  }
  return {Verdict::Kind::refused};
}

bool Heap::insist(const Demand& demand, const Step& step) {
  ReclaimGuard reclaimer{demand.may_reclaim ? reclaimer_ : nullptr};
  std::optional<Clock::time_point> deadline;
  bool has_claim = false;
  const ScopeExit leave{[&] {
    if (deadline) --waiters_;
    if (!has_claim) return;
    const std::lock_guard lock{mutex_};
    store_.drop_claim(&demand);
  }};

  DriverLimit driver;
  for (unsigned waits = 0, empty_waits = 0;;) {
    const std::uint64_t seen_wakes = wake_count_;
    std::unique_lock lock{mutex_};
    if (std::exchange(has_claim, false)) store_.drop_claim(&demand);
    const Verdict verdict = try_once(demand, driver, step);
    if (verdict.kind == Verdict::Kind::granted) return true;

    if (verdict.kind == Verdict::Kind::after_work && empty_waits < most_empty_waits) {
      has_claim = !verdict.pending.empty() && ++waits > waits_before_claiming;
      if (has_claim) store_.claim_unfinished(&demand, verdict.pending);
      lock.unlock();
      if (verdict.pending.empty() && ++empty_waits > 1) std::this_thread::sleep_for(empty_wait);
      verdict.pending.wait_for_any(store_.driver);
      continue;
    }

    const auto balance = store_.account.balance();
    const Shortage shortage{
        demand.bytes, balance.budget_bytes,
        verdict.needed_bytes != 0 ? verdict.needed_bytes : balance.held_bytes + demand.bytes};
    const std::size_t in_use_bytes = used_bytes();
    const std::size_t lacking_bytes =
        excess(shortage.needed_budget_bytes, driver.limit_for(demand, balance.budget_bytes));
    lock.unlock();
    if (!reclaimer.reclaim(shortage, in_use_bytes) && !spill_for(demand, lacking_bytes, in_use_bytes) &&
        !await_free(demand.timeout, deadline, seen_wakes)) {
      if (demand.request != nullptr && demand.request->has_fallback) return false;
      explain(demand, shortage, driver.message);
    }
    driver = {};
  }
}

std::size_t Heap::used_bytes() {
  std::size_t bytes = 0;
  for_each_heap(Scope::account,
                [&](const Heap& heap) { bytes += heap.reserved_bytes_ + heap.store_.lanes.live_bytes(); });
  return bytes;
}

bool Heap::spill_for(const Demand& demand, std::size_t lacking_bytes, std::size_t in_use_bytes) {
  // A capture cannot wait for what a spill frees.
  Spiller* spiller = demand.may_ask_tenants && !demand.is_capturing ? store_.account.spiller() : nullptr;
  if (spiller == nullptr) return false;

  if (spiller->spill(lacking_bytes != 0 ? lacking_bytes : demand.bytes)) return true;
  // Another thread may have spilled the last buffers meanwhile.
  const std::lock_guard lock{mutex_};
  return used_bytes() < in_use_bytes;
}

std::size_t Heap::spare_bytes_of_others(const Demand& demand) {
  std::size_t bytes = 0;
  for_each_heap(Scope::account, [&](Heap& heap) {
    if (&heap == this) return;
    heap.store_.catch_up(heap.store_.lanes.common(), false);
    bytes += Outlook{heap.store_, demand.means()}.releasable_bytes();
  });
  return bytes;
}

Heap::Verdict Heap::ask_tenants(const Demand& demand, Verdict refusal, std::size_t limit_bytes) {
  std::size_t lacking_bytes = excess(refusal.needed_bytes, limit_bytes);
  if (lacking_bytes == 0 || !demand.may_ask_tenants) return refusal;
  if (const std::size_t spare_bytes = spare_bytes_of_others(demand); spare_bytes < lacking_bytes) {
    refusal.needed_bytes -= spare_bytes;
    return refusal;
  }
  Verdict verdict{Verdict::Kind::after_work};
  for_each_heap(Scope::account, [&](Heap& heap) {
    if (&heap == this || lacking_bytes == 0) return;
    lacking_bytes = excess(lacking_bytes, heap.release_pages(lacking_bytes));
    verdict.pending.add(Outlook{heap.store_, demand.means()}.pending());
  });
  if (lacking_bytes == 0) verdict.pending = {};
  return verdict;
}

bool Heap::is_past_cap(const Request& request) const {
  // Only chunks have a cap, and their plans need no lock.
  const Backing& backing = *store_.backing;
  return backing.largest_growth_bytes() != largest_block_bytes && !backing.is_frozen() &&
         backing.plan_growth(request, nullptr).needed_bytes > backing.largest_growth_bytes();
}

void Heap::explain_cap(const Demand& demand) const {
  const Shortage shortage{demand.bytes, store_.account.balance().budget_bytes, SIZE_MAX};
  throw OutOfMemory{shortage,
                    describe({.heap = name_,
                              .action = demand.action,
                              .label = label_text(demand.request != nullptr ? demand.request->label : 0),
                              .shortage = shortage,
                              .cap_bytes = store_.backing->largest_growth_bytes()})};
}

bool Heap::await_free(std::chrono::nanoseconds timeout, std::optional<Clock::time_point>& deadline,
                      std::uint64_t seen_wakes) {
  if (timeout.count() <= 0) return false;
  const auto now = Clock::now();
  if (!deadline) {
    deadline = now + std::min<std::chrono::nanoseconds>(timeout, std::chrono::years{100});
    ++waiters_;  // Frees wake this thread from now on. One more try covers those before.
    return true;
  }
  if (now >= *deadline) return false;
  std::unique_lock lock{wake_mutex_};
  woken_.wait_until(lock, std::min(*deadline, now + longest_sleep),
                    [&] { return wake_count_ != seen_wakes; });
  return true;
}

void Heap::explain(const Demand& demand, const Shortage& shortage, const std::string& driver_message) {
  const LabelId label = demand.request != nullptr ? demand.request->label : demand.label;
  Spiller* spiller = store_.account.spiller();
  const std::string on_spilling = spiller != nullptr ? spiller->advice() : "";
  const std::string_view on_blocks = demand.request != nullptr ? advice_ : "";
  throw OutOfMemory{shortage, describe({.heap = name_,
                                        .action = demand.action,
                                        .label = label_text(label),
                                        .shortage = shortage,
                                        .is_arena = store_.backing->is_frozen(),
                                        .is_new_budget = demand.is_new_budget,
                                        .is_capturing = demand.is_capturing,
                                        .driver_message = driver_message,
                                        .advice = on_spilling.empty() ? on_blocks : on_spilling,
                                        .statistics = statistics(),
                                        .holders = holders()})};
}

void Heap::refuse(std::size_t bytes) {
  explain({.action = "allocate", .bytes = bytes}, {bytes, store_.account.balance().budget_bytes, bytes}, {});
}

}  // namespace plimsoll::detail
