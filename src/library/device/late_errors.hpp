#pragma once

#include <atomic>

#include "library/driver/driver.hpp"

// Queued work can find an error after its call has returned. A later wait of the program's throws it.

namespace plimsoll::detail {

class DeviceCore;

/// Throws an error that finished work has left, if there is one. A null device or stream stands for all.
using LateErrorRaiser = void (*)(const DeviceCore* device, const NativeStream* stream);

/// It is null until a layer above has queued work that can leave an error.
inline std::atomic<LateErrorRaiser> late_error_raiser{nullptr};

inline void raise_late_error(const DeviceCore* device = nullptr, const NativeStream* stream = nullptr) {
  if (const LateErrorRaiser raiser = late_error_raiser.load(std::memory_order_acquire))
    raiser(device, stream);
}

}  // namespace plimsoll::detail
