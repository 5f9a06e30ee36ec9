// The calls that ask for room, and what they do when there is none: wait, reclaim, explain.

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <plimsoll/size.hpp>
#include <thread>

#include "base/error.hpp"
#include "base/scope_exit.hpp"
#include "heap/heap.hpp"
#include "heap/search.hpp"
#include "heap/survey.hpp"

namespace plimsoll::detail {

/// A request for room, as far as waiting and failing are concerned.
struct Heap::Demand {
  /// Completes "cannot ...".
  std::string_view action;
  std::size_t bytes = 0;
  LabelId label = 0;
  std::chrono::nanoseconds timeout{0};
  bool may_reclaim = true;
  bool may_wait_for_device = true;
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
constexpr unsigned waits_before_claiming = 2;
constexpr unsigned most_driver_refusals = 4;
/// With no work to wait for, the memory is claimed by another request that is about to wake up.
constexpr std::chrono::microseconds empty_wait{200};
constexpr unsigned most_empty_waits = 10000;
/// A reclaimer that asks for this many tries in a row without easing the shortage is not asked again.
constexpr unsigned most_idle_reclaims = 16;
/// Graphs end, and other processes free, without waking anybody.
constexpr std::chrono::milliseconds longest_sleep{5};

Clock::time_point deadline_after(std::chrono::nanoseconds timeout) {
  return Clock::now() + std::min<std::chrono::nanoseconds>(timeout, std::chrono::years{100});
}

/// Calls a reclaimer for one request: never from within itself, and not for ever.
class ReclaimGuard {
 public:
  explicit ReclaimGuard(Reclaimer* reclaimer) noexcept : reclaimer_{reclaimer} {}

  bool reclaim(const Shortage& shortage) {
    thread_local bool is_running = false;
    if (reclaimer_ == nullptr || is_running) return false;
    const std::size_t lacking = excess(shortage.needed_budget_bytes, shortage.budget_bytes);
    idle_count_ = lacking < least_lacking_ ? 0 : idle_count_ + 1;
    least_lacking_ = std::min(least_lacking_, lacking);
    is_running = true;
    const ScopeExit done{[] { is_running = false; }};
    if (idle_count_ < most_idle_reclaims && reclaimer_->reclaim(shortage)) return true;
    reclaimer_ = nullptr;
    return false;
  }

