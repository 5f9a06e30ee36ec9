#pragma once

#include <plimsoll/export.h>

#include <string>

namespace plimsoll {

/// Writes a trace of all devices to `path`, as PLIMSOLL_TRACE does. Throws Error once a device has been
/// opened, as its blocks would be missing, and in a process that is recorded already.
PLIMSOLL_API void start_recording(const std::string& path);

/// Ends the trace, which otherwise ends with the process. It does nothing to that of `plimsoll run`.
PLIMSOLL_API void stop_recording() noexcept;

}  // namespace plimsoll
