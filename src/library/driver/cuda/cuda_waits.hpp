#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "library/driver/cuda/cuda_context.hpp"
#include "library/driver/driver.hpp"
#include "support/trace/tracer_link.hpp"

namespace plimsoll::detail {

/// Makes streams wait for other vendors' fences. A context's host functions share one thread, so one that
/// blocked would starve every other stream's tasks, which the fence may depend on. Instead the device watches
/// a counter in host memory, and a thread of ours raises it.
///
/// The device waits for "at least", and counters only rise. So one can be used again as soon as it has been
/// raised, whether or not the device has looked yet. Thread-safe, and never destroyed.
class CudaWaits {
 public:
  explicit CudaWaits(std::shared_ptr<const CudaContext> context) : context_{std::move(context)} {}

  /// False if the device cannot wait for memory. The stream must not be capturing.
  [[nodiscard]] bool hold_back(NativeStream stream, std::uint64_t stream_id,
                               const std::shared_ptr<const Fence>& fence);

 private:
  struct Counter {
    std::uint32_t* on_host = nullptr;
    cu::Pointer on_device = 0;
    /// What the present user waits for.
    std::uint32_t value = 0;
  };

  std::optional<Counter> take();
  void raise_and_return(const Counter& counter);
  bool add_counters();

  std::shared_ptr<const CudaContext> context_;
  std::mutex mutex_;
  std::vector<Counter> idle_;
};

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