 private:
  Reclaimer* reclaimer_;
  std::size_t least_lacking_ = no_ceiling;
  unsigned idle_count_ = 0;
};

}  // namespace

template <class Step>
void Heap::insist(const Demand& demand, Step step) {
  const bool may_sleep = demand.timeout.count() > 0;
  const auto deadline = may_sleep ? deadline_after(demand.timeout) : Clock::time_point{};
  ReclaimGuard reclaimer{demand.may_reclaim ? reclaimer_ : nullptr};
  bool is_waiter = false;
  bool has_claim = false;
  const ScopeExit leave{[&] {
    if (is_waiter) --waiters_;
    if (!has_claim) return;
    const std::lock_guard lock{mutex_};
    store_.drop_claim(&demand);
  }};

  std::size_t driver_ceiling_bytes = no_ceiling;
  unsigned driver_refusals = 0;
  unsigned empty_waits = 0;
  std::string driver_message;
  for (unsigned waits = 0;;) {
    const std::uint64_t seen_wakes = wake_count_;
    std::unique_lock lock{mutex_};
    if (std::exchange(has_claim, false)) store_.drop_claim(&demand);
    Verdict verdict;
    try {
      verdict = step(driver_ceiling_bytes);
    } catch (const DriverOutOfMemory& error) {
      // Try again within what the driver says that it has, and then within what is held already.
      driver_message = error.what();
      const std::size_t held_bytes = store_.account.balance().held_bytes;
      driver_ceiling_bytes = held_bytes + (++driver_refusals == 1 ? store_.driver.free_bytes() : 0);
      if (driver_refusals < most_driver_refusals) continue;
      verdict = {Verdict::Kind::refused, {}, held_bytes + demand.bytes};
    }
    if (verdict.kind == Verdict::Kind::granted) return;
    if (verdict.kind == Verdict::Kind::after_work && verdict.pending.empty() &&
        ++empty_waits > most_empty_waits) {
      verdict = {Verdict::Kind::refused, {}, store_.account.balance().held_bytes + demand.bytes};
    }

    if (verdict.kind == Verdict::Kind::after_work) {
      if (++waits > waits_before_claiming) {
        const LaneSet::Lock lanes{store_.lanes};
        has_claim = true;
        store_.claim_unfinished(&demand);
        store_.catch_up(store_.lanes.common(), false);
        verdict.pending = Outlook{store_, demand.may_wait_for_device}.pending();
      }
      lock.unlock();
      if (verdict.pending.empty() && empty_waits > 1) std::this_thread::sleep_for(empty_wait);
      for (const auto& [timeline, epoch] : verdict.pending) {
        timeline->wait(epoch);
        if (waits == 1) break;  // One stream's memory is often enough.
      }
      continue;
    }

    lock.unlock();
    const Shortage shortage{demand.bytes, store_.account.balance().budget_bytes, verdict.needed_bytes};
    if (!reclaimer.reclaim(shortage)) {
      if (!may_sleep || Clock::now() >= deadline) explain(demand, shortage, driver_message);
      if (std::exchange(is_waiter, true)) {
        std::unique_lock wake_lock{wake_mutex_};
        woken_.wait_until(wake_lock, std::min(deadline, Clock::now() + longest_sleep),
                          [&] { return wake_count_ != seen_wakes; });
      } else {
        ++waiters_;  // Frees wake this thread from now on. One more try covers those before.
      }
    }
    driver_ceiling_bytes = no_ceiling;
    driver_refusals = 0;
    driver_message.clear();
  }
}

void Heap::explain(const Demand& demand, const Shortage& shortage, const std::string& driver_message) {
  constexpr std::size_t holders_shown = 5;
  const Statistics now = statistics();
  const std::string_view limit = store_.backing->is_frozen() ? "capacity" : "budget";
  std::string text =
      fmt::format("out of memory on {}: cannot {} {}", name_, demand.action, format_size(demand.bytes));
  const auto out = std::back_inserter(text);
  if (demand.label != 0) fmt::format_to(out, " for {}", in_quotes(label_text(demand.label)));
  fmt::format_to(out, ". The {} is {}", limit, format_size(shortage.budget_bytes));
  if (shortage.needed_budget_bytes > shortage.budget_bytes) {
    fmt::format_to(out, "; a {} of {} ({} bytes) would have been enough", limit,
                   format_size(shortage.needed_budget_bytes), shortage.needed_budget_bytes);
  }
  if (!driver_message.empty()) fmt::format_to(out, ". The device itself has no more: {}", driver_message);

  fmt::format_to(out, ". Held {}: {} live in {} block{}", format_size(now.held_bytes),
                 format_size(now.live_bytes), now.live_blocks, now.live_blocks == 1 ? "" : "s");
  for (const auto& [bytes, part] :
       {std::pair{now.reserved_bytes, "reserved"}, std::pair{now.graph_bytes, "held for graphs"},
        std::pair{now.waiting_bytes, "waiting for streams"}, std::pair{now.cached_bytes, "cached"},
        std::pair{now.stranded_bytes, "stranded in part-used pages"}}) {
    if (bytes != 0) fmt::format_to(out, ", {} {}", format_size(bytes), part);
  }
  std::string_view separator = ". Largest holders: ";
  for (const std::vector<Holder> all = holders();
       const Holder& holder : all | std::views::take(holders_shown)) {
    fmt::format_to(out, "{}{} {}", std::exchange(separator, ", "),
                   holder.label.empty() ? "unlabelled" : in_quotes(holder.label),
                   format_size(holder.live_bytes));
  }
  throw OutOfMemory{shortage, text};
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
                      .label = request.label,
                      .timeout = timeout,
                      .may_wait_for_device = !stream.is_capturing};
  insist(demand, [&](std::size_t ceiling_bytes) { return place(request, stream, ceiling_bytes, address); });
  return address;
}

void Heap::start_over(Lane& lane, NativeStream stream) {
  const LaneSet::Lock lanes{store_.lanes};
  lane.has_lent = false;
  lane.started_over_at = lane.operations;
  if (store_.lanes.live_bytes() != 0 || store_.lanes.any_is_busy()) return;
  store_.catch_up(lane, true);
  Borrower{store_, lane, stream, SizeClass::large, true}.take_all(Reach::fenced);
}

