#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "inject/cuda/tracker.hpp"
#include "trace/tracer_link.hpp"

namespace plimsoll::inject::cuda {

using detail::Address;

/// A block of the heap that the program has in place of one from cuMemAlloc.
struct HeapBlock {
  detail::RunHeap* heap = nullptr;
  Address address = 0;
  std::size_t bytes = 0;
  bool is_on_host = false;
};

/// Freed blocks on their way back to the heap, which takes only what no work can touch. Thread-safe.
class LeavingBlocks {
 public:
  enum class Patience : std::uint8_t { none, some, all };

  /// As cuMemFree. The block returns after the work so far in all contexts, as peers may use it too. The
  /// caller waits for that of `context` and of its own, unless the run or a capture forbids it.
  Status free(const HeapBlock& block, cu::Handle context);
  /// As cuMemFreeAsync, on a stream of the current context that is not capturing.
  void free_in_order(const HeapBlock& block, cu::Handle stream);

  /// Returns blocks to the heap, the oldest first, and says whether there were any. With some patience it
  /// waits only if many bytes are leaving.
  bool collect(Patience patience);

 private:
  struct DestroyEvent {
    void operator()(cu::Handle event) const { real::event_destroy(event); }
  };
  using OwnedEvent = std::unique_ptr<void, DestroyEvent>;
  struct Entry {
    HeapBlock block;
    /// Contexts whose work could not be marked yet.
    std::vector<cu::Handle> unmarked{};
    std::vector<OwnedEvent> marks{};
  };

  static OwnedEvent make_event();
  /// False if the context is capturing, or if the driver is too old and the caller may not wait.
  static bool mark(Entry& entry, cu::Handle context, bool may_wait);
  void add(Entry entry);

  /// Held for all of a collection, so that a thread in need waits for the blocks that another is returning.
  std::mutex collecting_;
  std::mutex mutex_;
  std::list<Entry> entries_;
  std::atomic<std::size_t> bytes_{0};
};

/// Makes a context current for a scope.
class InContext {
 public:
  explicit InContext(cu::Handle context)
      : is_pushed_{context != tracker().vendor.current_context() &&
                   real::context_push(context) == cu::success} {}
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext() {
    cu::Handle popped = nullptr;
    if (is_pushed_) real::context_pop(&popped);
  }

 private:
  bool is_pushed_;
};

}  // namespace plimsoll::inject::cuda
