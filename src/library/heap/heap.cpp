// The calls that never have to insist: frees, look-ups and statistics. heap_requests.cpp has the others.

#include "library/heap/heap.hpp"

#include <algorithm>

#include "library/heap/survey.hpp"

namespace plimsoll::detail {
namespace {

constexpr std::chrono::microseconds statistics_patience{50};
constexpr std::chrono::microseconds trim_patience{1000};

void note_use(std::vector<Use>& uses, const std::shared_ptr<Timeline>& timeline, Epoch epoch) {
  // Streams that have come and gone must not pile up on a block that lives for long.
  std::erase_if(uses, [&](const Use& use) {
    if (use.timeline == timeline) return epoch == 0 || use.epoch != 0;
    if (use.epoch == 0 && use.timeline->is_anchored()) return false;
    const Epoch last = use.epoch != 0 ? use.epoch : use.timeline->latest_epoch();
    if (uses.size() > 8) use.timeline->refresh(last);
    return use.timeline->is_finished(last);
  });
  uses.push_back({timeline, epoch});
}

}  // namespace

Heap::Heap(std::string name, Driver& driver, BudgetAccount& account, std::unique_ptr<Backing> backing,
           Reclaimer* reclaimer, std::string_view advice)
    : store_{driver, account, std::move(backing)},
      mutex_{account.tenants().mutex},
      name_{std::move(name)},
      advice_{advice},
      reclaimer_{reclaimer} {
  const std::lock_guard lock{mutex_};
  account.tenants().heaps.push_back(this);
}

Heap::~Heap() {
  const std::lock_guard lock{mutex_};
  std::erase(store_.account.tenants().heaps, this);
  store_.backing = nullptr;
}

bool Heap::deallocate(Address address, const ActiveStream* stream) {
  {
    const std::lock_guard lock{mutex_};
    Lane* owner = store_.lanes.owner_of(address);
    if (owner == nullptr) return false;
    const std::lock_guard lane_lock{owner->lock};
    Node*& link = owner->blocks.find(address);
    if (link == nullptr) return false;

    Marks marks;
    static const Extras none;
    const Extras& extras = (link->flags & Lane::has_extras) != 0 ? owner->extras_of(link) : none;
    for (const auto& [timeline, epoch] : extras.uses)
      marks.add(timeline, epoch != 0 ? epoch : timeline->latest_epoch());

    // A block from this very capture is younger than all the real work of the stream.
    const bool is_captured = stream != nullptr && stream->is_in_capture(extras.capture_id);
    if (stream != nullptr && stream->graph_pool)
      marks.add(stream->graph_pool, stream->graph_pool->open_epoch());
    if (stream != nullptr && stream->timeline && !is_captured) marks.add(stream->timeline, stream->mark());
    if (stream != nullptr) marks.add(stream->other_work);
    const Marks of_users = marks;
    // The block's bytes were ready only in the order of the stream that allocated them.
    marks.add(owner->timeline, link->stamp);
    const bool stays = owner->serves_graph()
                           ? is_captured && owner->branch == stream->branch && extras.uses.empty()
                           : marks.empty() || marks.is_only(owner->timeline.get());
    // A fence that came later would also cover later work, and on the legacy stream none would come.
    const auto is_fenced_late = [](const Mark& mark) {
      return mark.timeline->fencing() != Timeline::Fencing::freely;
    };
    if (!stays && std::ranges::any_of(of_users, is_fenced_late)) of_users.refresh();
    store_.free_block(*owner, link, marks, stays);
  }
  wake_waiters();
  return true;
}

bool Heap::declare_use(Address address, const ActiveStream& stream) {
  const std::lock_guard lock{mutex_};
  Lane* owner = store_.lanes.owner_of(address);
  if (owner == nullptr) return false;
  const std::lock_guard lane_lock{owner->lock};
  Node* block = owner->blocks.find(address);
  if (block == nullptr) return false;

  Extras& extras = owner->extras_of(block);
  std::vector<Use>& uses = extras.uses;
  if (stream.graph_pool) note_use(uses, stream.graph_pool, stream.graph_pool->open_epoch());
  if (stream.is_anchored) {
    note_use(uses, stream.timeline, 0);
  } else if (!stream.is_in_capture(extras.capture_id)) {
    note_use(uses, stream.timeline, stream.mark());
  }
  return true;
}

std::optional<std::uint64_t> Heap::stream_of(Address address) {
  const std::lock_guard lock{mutex_};
  const Lane* owner = store_.lanes.owner_of(address);
  return owner != nullptr ? std::optional{owner->stream_id} : std::nullopt;
}

std::optional<Heap::LiveBlock> Heap::block_around(Address address) {
  const std::lock_guard lock{mutex_};
  if (!store_.backing->covers(address)) return std::nullopt;
  Lane* const owner = store_.lanes.owner_of(address);
  for (Lane* lane : owner != nullptr ? std::span{&owner, 1} : store_.lanes.all()) {
    const std::lock_guard lane_lock{lane->lock};
    if (const Node* block = lane->block_around(address)) {
      return LiveBlock{{block->range.address, Lane::live_bytes_of(*block)}, block->label};
    }
  }
  return std::nullopt;
}

bool Heap::covers(Address address) {
  const std::lock_guard lock{mutex_};
  return store_.backing->covers(address);
}

Range Heap::add_pages(std::size_t bytes) {
  const LaneSet::Lock lanes{store_.lanes};
  const Growth growth = store_.backing->plan_growth({.bytes = bytes}, nullptr);
  const Range range = store_.backing->grow(
      growth, {.most_bytes = growth.needed_bytes, .request_bytes = bytes, .scale_bytes = bytes});
  store_.add_free(store_.lanes.common(), SizeClass::large, range, 0);
  store_.footprint.note_demand(bytes);
  store_.account.note_peak();
  return range;
}

Range Heap::become_arena() {
  const Range range = add_pages(store_.account.balance().budget_bytes);
  store_.backing->set_frozen(true);
  largest_small_bytes_ = 0;
  return range;
}

void Heap::dissolve() {
  const std::lock_guard lock{mutex_};
  const LaneSet::Lock lanes{store_.lanes};
  store_.backing->set_frozen(false);
  release_pages(largest_block_bytes);
}

Marks Heap::pending_work(Scope scope) {
  const std::lock_guard lock{mutex_};
  Marks pending;
  for_each_heap(scope, [&](const Heap& heap) { pending.add(heap.store_.pending_work(false)); });
  return pending;
}

void Heap::drain(Scope scope) {
  const Marks pending = pending_work(scope);
  pending.refresh();
  Marks orphans;
  for (const auto& [timeline, epoch] : pending) {
    if (timeline->is_orphaned(epoch)) orphans.add(timeline, epoch);
    if (timeline->is_fenced(epoch)) timeline->wait(epoch);
  }
  {
    const std::lock_guard lock{mutex_};
    for_each_heap(scope, [&](const Heap& heap) {
      for (const Lane* lane : heap.store_.lanes.all()) {
        if (lane->serves_cache()) orphans.add(lane->timeline, lane->newest_stamp);
      }
    });
  }
  orphans.wait_for_device(store_.driver);
}

std::size_t Heap::release_pages(std::size_t bytes) {
  store_.catch_up(store_.lanes.common(), false);
  return release_finished_pages(bytes);
}

std::size_t Heap::release_finished_pages(std::size_t bytes) {
  const std::size_t released = store_.release_pages(SizeClass::large, bytes, false);
  return released + store_.release_pages(SizeClass::small, excess(bytes, released), false);
}

std::size_t Heap::trim(std::size_t keep_bytes, bool wait, Scope scope) {
  if (wait) {
    drain(scope);
  } else {
    pending_work(scope).let_land(trim_patience);
  }
  const std::lock_guard lock{mutex_};
  std::size_t released = 0;
  for_each_heap(scope, [&](Heap& heap) {
    heap.store_.footprint.restart(heap.store_.lanes.live_bytes());
    heap.store_.has_initial_bytes = heap.store_.has_initial_bytes && keep_bytes != 0;
    released += heap.release_pages(excess(store_.account.balance().held_bytes, keep_bytes));
  });
  return released;
}

void Heap::refund_reservation(std::size_t bytes) noexcept {
  {
    const std::lock_guard lock{mutex_};
    reserved_bytes_ -= bytes;
    store_.account.refund(bytes);
  }
  wake_waiters();
}

Heap::Usage Heap::own_usage() {
  const std::lock_guard lock{mutex_};
  const LaneSet::Lock lanes{store_.lanes};
  return {store_.backing->pages().bytes(), store_.lanes.live_bytes()};
}

Statistics Heap::statistics() {
  pending_work(Scope::account).let_land(statistics_patience);
  const std::lock_guard lock{mutex_};
  const auto balance = store_.account.balance();
  Statistics statistics{.budget_bytes = balance.budget_bytes,
                        .held_bytes = balance.held_bytes,
                        .peak_held_bytes = balance.peak_held_bytes};
  for_each_heap(Scope::account, [&](Heap& heap) {
    heap.store_.catch_up(heap.store_.lanes.common(), false);
    add_statistics(heap.store_, statistics);
    statistics.reserved_bytes += heap.reserved_bytes_;
  });
  if (const Spiller* spiller = store_.account.spiller()) spiller->add_statistics(statistics);
  statistics.peak_live_bytes = std::min(statistics.peak_live_bytes, balance.peak_held_bytes);
  return statistics;
}

std::size_t Heap::physical_bytes() {
  const std::lock_guard lock{mutex_};
  std::size_t bytes = store_.account.balance().held_bytes;
  for (const Heap* heap : store_.account.tenants().heaps) {
    for (const auto& [label, charged_bytes] : heap->charges_) bytes -= charged_bytes;
  }
  return bytes;
}

void Heap::refund_charge(std::size_t bytes, LabelId label) noexcept {
  {
    const std::lock_guard lock{mutex_};
    const auto found = charges_.find(label);
    if (found != charges_.end()) {
      found->second -= bytes;
      if (found->second == 0) charges_.erase(found);
    }
    reserved_bytes_ -= bytes;
    store_.account.refund(bytes);
  }
  wake_waiters();
}

std::vector<Holder> Heap::holders() {
  std::map<LabelId, Holder> by_label;
  {
    const std::lock_guard lock{mutex_};
    for_each_heap(Scope::account, [&](const Heap& heap) {
      add_by_label(heap.store_, by_label);
      for (const auto& [label, bytes] : heap.charges_) {
        if (label != 0) by_label[label].live_bytes += bytes;
      }
    });
  }
  std::vector<Holder> holders;
  for (auto& [label, holder] : by_label) {
    holder.label = label_text(label);  // Takes the process's mutex, which comes before the heap's.
    holders.push_back(std::move(holder));
  }
  std::ranges::stable_sort(holders, std::greater{}, &Holder::live_bytes);
  return holders;
}

void Heap::reset_peaks() {
  const std::lock_guard lock{mutex_};
  for_each_heap(Scope::account, [](Heap& heap) { heap.store_.lanes.reset_peak(); });
  store_.account.reset_peak();
}

void Heap::validate() {
  const std::lock_guard lock{mutex_};
  const LaneSet::Lock lanes{store_.lanes};
  validate_store(store_);
}

void Heap::notify_waiters() noexcept {
  const std::lock_guard lock{wake_mutex_};
  ++wake_count_;
  woken_.notify_all();
}

}  // namespace plimsoll::detail
