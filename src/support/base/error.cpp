#include "support/base/error.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <mutex>
#include <system_error>

#include "support/base/process.hpp"

namespace plimsoll {
namespace {

MisuseHandler& misuse_handler() {
  static auto* handler = new MisuseHandler;  // Outlives the destructors of users' globals.
  return *handler;
}

}  // namespace

MisuseHandler set_misuse_handler(MisuseHandler handler) {
  const std::lock_guard lock{detail::process_mutex()};
  return std::exchange(misuse_handler(), std::move(handler));
}

namespace detail {

void report_misuse(const Error& error) noexcept {
  MisuseHandler handler;
  attempt([&] {
    const std::lock_guard lock{process_mutex()};
    handler = misuse_handler();
  });
  if (handler) {
    handler(error);
  } else {
    warn(error.what());
  }
}

void warn(std::string_view message) noexcept {
  std::fprintf(stderr, "plimsoll: %.*s\n", static_cast<int>(message.size()), message.data());
}

std::string in_quotes(std::string_view text) {
  constexpr std::size_t longest = 80;
  return fmt::format("{:?}{}", text.substr(0, longest), text.size() > longest ? "..." : "");
}

std::string describe_errno(int number) { return std::generic_category().message(number); }

}  // namespace detail
}  // namespace plimsoll
