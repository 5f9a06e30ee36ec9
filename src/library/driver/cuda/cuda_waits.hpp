#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "library/driver/cuda/cuda_context.hpp"
#include "library/driver/driver.hpp"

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

}  // namespace plimsoll::detail
