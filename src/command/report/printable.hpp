#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace plimsoll::detail::report {

/// With escapes for invalid bytes and for all that a terminal would obey or hide.
std::string printable(std::string_view text);

/// Such as "1 block" and "12,000 blocks". `plural` is for one that takes more than an s.
std::string counted(std::uint64_t count, std::string_view noun, std::string_view plural = {});
std::string format_duration(std::uint64_t time_ns);

}  // namespace plimsoll::detail::report
