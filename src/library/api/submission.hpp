#pragma once

#include "library/device/access.hpp"
#include "library/transfer/device_stream.hpp"

namespace plimsoll::detail {

/// Waits until the stream's backlog has room for that many submissions, and returns the stream.
inline DeviceStream stream_for_submission(const Stream& stream, std::size_t submissions = 1) {
  DeviceCore& device = Access::core(stream);
  device.refuse_after_fork();
  if (Backlog* backlog = Access::backlog(stream)) backlog->pace(device, stream.native(), submissions);
  return {device, Access::ref(stream), Access::timeline_for_uses(stream)};
}

}  // namespace plimsoll::detail
