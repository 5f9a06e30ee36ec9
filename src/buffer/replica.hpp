#pragma once

#include <boost/icl/interval_set.hpp>
#include <memory>

#include "buffer/use_history.hpp"
#include "device/device_core.hpp"

namespace plimsoll::detail {

class Residents;

/// Offsets in a buffer. Neighbours are joined.
using Stretch = boost::icl::right_open_interval<std::size_t>;
using Stretches = boost::icl::interval_set<std::size_t, std::less, Stretch>;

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
  /// Closed views and moves. A reader waits for the first, and a writer for both.
  Marks writes{};
  Marks reads{};

  Residents* residents = nullptr;
  UseHistory history{};

  /// Its data was last taken away by pressure, so bringing it back is not the program's habit.
  bool was_spilled = false;

  [[nodiscard]] Marks all_work() const {
    Marks work = writes;
    work.add(reads);
    return work;
  }
};

}  // namespace plimsoll::detail
