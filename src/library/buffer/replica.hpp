#pragma once

#include <memory>

#include "library/buffer/use_history.hpp"
#include "library/buffer/uses.hpp"
#include "library/device/device_core.hpp"

namespace plimsoll::detail {

class BufferEvictor;

/// A replica is a buffer's copy on one device, or on the host.
struct Replica {
  /// It is null on the host.
  std::shared_ptr<DeviceCore> device{};
  /// It is zero while the replica has no memory.
  Address address = 0;
  /// This device allocated the memory. It is null if the memory is not the buffer's to free.
  std::shared_ptr<DeviceCore> allocator{};

  /// The replica has the newest data at these offsets.
  ByteIntervals valid{};
  Uses uses{};

  BufferEvictor* evictor = nullptr;
  UseHistory history{};

  /// It was spilled, so the move that brings it back is not the program's fault and leads to no advice.
  bool was_spilled = false;
};

}  // namespace plimsoll::detail
