#pragma once

#include <memory>
#include <mutex>
#include <span>

#include "library/driver/cuda/cuda_context.hpp"
#include "library/driver/driver.hpp"

namespace plimsoll::detail {

/// Copies many pieces with a few kernel launches, where a copy call would cost microseconds for each. The
/// pieces travel as the kernel's parameter, so nothing has to outlive the call and a graph can capture it.
/// Thread-safe.
class CudaGather {
 public:
  explicit CudaGather(std::shared_ptr<const CudaContext> context) : context_{std::move(context)} {}

  /// False, with nothing queued, if the kernel cannot be loaded or copy calls would do better. The first call
  /// loads the kernel, which may wait for the device.
  [[nodiscard]] bool run(NativeStream stream, std::span<const Copy> copies);

 private:
  /// Null if it cannot be loaded.
  cu::Handle kernel();

  std::shared_ptr<const CudaContext> context_;
  std::mutex mutex_;
  bool has_tried_ = false;
  cu::Handle kernel_ = nullptr;
};

}  // namespace plimsoll::detail
