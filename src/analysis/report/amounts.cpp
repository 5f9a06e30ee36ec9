#include "analysis/report/amounts.hpp"

#include <fmt/format.h>

namespace plimsoll::detail::report {

std::string counted(std::uint64_t count, std::string_view noun, std::string_view plural) {
  if (count == 1) return fmt::format("1 {}", noun);
  return fmt::format("{} {}", fmt::group_digits(count),
                     plural.empty() ? fmt::format("{}s", noun) : std::string{plural});
}

std::string in_seconds(std::uint64_t duration_ns) {
  const double seconds = ratio(duration_ns, 1'000'000'000);
  return seconds < 1 ? fmt::format("{:.1f} ms", seconds * 1000) : fmt::format("{:.1f} s", seconds);
}

}  // namespace plimsoll::detail::report
