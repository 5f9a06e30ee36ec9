#include "tracer/hooks/cuda/memory/pending_frees.hpp"

#include <algorithm>
#include <chrono>
#include <list>
#include <thread>
#include <tuple>

#include "tracer/hooks/cuda/memory/context_tools.hpp"

namespace plimsoll::tracer::cuda::pending_frees {
namespace {

/// Beyond this a free waits even under --no-free-wait, as the host can be a thousand commands ahead. It is
/// the wait that the driver's own free makes.
constexpr std::size_t most_pending_bytes = std::size_t{1} << 30U;

/// The work of a context that may still touch a block.
struct Work {
  cu::Handle context = nullptr;
  /// It is null until the work could be marked.
  OwnedEvent event{};
};

struct Entry {
  explicit Entry(const TracedBlock& block)
      : heap{block.heap}, address{block.address}, bytes{block.bytes}, is_on_host{block.has_overflowed} {}

  detail::RunHeap* heap;
  Address address;
  std::size_t bytes;
  bool is_on_host;
  std::vector<Work> pending;
};

struct Queue {
  std::recursive_mutex mutex;
  /// The oldest first.
  std::list<Entry> entries;
  std::uint64_t returned_count = 0;
  std::atomic<std::size_t> bytes{0};
};
constexpr auto* queue = never_destroyed<Queue>;

// These need the queue's mutex.

/// Peers may use the block too, so every context counts unless its work is known to be over.
Entry after_all_contexts(const TracedBlock& block, cu::Handle context, std::span<const cu::Handle> finished) {
  std::vector<cu::Handle> contexts = tracker().contexts();
  if (std::ranges::find(contexts, context) == contexts.end()) contexts.push_back(context);
  Entry entry{block};
  for (cu::Handle each : contexts) {
    if (std::ranges::find(finished, each) == finished.end())
      entry.pending.push_back({each, mark_context(each)});
  }
  return entry;
}

bool try_to_return(Entry& entry) {
  std::erase_if(entry.pending, [](Work& work) {
    if (!work.event) work.event = mark_context(work.context);
    const HiddenCalls hidden{tracker().api};
    return work.event && real::event_query(work.event.get()) != cu::not_ready;
  });
  if (!entry.pending.empty()) return false;
  const RunHeapCall call{*entry.heap};
  entry.heap->deallocate(entry.address, entry.is_on_host);
  ++queue().returned_count;
  queue().bytes -= entry.bytes;
  return true;
}

void add(const TracedBlock& block, Entry entry) {
  queue().bytes += entry.bytes;
  if (!entry.pending.empty() || !try_to_return(entry)) queue().entries.push_back(std::move(entry));
  if (TotalBudget* total = block.device.budget->total()) total->note_unused_pages();
}

/// Returns all that can go, and says whether more will follow. Work in a capturing context may never end.
bool collect_for(const detail::RunHeap* heap) {
  bool expects_more = false;
  queue().entries.remove_if([&](Entry& entry) {
    if (entry.heap != heap) return false;
    if (try_to_return(entry)) return true;
    // An old driver cannot mark a context, only wait for it.
    std::erase_if(entry.pending,
                  [](const Work& work) { return !work.event && wait_for_context(work.context); });
    expects_more |=
        std::ranges::all_of(entry.pending, [](const Work& work) { return work.event != nullptr; });
    return false;
  });
  return expects_more;
}

/// During a capture only the driver knows whether a free is allowed, and only it can wait for the other
/// streams. So it is given a block of its own to free. Nothing if none could be had.
std::optional<Status> free_sample_in_driver(cu::Handle context) {
  const InContext inside{context};
  cu::Pointer sample = 0;
  if (const HiddenCalls hidden{tracker().api}; real::allocate(&sample, 1) != cu::success) return std::nullopt;
  const Status status = real::free(sample);
  if (status != cu::success) {
    const HiddenCalls hidden{tracker().api};
    real::free(sample);
  }
  return status;
}

}  // namespace

Status free(const TracedBlock& block) {
  cu::Handle context = block.context;
  collect();
  const bool waits = !run_settings().frees_at_once || queue().bytes > most_pending_bytes;
  std::vector<cu::Handle> finished;
  for (cu::Handle each : {context, owning_context()}) {
    if (!waits || each == nullptr || std::ranges::count(finished, each) != 0) continue;
    const Tracker::Point point = tracker().context_point(each);
    const std::uint64_t start_ns = now_ns();
    auto status = tracker().has_capture() ? std::nullopt : wait_for_context(each);
    if (!status) status = free_sample_in_driver(each);
    if (!status) continue;
    if (*status != cu::success) return *status;
    Tracker::note_wait(point, start_ns);
    finished.push_back(each);
  }
  const std::lock_guard lock{queue().mutex};
  add(block, after_all_contexts(block, context, finished));
  return cu::success;
}

void free_in_order(const TracedBlock& block, cu::Handle stream) {
  const HiddenCalls hidden{tracker().api};
  const std::lock_guard lock{queue().mutex};
  if (OwnedEvent event = make_event(); event && real::event_record(event.get(), stream) == cu::success) {
    Entry entry{block};
    entry.pending.push_back({owning_context(), std::move(event)});
    add(block, std::move(entry));
  } else {
    add(block, after_all_contexts(block, owning_context(), {}));
  }
}

void collect() {
  const std::unique_lock lock{queue().mutex, std::try_to_lock};
  auto& entries = queue().entries;
  while (lock && !entries.empty() && try_to_return(entries.front())) entries.pop_front();
}

bool are_none() noexcept { return queue().bytes == 0; }

bool wait_until(const detail::RunHeap* heap, const TryAgain& try_again) {
  // It polls, as some of the work may be waiting for this very thread while the rest frees enough.
  for (std::optional<std::uint64_t> tried_at;;) {
    std::unique_lock lock{queue().mutex};
    const bool expects_more = collect_for(heap);
    const bool has_returned_more = std::exchange(tried_at, queue().returned_count) != queue().returned_count;
    lock.unlock();
    if (has_returned_more && try_again()) return true;
    if (!expects_more) return false;
    std::this_thread::sleep_for(std::chrono::microseconds{50});
  }
}

std::unique_lock<std::recursive_mutex> pause() { return std::unique_lock{queue().mutex}; }

void forget_context(cu::Handle ended) {
  const std::lock_guard lock{queue().mutex};
  for (Entry& entry : queue().entries) {
    std::erase_if(entry.pending, [&](Work& work) {
      if (work.context == ended) std::ignore = work.event.release();
      return work.context == ended;
    });
  }
}

void free_after_context(const TracedBlock& block) {
  const std::lock_guard lock{queue().mutex};
  queue().bytes += block.bytes;
  queue().entries.push_back(after_all_contexts(block, block.context, std::span{&block.context, 1}));
}

void forget_heap(const detail::RunHeap* heap) {
  const std::lock_guard lock{queue().mutex};
  queue().entries.remove_if([&](const Entry& entry) {
    if (entry.heap == heap) queue().bytes -= entry.bytes;
    return entry.heap == heap;
  });
}

}  // namespace plimsoll::tracer::cuda::pending_frees
