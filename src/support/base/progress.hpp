#pragma once

#include <functional>
#include <string_view>

namespace plimsoll::detail {

/// It is told now and then what is being done, and how far that is, from 0 to 1. It may be empty.
using Progress = std::function<void(std::string_view activity, double fraction)>;

}  // namespace plimsoll::detail
