#pragma once

#include <memory>

#include "library/transfer/device_stream.hpp"

namespace plimsoll::detail {

/// Returns the end of the work that the stream has been given so far.
SyncPoint sync_point_of(const DeviceStream& stream);
/// Returns null for a stream that cannot be recognised again.
const Timeline* timeline_of(const DeviceStream& stream);

/// Adds the work that the stream has been given so far. If that fails, it waits for that work.
void add_point_or_wait(const DeviceStream& stream, SyncPoints& points) noexcept;
/// Holds the stream back until `points` have finished, and forgets those that have.
void order_after(const DeviceStream& stream, SyncPoints& points);
void wait_on_host(const SyncPoints& points);

/// Gives the streams for the moves of one call. A move gets a new stream that waits only for what it must. So
/// uploads, kernels and downloads overlap, and other streams that need the data do not wait for the caller's.
class MoveStreams {
 public:
  /// `caller` is null, or a stream that all later uses follow anyway. Small moves then run there.
  explicit MoveStreams(const DeviceStream* caller) noexcept : caller_{caller} {}

  DeviceStream on(DeviceCore& device, std::size_t bytes);

 private:
  const DeviceStream* caller_;
  std::vector<std::pair<DeviceCore*, std::shared_ptr<StreamOwner>>> streams_;
};

}  // namespace plimsoll::detail
