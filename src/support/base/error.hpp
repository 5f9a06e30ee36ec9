#pragma once

#include <fmt/core.h>

#include <plimsoll/error.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace plimsoll::detail {

template <class... Args>
[[noreturn, gnu::noinline, gnu::cold]] void fail(ErrorCode code, fmt::format_string<Args...> format,
                                                 Args&&... args) {
  throw Error{code, fmt::format(format, std::forward<Args>(args)...)};
}

/// The driver has no memory left. The heap looks for another way before its caller sees OutOfMemory.
class DriverOutOfMemory : public Error {
 public:
  explicit DriverOutOfMemory(const std::string& message) : Error{ErrorCode::driver_failure, message} {}
};

/// Runs a step whose failure leaves nothing better to do, and says whether it succeeded.
template <class Step>
bool attempt(Step&& step) noexcept {
  try {
    std::forward<Step>(step)();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

/// Prints one line on standard error.
void warn(std::string_view message) noexcept;

/// Puts a user's text in quotes, shortened, with control characters and invalid bytes escaped.
std::string in_quotes(std::string_view text);

std::string describe_errno(int number);

}  // namespace plimsoll::detail
