#include "library/heap/heap.hpp"

#include <algorithm>

#include "library/heap/fit_estimate.hpp"
#include "library/heap/inspection.hpp"
#include "library/heap/refusal.hpp"
#include "library/heap/slow_path.hpp"
#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {
namespace {

void note_use(std::vector<Use>& uses, const std::shared_ptr<Timeline>& timeline, Epoch epoch) {
  // Streams that have come and gone must not pile up on a block that lives for long.
  std::erase_if(uses, [&](const Use& use) {
    if (use.timeline == timeline) return epoch == 0 || use.epoch != 0;
    if (use.epoch == 0 && use.timeline->has_owner()) return false;
    const Epoch last = use.epoch != 0 ? use.epoch : use.timeline->latest_epoch();
    if (uses.size() > 8) use.timeline->refresh(last);
    return use.timeline->is_finished(last);
  });
  uses.push_back({timeline, epoch});
}

/// Picks the work of graphs, of other devices, and behind events, which anybody may have recorded.
SyncPoints work_outside(const Driver& driver, const SyncPoints& points) {
  SyncPoints outside;
  for (const auto& [timeline, epoch] : points) {
    if (!timeline->is_of(driver) || timeline->is_single_point()) outside.add(timeline, epoch);
  }
  return outside;
}

}  // namespace

Heap::Heap(HeapOptions options, Driver& driver, HeapGroup& group, std::unique_ptr<Backing> backing)
    : state_{driver, group.account(), std::move(backing)}, group_{group}, options_{std::move(options)} {
  const std::lock_guard lock{group_.mutex()};
  group_.add(state_);
}

Heap::~Heap() {
  const std::lock_guard lock{group_.mutex()};
  group_.remove(state_);
  state_.backing = nullptr;
}

Address Heap::try_allocate_in_turn(const Request& request, std::uint64_t stream_id) {
  const std::lock_guard lock{group_.mutex()};
  Subheap& subheap = state_.subheaps.hint(stream_id);
  if (subheap.stream_id != stream_id) return 0;
  {
    const std::lock_guard subheap_lock{subheap.lock};
    if (subheap.is_starting_over()) return 0;
    if (Node* block = subheap.take(request)) {
      state_.subheaps.observe(subheap);
      return state_.begin_block(subheap, block, request)->range.address;
    }
  }
  if (!state_.sharing.includes(subheap, request.size_class)) return 0;
  Subheap& common = state_.subheaps.common();
  const std::lock_guard common_lock{common.lock};
  Node* block = common.take(request);
  if (block == nullptr) return 0;
  state_.begin_block(common, block, request)->stream_id = stream_id;
  state_.sharing.note_shared_block(subheap);
  return block->range.address;
}

bool Heap::try_deallocate_foreign(Address address, std::uint64_t stream_id,
                                  NativeStream raw_stream) noexcept {
  {
    const std::lock_guard lock{group_.mutex()};
    Subheap& freer = state_.subheaps.hint(stream_id);
    if (freer.stream_id != stream_id || !state_.try_free_foreign(freer, address, raw_stream)) return false;
  }
  state_.account.waiters().wake();
  return true;
}

Address Heap::allocate(const Request& request, const ActiveStream& stream, std::chrono::nanoseconds timeout) {
  if (stream.is_capturing && !stream.graph_pool) {
    fail(ErrorCode::driver_failure,
         "cannot allocate on a stream whose graph capture has failed: end it first");
  }
  refuse_if_past_cap(request, "allocate");
  const RoomRequest room{.action = "allocate",
                         .bytes = request.live_bytes,
                         .label = request.label,
                         .block = &request,
                         .timeout = timeout,
                         .is_capturing = stream.is_capturing};
  Address address = 0;
  retry(room).run([&](std::size_t ceiling_bytes) {
    SlowPath path{state_, request, stream, ceiling_bytes};
    Outcome outcome = path.run();
    address = path.address();
    return outcome;
  });
  return address;
}

