#pragma once

#include <memory>
#include <optional>

#include "library/transfer/track.hpp"

// How views and moves wait for each other.

namespace plimsoll::detail {

/// Of the work that the stream has been given so far.
Mark mark_of(const Track& track);
/// Null for a stream that cannot be recognised again.
const Timeline* timeline_of(const Track& track);

/// Adds the work that the stream has been given so far. If that fails, it waits for that work.
void mark_or_wait(const Track& track, Marks& marks) noexcept;
/// Holds the stream back until `marks` have finished, and forgets those that have.
void order_after(const Track& track, Marks& marks);
void wait_on_host(const Marks& marks);

/// Gives the streams for the moves of one call. A move gets a new stream that waits only for what it must. So
/// uploads, kernels and downloads overlap, and other streams that need the data do not wait for the caller's.
class Carrier {
 public:
  /// `caller` is null, or a stream that all later uses follow anyway. Small moves then run there.
  explicit Carrier(const Track* caller) noexcept : caller_{caller} {}

  Track on(DeviceCore& device, std::size_t bytes);

 private:
  const Track* caller_;
  std::vector<std::pair<DeviceCore*, std::shared_ptr<StreamAnchor>>> streams_;
};

}  // namespace plimsoll::detail