Heap::Verdict Heap::place(const Request& request, const ActiveStream& stream, std::size_t ceiling_bytes,
                          Address& address) {
  if (store_.lanes.is_sweep_due()) {
    const LaneSet::Lock lanes{store_.lanes};
    store_.sweep_lanes();
  }
  Lane& lane = store_.lanes.lane_for(stream);
  store_.lanes.observe(lane);
  const auto grant = [&](Node* block) {
    if (stream.is_capturing) lane.newest_stamp = block->stamp = stream.graph_pool->open_epoch();
    address = block->range.address;
    return Verdict{};
  };
  {
    // Often only the lane's credit was short.
    std::unique_lock lock{lane.lock};
    if (lane.is_starting_over() && !stream.is_capturing) {
      lock.unlock();
      start_over(lane, stream.handle);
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
    Node* block =
        Search{store_, searcher, stream.is_capturing ? nullptr : stream.handle, variant, ceiling_bytes}.run();
    if (block != nullptr) {
      if (stream.is_capturing) block = store_.move_block(searcher, block, lane, 0);
      store_.extend_credit(lane, true);
      store_.account.note_peak();
      return grant(block);
    }
    store_.pending_work(false).refresh();
    const Outlook outlook{store_, !stream.is_capturing};
    const std::size_t needed_bytes = outlook.held_bytes_for(variant);
    if (needed_bytes <= ceiling_bytes) return {Verdict::Kind::after_work, outlook.pending()};
    refusal.needed_bytes = std::min(refusal.needed_bytes, needed_bytes);
    if (variant.size_class == SizeClass::large) return refusal;
  }
}

bool Heap::would_fit(Request request) {
  const std::lock_guard lock{mutex_};
  const LaneSet::Lock lanes{store_.lanes};
  store_.catch_up(store_.lanes.common(), false);
  const Outlook outlook{store_, true};
  std::size_t needed_bytes = outlook.held_bytes_for(request);
  request.size_class = SizeClass::large;
  needed_bytes = std::min(needed_bytes, outlook.held_bytes_for(request));

  const auto balance = store_.account.balance();
  return needed_bytes <= balance.budget_bytes &&
         (needed_bytes <= balance.held_bytes || store_.driver.capabilities().overcommits ||
          needed_bytes - balance.held_bytes <= store_.driver.free_bytes());
}

Heap::Verdict Heap::shrink_for(std::size_t more_bytes, std::size_t budget_bytes) {
  const LaneSet::Lock lanes{store_.lanes};
  const auto over_bytes = [&] {
    return excess(store_.account.balance().held_bytes + more_bytes, budget_bytes);
  };
  if (over_bytes() == 0) return {};
  store_.catch_up(store_.lanes.common(), false);
  const Outlook outlook{store_, true};
  const std::size_t needed_bytes = outlook.least_held_bytes() + more_bytes;
  if (needed_bytes > budget_bytes) return {Verdict::Kind::refused, {}, needed_bytes};
  release_pages(over_bytes());
  return over_bytes() == 0 ? Verdict{} : Verdict{Verdict::Kind::after_work, outlook.pending()};
}

void Heap::set_budget(std::size_t bytes) {
  const Demand demand{.action = "lower the budget to", .bytes = bytes, .may_reclaim = false};
  insist(demand, [&](std::size_t /*ceiling_bytes*/) {
    Verdict verdict = shrink_for(0, bytes);
    const bool is_set = verdict.kind == Verdict::Kind::granted && store_.account.try_set_budget(bytes);
    if (!is_set && verdict.kind == Verdict::Kind::granted) verdict.kind = Verdict::Kind::after_work;
    return verdict;
  });
  wake_waiters();
}

void Heap::reserve(std::size_t bytes, const std::function<void()>& take) {
  insist({.action = "reserve", .bytes = bytes}, [&](std::size_t ceiling_bytes) {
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
  insist({.action = "take an initial", .bytes = bytes, .may_reclaim = false}, [&](std::size_t ceiling_bytes) {
    const auto balance = store_.account.balance();
    const std::size_t needed_bytes = round_up(bytes, store_.driver.info().page_bytes);
    if (needed_bytes > std::min(ceiling_bytes, balance.budget_bytes)) {
      return Verdict{Verdict::Kind::refused, {}, needed_bytes};
    }
    if (needed_bytes > balance.held_bytes) add_pages(needed_bytes - balance.held_bytes);
    return Verdict{};
  });
}

}  // namespace plimsoll::detail
