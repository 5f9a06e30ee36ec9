#pragma once

#include <c10/cuda/CUDACachingAllocator.h>
#include <torch/headeronly/version.h>

#include <atomic>
#include <deque>
#include <mutex>

namespace plimsoll::pytorch {

namespace caching = c10::cuda::CUDACachingAllocator;

/// The part of PyTorch's interface that follows what the allocator does: the memory history, and the trackers
/// through which NCCL registers a pool's segments. Thread-safe.
class History : public caching::CUDAAllocator {
 public:
  using Action = caching::TraceEntry::Action;
  /// A call stack.
  using Context = std::shared_ptr<c10::GatheredContext>;
  struct Place {
    c10::DeviceIndex device = 0;
    const void* start = nullptr;
    std::size_t bytes = 0;
    cudaStream_t stream = nullptr;
    c10::MempoolId_t pool{};
  };

  bool isHistoryEnabled() final { return is_enabled_.load(std::memory_order_relaxed); }
  /// Null unless the program wants stacks at this level. It may take Python's lock, so hold no other.
  [[nodiscard]] Context context(caching::RecordContext level) const {
    return level_.load(std::memory_order_acquire) >= level ? gather_.load()() : nullptr;
  }
  /// Does nothing while the history is off.
  void record(std::initializer_list<Action> actions, const Place& place, const Context& context);
  /// Also tells the trackers. They hear only of pools' segments, as other memory may move between addresses.
  void record_segment(Action action, const Place& place, const Context& context);

#if TORCH_VERSION_MINOR >= 11
  void recordHistory(bool enabled, caching::CreateContextFn gather, std::size_t most_entries,
                     caching::RecordContext level, bool clear,
                     const std::vector<std::string>& skipped) final {
    std::vector<Action> actions;
    actions.reserve(skipped.size());
    for (const std::string& name : skipped)
      actions.push_back(c10::CachingDeviceAllocator::parseTraceEntryAction(name));
    configure(enabled, gather, most_entries, level, clear, std::move(actions));
  }
#else
  void recordHistory(bool enabled, caching::CreateContextFn gather, std::size_t most_entries,
                     caching::RecordContext level, bool clear) final {
    configure(enabled, gather, most_entries, level, clear, {});
  }
#endif
  void recordAnnotation(const std::vector<std::pair<std::string, std::string>>& fields) final;
  void pushCompileContext(std::string& name) final;
  void popCompileContext() final;
  void setUserMetadata(const std::string& text) final;
  std::string getUserMetadata() final;
  // Not every release declares it, so it cannot be marked as an override.
  // NOLINTNEXTLINE(modernize-use-override, clang-diagnostic-inconsistent-missing-override)
  bool supportsUserMetadata() { return true; }  // NOLINT(readability-identifier-naming)

  void attachAllocatorTraceTracker(caching::AllocatorTraceTracker tracker) final;

 protected:
  void add_traces(caching::SnapshotInfo& snapshot);

 private:
  using Annotation = decltype(caching::SnapshotInfo::external_annotations)::value_type;

  void configure(bool enabled, caching::CreateContextFn gather, std::size_t most_entries,
                 caching::RecordContext level, bool clear, std::vector<Action> skipped);

  std::atomic<bool> is_enabled_{false};
  std::atomic<caching::RecordContext> level_{caching::RecordContext::NEVER};
  std::atomic<caching::CreateContextFn> gather_{nullptr};

  std::mutex mutex_;
  std::size_t most_entries_ = 1;
  std::vector<Action> skipped_;
  std::array<std::deque<caching::TraceEntry>, C10_COMPILE_TIME_MAX_GPUS> entries_;
  std::deque<Annotation> annotations_;
  std::vector<caching::AllocatorTraceTracker> trackers_;
};

}  // namespace plimsoll::pytorch
