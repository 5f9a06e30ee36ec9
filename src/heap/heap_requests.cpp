// The calls that ask for room, and what they do when there is none: wait, reclaim, explain.

#include <algorithm>
#include <limits>

#include <thread>

#include "base/error.hpp"
#include "base/scope_exit.hpp"
#include "heap/heap.hpp"
#include "heap/refusal.hpp"
#include "heap/search.hpp"
#include "heap/survey.hpp"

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
    return {!is_capturing && (request == nullptr || request->may_wait_on_device), !is_capturing};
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
constexpr std::chrono::microseconds start_over_patience{200};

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

template <class Step>
Heap::Verdict Heap::try_once(const Demand& demand, DriverLimit& driver, Step& step) {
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

template <class Step>
bool Heap::insist(const Demand& demand, Step step) {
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

Address Heap::allocate(const Request& request, const ActiveStream& stream, std::chrono::nanoseconds timeout) {
  if (stream.is_capturing && !stream.graph_pool) {
    fail(ErrorCode::driver_failure,
         "cannot allocate on a stream whose graph capture has failed: end it first");
  }
  Address address = 0;
  const Demand demand{.action = "allocate",
                      .bytes = request.live_bytes,
                      .request = &request,
                      .timeout = timeout,
                      .is_capturing = stream.is_capturing};
  if (is_past_cap(request)) explain_cap(demand);
  insist(demand, [&](std::size_t ceiling_bytes) { return place(demand, stream, ceiling_bytes, address); });
  return address;
}

void Heap::start_over(Lane& lane) {
  const LaneSet::Lock lanes{store_.lanes};
  lane.has_lent = false;
  lane.started_over_at = lane.operations;
  if (store_.lanes.live_bytes() != 0 || store_.lanes.any_is_busy()) return;
  Marks others;
  for (const Mark& mark : store_.pending_work(true)) {
    if (mark.timeline != lane.timeline) others.add(mark.timeline, mark.epoch);
  }
  others.let_land(start_over_patience);
  store_.catch_up(lane, true);
  Borrower{store_, lane, nullptr, SizeClass::large, true}.take_all(Reach::finished);
}

Heap::Verdict Heap::place(const Demand& demand, const ActiveStream& stream, std::size_t ceiling_bytes,
                          Address& address) {
  const Request& request = *demand.request;
  if (store_.lanes.is_sweep_due()) {
    const LaneSet::Lock lanes{store_.lanes};
    store_.sweep_lanes();
  }
  Lane& lane = store_.lanes.lane_for(stream);
  store_.lanes.observe(lane);
  const auto grant = [&](Node* block) {
    if (stream.is_capturing) {
      lane.newest_stamp = block->stamp = stream.graph_pool->open_epoch();
      lane.extras_of(block).capture_id = stream.capture_id;
    }
    address = block->range.address;
    return Verdict{};
  };
  {
    // Often only the lane's credit was short.
    std::unique_lock lock{lane.lock};
    if (lane.is_starting_over() && !stream.is_capturing) {
      lock.unlock();
      start_over(lane);
      lock.lock();
    }
    if (Node* block = lane.take(request)) {
      lane.admit(block, request);
      store_.extend_credit(lane, false);
      return grant(block);
    }
  }

  const LaneSet::Lock lanes{store_.lanes};
  ceiling_bytes = std::min(ceiling_bytes, store_.account.balance().budget_bytes);
  // A capture cannot wait for other streams, and its graph should hold no more than its blocks.
  Lane& searcher = stream.is_capturing ? store_.lanes.common() : lane;
  Verdict refusal{Verdict::Kind::refused, {}, no_ceiling};
  // When no page can be had, a small block may still fit between large ones.
  for (Request variant = request;; variant.size_class = SizeClass::large) {
    Node* block = Search{store_, searcher, demand.means().can_wait_on_device ? stream.handle : nullptr,
                         variant, ceiling_bytes}
                      .run();
    if (block != nullptr) {
      if (stream.is_capturing) block = store_.move_block(searcher, block, lane, 0);
      store_.extend_credit(lane, true);
      store_.account.note_peak();
      return grant(block);
    }
    store_.pending_work(false).refresh();
    const Outlook outlook{store_, demand.means()};
    const std::size_t needed_bytes = outlook.held_bytes_for(variant);
    if (needed_bytes <= ceiling_bytes) return {Verdict::Kind::after_work, outlook.pending(&variant)};
    refusal.needed_bytes = std::min(refusal.needed_bytes, needed_bytes);
    if (variant.size_class == SizeClass::large) return refusal;
  }
}

bool Heap::would_fit(Request request, std::size_t leaving_bytes) {
  const std::lock_guard lock{mutex_};
  if (is_past_cap(request)) return false;
  leaving_bytes += spare_bytes_of_others({});
  const LaneSet::Lock lanes{store_.lanes};
  store_.catch_up(store_.lanes.common(), false);
  const Outlook outlook{store_, {}};
  std::size_t needed_bytes = outlook.held_bytes_for(request);
  request.size_class = SizeClass::large;
  needed_bytes = excess(std::min(needed_bytes, outlook.held_bytes_for(request)), leaving_bytes);

  const auto balance = store_.account.balance();
  return needed_bytes <= balance.budget_bytes &&
         (needed_bytes <= balance.held_bytes || store_.driver.capabilities().overcommits ||
          needed_bytes - balance.held_bytes <= store_.backing->available_bytes());
}

Heap::Verdict Heap::shrink_for(std::size_t more_bytes, std::size_t budget_bytes) {
  const LaneSet::Lock lanes{store_.lanes};
  const auto over_bytes = [&] {
    return excess(store_.account.balance().held_bytes + more_bytes, budget_bytes);
  };
  if (over_bytes() == 0) return {};
  store_.catch_up(store_.lanes.common(), false);
  const Outlook outlook{store_, {}};
  const std::size_t needed_bytes = outlook.least_held_bytes() + more_bytes;
  if (needed_bytes > budget_bytes) return {Verdict::Kind::refused, {}, needed_bytes};
  release_pages(over_bytes());
  return over_bytes() == 0 ? Verdict{} : Verdict{Verdict::Kind::after_work, outlook.pending()};
}

void Heap::set_budget(std::size_t bytes) {
  const Demand demand{
      .action = "lower the budget to", .bytes = bytes, .may_reclaim = false, .is_new_budget = true};
  insist(demand, [&](std::size_t /*ceiling_bytes*/) {
    Verdict verdict = shrink_for(0, bytes);
    const bool is_set = verdict.kind == Verdict::Kind::granted && store_.account.try_set_budget(bytes);
    if (!is_set && verdict.kind == Verdict::Kind::granted) verdict.kind = Verdict::Kind::after_work;
    return verdict;
  });
  wake_waiters();
}

void Heap::reserve(std::size_t bytes, const std::function<void()>& take) {
  const Demand demand{.action = "reserve", .bytes = bytes};
  if (is_past_cap({.bytes = bytes})) explain_cap(demand);
  set_aside(demand, take);
}

void Heap::charge(std::size_t bytes, LabelId label) {
  if (bytes > largest_block_bytes) refuse(bytes);
  set_aside({.action = "charge", .bytes = bytes, .label = label}, [&] {
    if (bytes != 0) charges_[label] += bytes;
  });
}

void Heap::set_aside(const Demand& demand, const std::function<void()>& take) {
  const std::size_t bytes = demand.bytes;
  insist(demand, [&](std::size_t ceiling_bytes) {
    Verdict verdict = shrink_for(bytes, std::min(ceiling_bytes, store_.account.balance().budget_bytes));
    if (verdict.kind != Verdict::Kind::granted) return verdict;
    if (!store_.account.try_charge(bytes)) return Verdict{Verdict::Kind::after_work};
    ScopeExit refund{[&] { store_.account.refund(bytes); }};
    take();
    refund.dismiss();
    reserved_bytes_ += bytes;
    store_.account.note_peak();
    return verdict;
  });
}

void Heap::take_up_front(std::size_t bytes) {
  if (bytes > largest_block_bytes) refuse(bytes);
  insist({.action = "take an initial", .bytes = bytes, .may_reclaim = false, .may_ask_tenants = false},
         [&](std::size_t ceiling_bytes) {
           const auto balance = store_.account.balance();
           const std::size_t needed_bytes = round_up(bytes, store_.driver.info().page_bytes);
           if (needed_bytes > std::min(ceiling_bytes, balance.budget_bytes)) {
             return Verdict{Verdict::Kind::refused, {}, needed_bytes};
           }
           store_.has_initial_bytes = true;
           for (std::size_t rest = excess(needed_bytes, balance.held_bytes); rest != 0;) {
             rest -= std::min(rest, add_pages(std::min(rest, store_.backing->largest_growth_bytes())).bytes);
           }
           return Verdict{};
         });
}

}  // namespace plimsoll::detail
