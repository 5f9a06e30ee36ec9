#include "analysis/report/amounts.hpp"

#include <fmt/core.h>

namespace plimsoll::detail::report {

std::string counted(std::uint64_t count, std::string_view noun) {
  std::string digits = std::to_string(count);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
  return fmt::format("{} {}{}", digits, noun, count == 1 ? "" : "s");
}

std::string in_seconds(std::uint64_t duration_ns) {
  const double seconds = ratio(duration_ns, 1'000'000'000);
  return seconds < 1 ? fmt::format("{:.1f} ms", seconds * 1000) : fmt::format("{:.1f} s", seconds);
}

}  // namespace plimsoll::detail::report
