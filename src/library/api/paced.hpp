#pragma once

#include "library/device/access.hpp"
#include "library/transfer/device_stream.hpp"

namespace plimsoll::detail {

/// The stream, once its backlog has room for that many submissions.
inline DeviceStream paced(const Stream& stream, std::size_t submissions = 1) {
  DeviceCore& device = Access::core(stream);
  device.refuse_after_fork();
  if (Backlog* backlog = Access::backlog(stream)) backlog->pace(device, stream.native(), submissions);
  return {device, Access::ref(stream), Access::timeline_for_uses(stream)};
}

}  // namespace plimsoll::detail
