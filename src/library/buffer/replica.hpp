#pragma once

#include <memory>

#include "library/buffer/use_history.hpp"
#include "library/buffer/uses.hpp"
#include "library/device/device_core.hpp"

namespace plimsoll::detail {

class BufferEvictor;

/// A buffer's place on one device, or on the host.
struct Replica {
  /// Null on the host.
  std::shared_ptr<DeviceCore> device{};
  /// Zero while it has no memory.
  Address address = 0;
  /// The device whose block that is. Null if the memory is not the buffer's to free.
  std::shared_ptr<DeviceCore> allocator{};

  /// Where it has the newest data.
  Stretches valid{};
  Uses uses{};

  BufferEvictor* evictor = nullptr;
  UseHistory history{};

  /// Its data was last taken away by pressure, so bringing it back is not the program's habit.
  bool was_spilled = false;
};

}  // namespace plimsoll::detail
