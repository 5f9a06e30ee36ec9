#include "history.hpp"

#include <c10/util/ApproximateClock.h>
#include <c10/util/env.h>

#include <algorithm>

namespace plimsoll::pytorch {
namespace {

thread_local std::vector<std::string> compile_contexts;
thread_local std::string user_metadata;

/// A snapshot gives times in microseconds since 1970.
template <class Entry>
Entry stamped(Entry entry) {
  entry.time_.t_ = c10::getTime() / 1000;
  return entry;
}

caching::TraceEntry entry_for(History::Action action, const History::Place& place, History::Context context) {
  return stamped<caching::TraceEntry>({action, place.device, reinterpret_cast<std::size_t>(place.start),
                                       place.bytes, place.stream, place.pool, 0, std::move(context),
                                       compile_contexts.empty() ? "N/A" : compile_contexts.back(),
                                       user_metadata});
}

template <class Entry>
void append_to_last(std::deque<Entry>& entries, Entry entry, std::size_t most_entries) {
  entries.push_back(std::move(entry));
  while (entries.size() > most_entries) entries.pop_front();
}

}  // namespace

void History::configure(bool enabled, caching::CreateContextFn gather, std::size_t most_entries,
                        caching::RecordContext level, bool clear, std::vector<Action> skipped) {
  TORCH_CHECK(level == caching::RecordContext::NEVER || gather != nullptr, "Nothing can gather the stacks");
  const std::lock_guard lock{mutex_};
  // Another thread may have just seen the old level, so the function is never taken away.
  if (gather != nullptr) gather_ = gather;
  level_ = enabled ? level : caching::RecordContext::NEVER;
  is_enabled_ = enabled;
  most_entries_ = std::max<std::size_t>(most_entries, 1);
  skipped_ = std::move(skipped);
  if (enabled && !clear) return;
  for (auto& entries : entries_) entries.clear();
  annotations_.clear();
}

void History::record(std::initializer_list<Action> actions, const Place& place, const Context& context) {
  if (!isHistoryEnabled()) return;
  const std::lock_guard lock{mutex_};
  for (const Action action : actions) {
    if (std::ranges::find(skipped_, action) != skipped_.end()) continue;
    append_to_last(entries_.at(static_cast<unsigned char>(place.device)),
                   entry_for(action, place, level_ >= caching::RecordContext::ALLOC ? context : nullptr),
                   most_entries_);
  }
}

void History::record_segment(Action action, const Place& place, const Context& context) {
  record({action}, place, context);
  std::unique_lock lock{mutex_};
  const auto trackers = trackers_;
  lock.unlock();
  for (const auto& tracker : trackers) tracker(entry_for(action, place, context));
}

void History::recordAnnotation(const std::vector<std::pair<std::string, std::string>>& fields) {
  if (!isHistoryEnabled()) return;
  auto annotation = stamped<Annotation>({c10::cuda::current_device(), 0});
  for (const auto& [name, value] : fields) annotation.recordUserMetadata(name, value);
  const std::lock_guard lock{mutex_};
  append_to_last(annotations_, std::move(annotation), most_entries_);
}

void History::pushCompileContext(std::string& name) {
  if (isHistoryEnabled()) compile_contexts.push_back(name);
}

void History::popCompileContext() {
  if (!compile_contexts.empty()) compile_contexts.pop_back();
}

void History::setUserMetadata(const std::string& text) { user_metadata = text; }

std::string History::getUserMetadata() { return user_metadata; }

void History::attachAllocatorTraceTracker(caching::AllocatorTraceTracker tracker) {
  // NCCL would register each tensor that a snapshot shows, and never hear that it has gone.
  for (const char* name :
       {"TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK", "NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK"}) {
    const std::string value = c10::utils::get_env(name).value_or("");
    TORCH_CHECK_NOT_IMPLEMENTED(
        value.find_first_of("1tTyY") != 0,
        "Plimsoll's allocator lets NCCL register a MemPool, but not all tensors. Unset ", name,
        ", or do not call plimsoll.torch.install() in this process");
  }
  const std::lock_guard lock{mutex_};
  trackers_.push_back(std::move(tracker));
}

void History::add_traces(caching::SnapshotInfo& snapshot) {
  const std::lock_guard lock{mutex_};
  for (std::size_t device = 0; device < snapshot.device_traces.size(); ++device)
    snapshot.device_traces[device].assign(entries_.at(device).begin(), entries_.at(device).end());
  snapshot.external_annotations.assign(annotations_.begin(), annotations_.end());
}

}  // namespace plimsoll::pytorch
