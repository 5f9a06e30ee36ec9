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

}  // namespace plimsoll::detail::report
