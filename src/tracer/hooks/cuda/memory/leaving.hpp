#pragma once

#include <functional>
#include <mutex>

#include "tracer/hooks/cuda/memory/run_heap.hpp"

/// Freed blocks on their way back to their heaps, which take only what no work can touch. Thread-safe.
namespace plimsoll::inject::cuda::leaving {

/// As cuMemFree. The caller waits for the work of `context` and of its own, unless the run forbids it. The
/// block stays the program's if this fails.
Status free(const HeapBlock& block, cu::Handle context);
/// As cuMemFreeAsync, on a stream of the current context that is not capturing.
void free_in_order(const HeapBlock& block, cu::Handle stream);

/// Returns the oldest blocks whose work has finished. It never waits.
void collect();
/// Calls `try_again` now and whenever blocks have returned, until it is true or `heap` can expect no more.
bool wait_until(const detail::RunHeap* heap, const std::function<bool()>& try_again);

/// Hold it across a call that may end a context, whose events must not be touched afterwards.
[[nodiscard]] std::unique_lock<std::recursive_mutex> pause();
void forget_context(cu::Handle ended);
/// For a block of a context that has ended.
void free_orphan(const HeapBlock& block, cu::Handle ended);
/// Its blocks never return.
void forget_heap(const detail::RunHeap* heap);

}  // namespace plimsoll::inject::cuda::leaving