bool Heap::deallocate(Address address, const ActiveStream* stream, SyncPoints* outside_work) {
  {
    const std::lock_guard lock{group_.mutex()};
    Subheap* owner = state_.subheaps.owner_of(address);
    if (owner == nullptr) return false;
    std::unique_lock subheap_lock{owner->lock};
    Node*& link = owner->blocks.find(address);
    if (link == nullptr) return false;

    SyncPoints points;
    static const Extras none;
    const Extras& extras = (link->flags & Subheap::has_extras) != 0 ? owner->extras_of(link) : none;
    for (const auto& [timeline, epoch] : extras.uses)
      points.add(timeline, epoch != 0 ? epoch : timeline->latest_epoch());

    // A block from this very capture is younger than all the real work of the stream.
    const bool is_captured = stream != nullptr && stream->is_in_capture(extras.capture_id);
    if (stream != nullptr && stream->graph_pool)
      points.add(stream->graph_pool, stream->graph_pool->open_epoch());
    if (stream != nullptr && stream->timeline && !is_captured)
      points.add(stream->timeline, stream->stamp_now());
    if (stream != nullptr) points.add(stream->other_work);
    const SyncPoints of_users = points;
    // The block's bytes were ready only in the order of the stream that allocated them.
    points.add(owner->timeline, link->stamp);
    const bool stays = owner->serves_graph()
                           ? is_captured && owner->branch == stream->branch && extras.uses.empty()
                           : points.empty() || points.is_only(owner->timeline.get());
    // A fence that came later would also cover later work, and on the legacy stream none would come.
    const auto is_fenced_late = [](const SyncPoint& point) {
      return point.timeline->fencing() != Timeline::Fencing::freely;
    };
    if (!stays && std::ranges::any_of(of_users, is_fenced_late)) of_users.refresh();
    if (outside_work != nullptr) *outside_work = work_outside(state_.driver, points);
    state_.free_block(*owner, link, points, stays);
    subheap_lock.unlock();
    if (stream != nullptr && stream->id != owner->stream_id && stream->may_free_quickly()) {
      attempt([&] {
        Subheap& freer = state_.subheap_for(*stream);
        const std::lock_guard freers_lock{freer.lock};
        freer.frees_for_others = freer.is_fenced_freely();
      });
    }
  }
  state_.account.waiters().wake();
  return true;
}

bool Heap::declare_use(Address address, const ActiveStream& stream) {
  const std::lock_guard lock{group_.mutex()};
  Subheap* owner = state_.subheaps.owner_of(address);
  if (owner == nullptr) return false;
  const std::lock_guard subheap_lock{owner->lock};
  Node* block = owner->blocks.find(address);
  if (block == nullptr) return false;

  Extras& extras = owner->extras_of(block);
  std::vector<Use>& uses = extras.uses;
  if (stream.graph_pool) note_use(uses, stream.graph_pool, stream.graph_pool->open_epoch());
  if (stream.has_owner) {
    note_use(uses, stream.timeline, 0);
  } else if (!stream.is_in_capture(extras.capture_id)) {
    note_use(uses, stream.timeline, stream.stamp_now());
  }
  return true;
}

std::optional<std::uint64_t> Heap::stream_of(Address address) {
  const std::lock_guard lock{group_.mutex()};
  Subheap* owner = state_.subheaps.owner_of(address);
  if (owner == nullptr) return std::nullopt;
  if (owner != &state_.subheaps.common()) return owner->stream_id;
  const std::lock_guard subheap_lock{owner->lock};
  return owner->blocks.find(address)->stream_id;
}

std::optional<Heap::LiveBlock> Heap::block_around(Address address) {
  const std::lock_guard lock{group_.mutex()};
  if (!state_.backing->covers(address)) return std::nullopt;
  Subheap* const owner = state_.subheaps.owner_of(address);
  for (Subheap* subheap : owner != nullptr ? std::span{&owner, 1} : state_.subheaps.all()) {
    const std::lock_guard subheap_lock{subheap->lock};
    if (const Node* block = subheap->block_around(address)) {
      return LiveBlock{{block->range.address, Subheap::live_bytes_of(*block)}, block->label};
    }
  }
  return std::nullopt;
}

bool Heap::covers(Address address) {
  const std::lock_guard lock{group_.mutex()};
  return state_.backing->covers(address);
}

bool Heap::would_fit(const Request& request, std::size_t collectable_bytes) {
  const std::lock_guard lock{group_.mutex()};
  if (is_past_cap(request)) return false;
  collectable_bytes += releasable_bytes_of_others(group_, state_);
  const SubheapSet::Lock subheaps{state_.subheaps};
  state_.poll_and_settle();
  const FitEstimate estimate{state_};
  std::size_t needed_bytes = SIZE_MAX;
  for (const Request& variant : state_.in_each_size_class(request))
    needed_bytes = std::min(needed_bytes, estimate.held_bytes_for(variant, true));
  needed_bytes = excess(needed_bytes, collectable_bytes);

  const auto balance = state_.account.balance();
  return needed_bytes <= balance.budget_bytes &&
         (needed_bytes <= balance.held_bytes || state_.driver.capabilities().overcommits ||
          needed_bytes - balance.held_bytes <= state_.backing->available_bytes());
}

void Heap::refuse(std::size_t bytes) {
  retry({.action = "allocate", .bytes = bytes}).refuse({bytes, budget_bytes(), bytes});
}

bool Heap::is_past_cap(const Request& request) const {
  // Only chunks have a cap, and their plans need no lock.
  const Backing& backing = *state_.backing;
  return backing.largest_growth_bytes() != largest_block_bytes && !backing.is_fixed() &&
         backing.plan_growth(request, nullptr).needed_bytes > backing.largest_growth_bytes();
}

void Heap::refuse_if_past_cap(const Request& request, std::string_view action) const {
  if (!is_past_cap(request)) return;
  throw past_cap(options_.name, action, request, budget_bytes(), state_.backing->largest_growth_bytes());
}

