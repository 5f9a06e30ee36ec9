// The calls that ask for room.

#include <algorithm>
#include <boost/container/static_vector.hpp>

#include "library/heap/demand.hpp"
#include "library/heap/search.hpp"
#include "library/heap/view_cache.hpp"
#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {
namespace {

/// When no page can be had, a small block may still fit between large ones.
boost::container::static_vector<Request, 2> variants_of(const Request& request) {
  boost::container::static_vector<Request, 2> variants{request};
  if (request.size_class == SizeClass::small) variants.emplace_back(request).size_class = SizeClass::large;
  return variants;
}

Marks uses_of_crowded_views(Backing& backing) {
  const ViewCache* views = backing.views();
  return views != nullptr && views->is_crowded() ? views->awaitable_uses() : Marks{};
}

}  // namespace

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

Address Heap::try_allocate_on_credit(const Request& request, std::uint64_t stream_id) {
  const std::lock_guard lock{mutex_};
  Lane& lane = store_.lanes.hint(stream_id);
  const std::lock_guard lane_lock{lane.lock};
  if (lane.stream_id != stream_id || lane.is_starting_over()) return 0;
  Node* block = lane.take(request);
  if (block == nullptr) return 0;
  lane.admit(block, request);
  store_.lanes.observe(lane);
  store_.extend_credit(lane, false);
  return block->range.address;
}

void Heap::start_over(Lane& lane) {
  constexpr std::chrono::microseconds start_over_patience{200};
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
    // The lane itself may have room: in a capture, after starting over, or after a wait.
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
  NativeStream waiter = demand.means().can_wait_on_device ? stream.handle : nullptr;
  const auto find = [&](const Request& variant, Node* (Search::*way)()) {
    Search search{store_, searcher, waiter, variant, ceiling_bytes};
    Node* block = (search.*way)();
    if (block == nullptr) return false;
    if (stream.is_capturing) block = store_.move_block(searcher, block, lane, 0);
    store_.extend_credit(lane, true);
    store_.account.note_peak();
    grant(block);
    return true;
  };
  const auto variants = variants_of(request);
  for (const Request& variant : variants) {
    if (find(variant, &Search::without_waits)) return {};
    // A cache's large pages never finish by themselves, so its small blocks would come here for ever. The
    // allocators that it replaces wait at this point too.
    if (lane.serves_cache()) break;
  }

  // Without a wait the request would be refused. One that is refused all the same must leave no wait behind.
  store_.pending_work(false).refresh();
  Verdict refusal{Verdict::Kind::refused, {}, SIZE_MAX};
  for (const Request& variant : variants) {
    if (find(variant, &Search::in_one_range)) return {};
    const std::size_t needed_bytes = Outlook{store_, demand.means()}.held_bytes_for(variant);
    refusal.needed_bytes = std::min(refusal.needed_bytes, needed_bytes);
    if (needed_bytes > ceiling_bytes) continue;
    if (Marks uses = uses_of_crowded_views(*store_.backing); !uses.empty())
      return {Verdict::Kind::after_work, uses};
    if (find(variant, &Search::by_any_means)) return {};
    return {Verdict::Kind::after_work, Outlook{store_, demand.means()}.pending(&variant)};
  }
  return refusal;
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
