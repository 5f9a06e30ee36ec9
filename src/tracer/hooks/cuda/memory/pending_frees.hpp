#pragma once

#include <mutex>

#include "tracer/hooks/cuda/memory/run_heap.hpp"
#include "tracer/memory/traced_block.hpp"

/// Holds freed blocks until no queued work can touch them, and then returns them to their heaps. Thread-safe.
namespace plimsoll::tracer::cuda::pending_frees {

/// Frees as cuMemFree does. The caller waits for the work of the block's context and of its own, unless the
/// run forbids it. The block stays the program's if this fails.
Status free(const TracedBlock& block);
/// Frees as cuMemFreeAsync does, on a stream of the current context that is not capturing.
void free_in_order(const TracedBlock& block, cu::Handle stream);

/// Returns the oldest blocks whose work has finished. It never waits.
void collect();
bool are_none() noexcept;
/// Calls `try_again` now and whenever blocks have returned, until it is true or `heap` can expect no more.
bool wait_until(const detail::RunHeap* heap, const TryAgain& try_again);

/// Hold it across a call that may end a context, whose events must not be touched afterwards.
[[nodiscard]] std::unique_lock<std::recursive_mutex> pause();
void forget_context(cu::Handle ended);
/// Frees a block whose context has ended.
void free_after_context(const TracedBlock& block);
/// Drops the heap's pending frees, whose blocks never return to it.
void forget_heap(const detail::RunHeap* heap);

}  // namespace plimsoll::tracer::cuda::pending_frees
