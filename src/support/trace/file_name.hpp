#pragma once

#include <string>
#include <string_view>

namespace plimsoll::detail {

/// Replaces %r, %p and %% in the pattern. One of several ranks gets its number into the name in any case.
std::string expand_trace_name(std::string_view pattern);

}  // namespace plimsoll::detail
