#pragma once

#include "command/report/report.hpp"

namespace plimsoll::detail::report {

/// Such as "cuda:0, NVIDIA H100, 80 GiB".
std::string describe_device(const Device& device);

/// The devices, versions and settings of all processes, each once, with those of one name together.
std::vector<Fact> environment_of(const Report& report);

}  // namespace plimsoll::detail::report
