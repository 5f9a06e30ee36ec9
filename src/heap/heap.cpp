// The calls that never have to insist: frees, look-ups and statistics. heap_requests.cpp has the others.

#include "heap/heap.hpp"

#include <algorithm>

#include "heap/survey.hpp"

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
           Reclaimer* reclaimer)
    : store_{driver, account, std::move(backing)}, name_{std::move(name)}, reclaimer_{reclaimer} {}

bool Heap::deallocate(Address address, const ActiveStream* stream) {
  {
    const std::lock_guard lock{mutex_};
    Lane* owner = store_.lanes.owner_of(address);
    if (owner == nullptr) return false;
    const std::lock_guard lane_lock{owner->lock};
    Node*& link = owner->blocks.find(address);
    if (link == nullptr) return false;

    // The block's bytes were ready only in the order of the stream that allocated them.
    Marks marks;
    marks.add(owner->timeline, link->stamp);
    const Extras& extras = owner->extras_of(link);
    for (const auto& [timeline, epoch] : extras.uses)
      marks.add(timeline, epoch != 0 ? epoch : timeline->latest_epoch());

    // A block from this very capture is younger than all the real work of the stream.
    const bool is_captured = stream != nullptr && stream->is_in_capture(extras.capture_id);
    if (stream != nullptr && stream->graph_pool)
      marks.add(stream->graph_pool, stream->graph_pool->open_epoch());
    if (stream != nullptr && !is_captured) marks.add(stream->timeline, stream->mark());
    const bool stays = owner->serves_graph()
                           ? is_captured && owner->branch == stream->branch && extras.uses.empty()
                           : marks.empty() || marks.is_only(owner->timeline.get());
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

std::optional<Range> Heap::block_around(Address address) {
  const std::lock_guard lock{mutex_};
  const LaneSet::Lock lanes{store_.lanes};
  for (const Lane* lane : store_.lanes.all()) {
    for (const Node* block : lane->blocks.all()) {
      if (block->range.contains(address)) return Range{block->range.address, Lane::live_bytes_of(*block)};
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

Marks Heap::pending_work() {
  const std::lock_guard lock{mutex_};
  const LaneSet::Lock lanes{store_.lanes};
  return store_.pending_work(false);
}

void Heap::drain() {
  const Marks pending = pending_work();
  pending.refresh();
  for (const auto& [timeline, epoch] : pending) {
    if (timeline->is_fenced(epoch) || timeline->is_orphaned(epoch)) timeline->wait(epoch);
  }
}

std::size_t Heap::release_pages(std::size_t bytes) {
  store_.catch_up(store_.lanes.common(), false);
  const std::size_t released = store_.release_pages(SizeClass::large, bytes, false);
  return released + store_.release_pages(SizeClass::small, excess(bytes, released), false);
}

std::size_t Heap::trim(std::size_t keep_bytes, bool wait) {
  if (wait) {
    drain();
  } else {
    pending_work().let_land(trim_patience);
  }
  const std::lock_guard lock{mutex_};
  const LaneSet::Lock lanes{store_.lanes};
  store_.footprint.restart(store_.lanes.live_bytes());
  return release_pages(excess(store_.account.balance().held_bytes, keep_bytes));
}

void Heap::refund_reservation(std::size_t bytes) noexcept {
  {
    const std::lock_guard lock{mutex_};
    reserved_bytes_ -= bytes;
    store_.account.refund(bytes);
  }
  wake_waiters();
}

Statistics Heap::statistics() {
  pending_work().let_land(statistics_patience);
  const std::lock_guard lock{mutex_};
  const LaneSet::Lock lanes{store_.lanes};
  store_.catch_up(store_.lanes.common(), false);
  Statistics statistics = take_statistics(store_);
  statistics.reserved_bytes = reserved_bytes_;
  return statistics;
}

std::vector<Holder> Heap::holders() {
  std::map<LabelId, Holder> by_label;
  {
    const std::lock_guard lock{mutex_};
    const LaneSet::Lock lanes{store_.lanes};
    by_label = sum_by_label(store_);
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
  const LaneSet::Lock lanes{store_.lanes};
  store_.lanes.reset_peak();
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
