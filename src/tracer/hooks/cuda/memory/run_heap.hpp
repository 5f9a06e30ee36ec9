#pragma once

#include "support/trace/linked_blocks.hpp"
#include "support/trace/run_heap.hpp"
#include "tracer/hooks/cuda/hooks.hpp"

/// How the tracer loads Plimsoll's heap, and calls it.
namespace plimsoll::tracer::cuda {

/// Loads the library if the run needs it. Call it with no lock held, when a context is made: the driver
/// needs the dynamic loader then too, whereas an allocation must not.
void load_run_heap() noexcept;
/// Whether heaps can be opened. Another thread may be loading the library, and waiting for a library's
/// constructor that has called this one. So the wait for it ends two seconds after it began.
bool can_open_run_heap();
/// Returns null after a warning. Call it only if can_open_run_heap is true.
detail::RunHeap* open_run_heap(cu::Device ordinal);
/// Returns null unless the run has a heap, and the library has been loaded for it.
detail::LinkedBlocks* linked_blocks_of_run() noexcept;

/// Every call of the heap that may take or return pages is made within one, so that the hooks count them.
class RunHeapCall {
 public:
  explicit RunHeapCall(detail::RunHeap& heap) noexcept : RunHeapCall{&heap} {}
  /// With null it is a call of a pager that the program links.
  explicit RunHeapCall(detail::RunHeap* heap) noexcept;
  RunHeapCall(const RunHeapCall&) = delete;
  RunHeapCall& operator=(const RunHeapCall&) = delete;
  ~RunHeapCall();

  /// The heap that this thread is in, or null.
  static detail::RunHeap* heap() noexcept;
  [[nodiscard]] static bool is_active() noexcept;

 private:
  OutsideCall seen_;
  OwnCommands own_;
  const RunHeapCall* outer_;
  detail::RunHeap* heap_;
};

}  // namespace plimsoll::tracer::cuda