Outcome Heap::shrink_for(std::size_t more_bytes, std::size_t limit_bytes) {
  const SubheapSet::Lock subheaps{state_.subheaps};
  const auto over_bytes = [&] {
    return excess(state_.account.balance().held_bytes + more_bytes, limit_bytes);
  };
  if (over_bytes() == 0) return Outcome::granted();
  state_.poll_and_settle();
  const FitEstimate estimate{state_};
  const std::size_t needed_bytes = estimate.least_held_bytes() + more_bytes;
  if (needed_bytes > limit_bytes) return Outcome::refused(needed_bytes);
  state_.release_pages(over_bytes());
  return over_bytes() == 0 ? Outcome::granted() : Outcome::after(estimate.pending());
}

void Heap::set_budget(std::size_t bytes) {
  const RoomRequest room{
      .action = "lower the budget to", .bytes = bytes, .may_reclaim = false, .is_new_budget = true};
  retry(room).run([&](std::size_t /*ceiling_bytes*/) {
    Outcome outcome = shrink_for(0, bytes);
    return outcome.is_granted() && !state_.account.try_set_budget(bytes) ? Outcome::after() : outcome;
  });
  state_.account.waiters().wake();
}

std::unique_ptr<BudgetCharge> Heap::reserve(std::size_t bytes, const std::function<void()>& take) {
  refuse_if_past_cap({.live_bytes = bytes, .bytes = bytes}, "reserve");
  return set_aside({.action = "reserve", .bytes = bytes}, BudgetCharge::Purpose::reservation, take);
}

std::unique_ptr<BudgetCharge> Heap::charge(std::size_t bytes, LabelId label) {
  if (bytes > largest_block_bytes) refuse(bytes);
  return set_aside({.action = "charge", .bytes = bytes, .label = label}, BudgetCharge::Purpose::external,
                   [] {});
}

std::unique_ptr<BudgetCharge> Heap::set_aside(const RoomRequest& request, BudgetCharge::Purpose purpose,
                                              const std::function<void()>& take) {
  auto charge = std::make_unique<BudgetCharge>(state_.account, purpose, request.label);
  retry(request).run([&](std::size_t ceiling_bytes) {
    Outcome outcome = shrink_for(request.bytes, std::min(ceiling_bytes, budget_bytes()));
    if (!outcome.is_granted()) return outcome;
    if (!charge->try_add(request.bytes)) return Outcome::after();
    ScopeExit refund{[&] { charge->refund(request.bytes); }};
    take();
    refund.dismiss();
    state_.account.note_peak();
    return outcome;
  });
  return charge;
}

void Heap::take_up_front(std::size_t bytes) {
  if (bytes > largest_block_bytes) refuse(bytes);
  const RoomRequest room{
      .action = "take an initial", .bytes = bytes, .may_reclaim = false, .may_take_from_others = false};
  retry(room).run([&](std::size_t ceiling_bytes) {
    const auto balance = state_.account.balance();
    const std::size_t needed_bytes = round_up(bytes, state_.driver.info().page_bytes);
    if (needed_bytes > std::min(ceiling_bytes, balance.budget_bytes)) return Outcome::refused(needed_bytes);
    state_.has_initial_bytes = true;
    for (std::size_t rest = excess(needed_bytes, balance.held_bytes); rest != 0;)
      rest -= std::min(rest, add_pages(std::min(rest, state_.backing->largest_growth_bytes())).bytes);
    return Outcome::granted();
  });
}

Range Heap::add_pages(std::size_t bytes) {
  const SubheapSet::Lock subheaps{state_.subheaps};
  const Growth growth = state_.backing->plan_growth({.bytes = bytes}, nullptr);
  const Range range = state_.backing->grow(
      growth, {.most_bytes = growth.needed_bytes, .request_bytes = bytes, .scale_bytes = bytes});
  state_.add_free(state_.subheaps.common(), SizeClass::large, range, 0);
  state_.footprint.note_demand(bytes);
  state_.account.note_peak();
  return range;
}

Range Heap::become_arena() {
  const Range range = add_pages(budget_bytes());
  state_.backing->set_fixed(true);
  state_.least_class = SizeClass::large;
  return range;
}

void Heap::release_arena() {
  const std::lock_guard lock{group_.mutex()};
  const SubheapSet::Lock subheaps{state_.subheaps};
  state_.backing->set_fixed(false);
  state_.poll_and_settle();
  state_.release_pages(largest_block_bytes);
}

Heap::Usage Heap::usage() {
  const std::lock_guard lock{group_.mutex()};
  const SubheapSet::Lock subheaps{state_.subheaps};
  return {state_.backing->pages().bytes(), state_.subheaps.live_bytes()};
}

void Heap::validate() {
  const std::lock_guard lock{group_.mutex()};
  const SubheapSet::Lock subheaps{state_.subheaps};
  validate_state(state_);
}

}  // namespace plimsoll::detail
