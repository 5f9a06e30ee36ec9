#include <plimsoll/recording.hpp>

#include "library/device/registry.hpp"
#include "support/base/error.hpp"

namespace plimsoll {

void start_recording(const std::string& path) {
  const std::lock_guard lock{detail::process_mutex()};
  if (!detail::open_devices().empty()) {
    detail::fail(ErrorCode::invalid_argument,
                 "a recording must start before the first device is opened: start it earlier, or set "
                 "PLIMSOLL_TRACE");
  }
  detail::Recorder::start_for_process(path);
}

void stop_recording() noexcept { detail::Recorder::close_for_process(); }

}  // namespace plimsoll
