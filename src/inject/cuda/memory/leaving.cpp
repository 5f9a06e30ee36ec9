#include "inject/cuda/memory/leaving.hpp"

#include <algorithm>
#include <plimsoll/size.hpp>

#include "base/scope_exit.hpp"

namespace plimsoll::inject::cuda {
namespace {

/// More than this, freed without a wait, makes the next free wait: the host can be a thousand commands ahead.
constexpr std::size_t most_leaving_bytes = 1_GiB;

}  // namespace

LeavingBlocks::OwnedEvent LeavingBlocks::make_event() {
  cu::Handle event = nullptr;
  real::event_create(&event, cu::event_disable_timing);
  return OwnedEvent{event};
}

bool LeavingBlocks::mark(Entry& entry, cu::Handle context, bool may_wait) {
  const InContext inside{context};
  OwnedEvent event = make_event();
  const auto status =
      tracker().unless_capturing(context, [&] { return real::context_record(context, event.get()); });
  if (!status) return false;
  if (*status == cu::success) {
    entry.marks.push_back(std::move(event));
    return true;
  }
  // Before CUDA 12.5, or after an error that has ended the context's work.
  if (may_wait) real::context_synchronize();
  return may_wait;
}

Status LeavingBlocks::free(const HeapBlock& block, cu::Handle context) {
  const Unnoticed quiet{tracker().vendor};
  const cu::Handle own = tracker().vendor.current_context();
  Entry entry{block};
  Status status = cu::success;
  std::vector<cu::Handle> contexts = tracker().contexts();
  if (std::ranges::find(contexts, context) == contexts.end()) contexts.push_back(context);
  for (cu::Handle each : contexts) {
    const bool must_wait = !run_settings().frees_at_once && (each == context || each == own);
    const Tracker::Point point = must_wait ? tracker().context_point(each) : Tracker::Point{};
    const std::uint64_t start_ns = now_ns();
    const std::size_t count = entry.marks.size();
    if (!mark(entry, each, must_wait)) {
      entry.unmarked.push_back(each);
    } else if (must_wait) {
      const Status waited = entry.marks.size() != count ? real::event_synchronize(entry.marks.back().get())
                                                        : real::context_synchronize();
      entry.marks.resize(count);
      if (waited == cu::success) Tracker::note_wait(point, start_ns);
      status = std::max(status, waited);
    }
  }
  add(std::move(entry));
  collect(Patience::some);
  return status;
}

void LeavingBlocks::free_in_order(const HeapBlock& block, cu::Handle stream) {
  const Unnoticed quiet{tracker().vendor};
  Entry entry{block};
  if (OwnedEvent event = make_event(); real::event_record(event.get(), stream) == cu::success) {
    entry.marks.push_back(std::move(event));
  } else {
    entry.unmarked = tracker().contexts();
  }
  add(std::move(entry));
}

void LeavingBlocks::add(Entry entry) {
  if (entry.marks.empty() && entry.unmarked.empty()) {
    entry.block.heap->deallocate(entry.block.address, entry.block.is_on_host);
    return;
  }
  const std::lock_guard lock{mutex_};
  bytes_ += entry.block.bytes;
  entries_.push_back(std::move(entry));
}

bool LeavingBlocks::collect(Patience patience) {
  if (bytes_ == 0) return false;
  std::unique_lock collecting{collecting_, std::try_to_lock};
  // The other thread is returning blocks, which is as good.
  bool has_collected = !collecting && patience == Patience::all;
  if (has_collected) collecting.lock();
  if (!collecting) return false;

  std::list<Entry> entries;
  const auto move_all = [&](std::list<Entry>& from, std::list<Entry>& to) {
    const std::lock_guard lock{mutex_};
    to.splice(to.begin(), from);
  };
  move_all(entries_, entries);
  const detail::ScopeExit put_back{[&] { move_all(entries, entries_); }};
  const Unnoticed quiet{tracker().vendor};
  for (auto entry = entries.begin(); entry != entries.end();) {
    const bool may_wait =
        patience == Patience::all || (patience == Patience::some && bytes_ > most_leaving_bytes);
    std::erase_if(entry->unmarked, [&](cu::Handle context) { return mark(*entry, context, may_wait); });
    if (!entry->unmarked.empty()) {
      ++entry;
      continue;
    }
    const auto is_pending = [&](const OwnedEvent& event) {
      return (may_wait ? real::event_synchronize : real::event_query)(event.get()) == cu::not_ready;
    };
    if (std::ranges::any_of(entry->marks, is_pending)) break;
    entry->block.heap->deallocate(entry->block.address, entry->block.is_on_host);
    bytes_ -= entry->block.bytes;
    entry = entries.erase(entry);
    has_collected = true;
  }
  return has_collected;
}

}  // namespace plimsoll::inject::cuda
