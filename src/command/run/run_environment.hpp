#pragma once

#include <string>
#include <vector>

#include "support/trace/run_settings.hpp"

namespace plimsoll::cli {

/// Finds the tracer, by a path that may stand in the loaders' lists. Throws Error.
std::string find_tracer();

/// Returns this process's variables as "NAME=value", with the tracer added to those of the dynamic loader,
/// OpenCL and SYCL.
std::vector<std::string> traced_environment(const std::string& tracer, const detail::RunSettings& settings,
                                            const std::optional<std::string>& system_budget);

}  // namespace plimsoll::cli
