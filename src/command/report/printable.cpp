#include "command/report/printable.hpp"

#include <fmt/format.h>

namespace plimsoll::detail::report {

std::string printable(std::string_view text) {
  const std::string literal = fmt::format("{:?}", text);
  std::string result;
  // Outside a literal, quotes and backslashes need no escape.
  for (std::size_t index = 1; index + 1 < literal.size(); ++index) {
    if (literal[index] == '\\' && (literal[index + 1] == '"' || literal[index + 1] == '\\')) ++index;
    result += literal[index];
  }
  return result;
}

std::string counted(std::uint64_t count, std::string_view noun, std::string_view plural) {
  if (count == 1) return fmt::format("1 {}", noun);
  return fmt::format("{} {}", fmt::group_digits(count),
                     plural.empty() ? fmt::format("{}s", noun) : std::string{plural});
}

std::string format_duration(std::uint64_t time_ns) {
  if (time_ns < 1000) return time_ns == 0 ? "0 s" : fmt::format("{} ns", time_ns);
  const char* unit = "us";
  double value = static_cast<double>(time_ns) / 1000;
  for (const char* larger : {"ms", "s"}) {
    if (value < 1000) break;
    value /= 1000;
    unit = larger;
  }
  return fmt::format("{:.{}f} {}", value, value < 100 ? 2 : 0, unit);
}

}  // namespace plimsoll::detail::report
