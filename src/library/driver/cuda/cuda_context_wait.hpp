#pragma once

#include <memory>
#include <mutex>

#include "library/driver/cuda/cuda_context.hpp"
#include "support/trace/tracer_link.hpp"

namespace plimsoll::detail {

/// Waits for all work in a context, that of green contexts and destroyed streams included.
///
/// cuCtxSynchronize and cuCtxRecordEvent ruin any capture on any thread, and no call says whether there is
/// one. A free makes the same wait and, in relaxed mode, ruins none. It is the wait that the frameworks' own
/// allocators count on. Pinned memory serves, because it can be had when the card is full.
///
/// Thread-safe, and never destroyed.
class CudaContextWait {
 public:
  explicit CudaContextWait(std::shared_ptr<const CudaContext> context) : context_{std::move(context)} {}

  void run() {
    if (context_->is_gone()) return;
    const HeapCall own;
    // While one byte stays allocated, the driver keeps the page that it cuts the next from: 7 µs, not 1 ms.
    std::call_once(has_kept_byte_, [&] { allocate_byte(); });
    context_->checked(context_->api().host_free, allocate_byte());
  }

 private:
  void* allocate_byte() {
    void* pointer = nullptr;
    context_->checked(context_->api().host_allocate, &pointer, std::size_t{1}, cu::host_portable_and_mapped);
    return pointer;
  }

  std::shared_ptr<const CudaContext> context_;
  std::once_flag has_kept_byte_;
};

}  // namespace plimsoll::detail
