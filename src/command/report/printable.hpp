#pragma once

#include <string>
#include <string_view>

namespace plimsoll::detail::report {

/// With escapes for invalid bytes and for all that a terminal would obey or hide.
std::string printable(std::string_view text);

}  // namespace plimsoll::detail::report
