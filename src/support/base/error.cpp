#include "support/base/error.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <system_error>

namespace plimsoll::detail {

void warn(std::string_view message) noexcept {
  std::fprintf(stderr, "plimsoll: %.*s\n", static_cast<int>(message.size()), message.data());
}

std::string in_quotes(std::string_view text) {
  constexpr std::size_t longest = 80;
  return fmt::format("{:?}{}", text.substr(0, longest), text.size() > longest ? "..." : "");
}

std::string describe_errno(int number) { return std::generic_category().message(number); }

}  // namespace plimsoll::detail
