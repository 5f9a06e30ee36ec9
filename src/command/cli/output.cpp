#include "command/cli/output.hpp"

#include <fmt/core.h>

#include <cstdio>
#include <nlohmann/json.hpp>

#include "support/os/file.hpp"

namespace plimsoll::cli {

void print_json(const Json& object) {
  // Paths need not be UTF-8.
  fmt::print("{}\n", object.dump(2, ' ', false, Json::error_handler_t::replace));
}

void ProgressLine::update(std::string_view activity, double fraction) {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_) return;
  next_ = now + interval;
  if (!detail::os::is_standard_error_a_terminal()) return;
  fmt::print(stderr, "\r{} {:3.0f}%\x1b[K", activity, 100 * fraction);
  is_shown_ = true;
}

void ProgressLine::clear() noexcept {
  if (is_shown_) std::fputs("\r\x1b[K", stderr);
  is_shown_ = false;
}

}  // namespace plimsoll::cli
