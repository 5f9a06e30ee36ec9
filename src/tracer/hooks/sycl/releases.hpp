#pragma once

#include <optional>
#include <string>

#include "tracer/hooks/sycl/ur_abi.hpp"

/// What differs between the releases of oneAPI.
namespace plimsoll::tracer::ur {

constexpr const char* ur_library = "libur_loader.so.0";

/// Whether no other tool subscribes to XPTI.
bool is_only_subscriber() noexcept;

/// Returns what to give a caller that looks up xptiTraceEnabled, or null if it should get the real function.
void* replace_trace_switch(const void* caller) noexcept;

/// Finds the functions of the Unified Runtime that has that version. Returns why it cannot, or nothing.
std::optional<std::string> find_functions(unsigned major, unsigned minor, Functions& found);

}  // namespace plimsoll::tracer::ur
