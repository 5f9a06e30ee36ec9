#include "library/heap/heap_group.hpp"

#include <algorithm>

#include "library/heap/inspection.hpp"

namespace plimsoll::detail {
namespace {

// A new fence on an idle stream needs a few microseconds to read as done. These bound the polls for it.
constexpr std::chrono::microseconds poll_before_statistics{50};
constexpr std::chrono::microseconds poll_before_trim{1000};

bool gives_back_quietly(const HeapState& heap) {
  return !heap.has_initial_bytes && !heap.backing->is_fixed() && !heap.backing->release_waits();
}

}  // namespace

Statistics HeapGroup::statistics() {
  account_.free_spare_blocks();
  pending_work().poll_briefly(poll_before_statistics);
  const std::lock_guard lock{mutex_};
  const auto balance = account_.balance();
  Statistics statistics{.budget_bytes = balance.budget_bytes,
                        .held_bytes = balance.held_bytes,
                        .peak_held_bytes = balance.peak_held_bytes};
  statistics.reserved_bytes = balance.reserved_bytes;
  for_each_heap([&](HeapState& heap) {
    heap.poll_and_settle();
    add_statistics(heap, statistics);
  });
  for (const Reclaimer* reclaimer : account_.reclaimers()) reclaimer->add_statistics(statistics);
  statistics.peak_live_bytes = std::min(statistics.peak_live_bytes, balance.peak_held_bytes);
  return statistics;
}

std::vector<Holder> HeapGroup::holders(std::size_t count) {
  account_.free_spare_blocks();
  std::vector<LabelCount> by_label;
  {
    const std::lock_guard lock{mutex_};
    for_each_heap([&](const HeapState& heap) { add_by_label(heap, by_label); });
  }
  for (const auto& [label, bytes] : account_.external_charges()) {
    by_label.resize(std::max<std::size_t>(by_label.size(), label + 1));
    if (label != 0) by_label[label].live_bytes += bytes;
  }
  std::vector<LabelId> labels;
  for (LabelId label = 0; label < by_label.size(); ++label) {
    if (by_label[label].live_bytes != 0) labels.push_back(label);
  }
  count = std::min(count, labels.size());
  std::ranges::partial_sort(labels, labels.begin() + static_cast<std::ptrdiff_t>(count), {},
                            [&](LabelId label) { return std::pair{~by_label[label].live_bytes, label}; });
  std::vector<Holder> holders(count);
  for (std::size_t index = 0; index < count; ++index) {
    // This takes the process's mutex, which comes before the group's.
    holders[index].label = label_text(labels[index]);
    holders[index].live_bytes = by_label[labels[index]].live_bytes;
    holders[index].live_blocks = by_label[labels[index]].blocks;
  }
  return holders;
}

void HeapGroup::reset_peaks() {
  const std::lock_guard lock{mutex_};
  for_each_heap([](HeapState& heap) { heap.subheaps.reset_peak(); });
  account_.reset_peak();
}

std::size_t HeapGroup::used_bytes() {
  std::size_t bytes = account_.balance().reserved_bytes;
  for_each_heap([&](const HeapState& heap) { bytes += heap.subheaps.live_bytes(); });
  return bytes;
}

SyncPoints HeapGroup::pending_work(const HeapState* only) {
  const std::lock_guard lock{mutex_};
  SyncPoints pending;
  for_each_heap([&](const HeapState& heap) { pending.add(heap.pending_work()); }, only);
  return pending;
}

void HeapGroup::drain(Driver& driver, const HeapState* only) {
  const SyncPoints pending = pending_work(only);
  pending.refresh();
  SyncPoints unfenced;
  for (const auto& [timeline, epoch] : pending) {
    if (timeline->needs_device_wait(epoch)) unfenced.add(timeline, epoch);
    if (timeline->is_fenced(epoch)) timeline->wait(epoch);
  }
  const auto add_block_caches = [&](const HeapState& heap) {
    for (const Subheap* subheap : heap.subheaps.all()) {
      if (subheap->serves_cache()) unfenced.add(subheap->timeline, subheap->newest_stamp);
    }
  };
  {
    const std::lock_guard lock{mutex_};
    for_each_heap(add_block_caches, only);
  }
  unfenced.wait_for_device(driver);
}

std::size_t HeapGroup::trim(Driver& driver, const TrimOptions& options, const HeapState* only) {
  account_.free_spare_blocks();
  if (options.wait) {
    drain(driver, only);
  } else {
    pending_work(only).poll_briefly(poll_before_trim);
  }
  std::size_t released = 0;
  const auto trim_heap = [&](HeapState& heap) {
    heap.footprint.restart(heap.subheaps.live_bytes());
    heap.has_initial_bytes = heap.has_initial_bytes && options.keep_bytes != 0;
    heap.poll_and_settle();
    released += heap.release_pages(excess(account_.balance().held_bytes, options.keep_bytes));
  };
  const std::lock_guard lock{mutex_};
  for_each_heap(trim_heap, only);
  return released;
}

HeapGroup::IdleSample HeapGroup::idle_sample() {
  const std::lock_guard lock{mutex_};
  IdleSample sample;
  for_each_heap([&](const HeapState& heap) {
    if (!gives_back_quietly(heap)) return;
    sample.held_bytes += heap.backing->pages().bytes();
    sample.live_bytes += heap.subheaps.live_bytes();
    for (const Subheap* subheap : heap.subheaps.all()) sample.allocations += subheap->operations;
  });
  return sample;
}

std::size_t HeapGroup::trim_quietly(std::size_t bytes) {
  // Any call on the legacy stream ruins a capture that another thread has just begun on a blocking stream.
  SyncPoints pending;
  for (const auto& [timeline, epoch] : pending_work()) {
    if (timeline->fencing() == Timeline::Fencing::freely || timeline->is_fenced(epoch))
      pending.add(timeline, epoch);
  }
  pending.poll_briefly(poll_before_trim);
  const std::lock_guard lock{mutex_};
  std::size_t released = 0;
  for_each_heap([&](HeapState& heap) {
    if (released >= bytes || !gives_back_quietly(heap) || heap.driver.is_gone()) return;
    heap.settle(heap.subheaps.common());
    released += heap.release_pages(bytes - released);
    heap.footprint.restart(heap.subheaps.live_bytes());
  });
  return released;
}

}  // namespace plimsoll::detail
