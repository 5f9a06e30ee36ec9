#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <plimsoll/size.hpp>

#include "support/base/error.hpp"
#include "support/base/text.hpp"

namespace plimsoll {
namespace {

using detail::fail;
using detail::in_quotes;

constexpr std::string_view size_hint = "write it as 1048576, 512MiB, 8g or 1.5 GB";

std::optional<double> to_number(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, std::chars_format::fixed);
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  return value;
}

std::optional<std::uint64_t> unit_bytes(std::string_view unit) {
  if (unit.empty() || unit == "b" || unit == "byte" || unit == "bytes") return 1;
  const auto power = std::string_view{"kmgt"}.find(unit.front());
  const std::string_view rest = unit.substr(1);
  if (power == std::string_view::npos || !(rest.empty() || rest == "i" || rest == "ib" || rest == "b")) {
    return std::nullopt;
  }
  std::uint64_t bytes = 1;
  for (std::size_t step = 0; step <= power; ++step) bytes *= rest == "b" ? 1000 : 1024;
  return bytes;
}

}  // namespace

std::size_t parse_size(std::string_view text) {
  const std::string lower = detail::lowered(detail::trimmed(text));
  const std::string_view digits = std::string_view{lower}.substr(0, lower.find_first_not_of("0123456789."));
  const auto unit = unit_bytes(detail::trimmed(std::string_view{lower}.substr(digits.size())));
  const auto number = to_number(digits);
  if (!unit || !number) fail(ErrorCode::invalid_argument, "{} is not a size: {}", in_quotes(text), size_hint);

  const double bytes = *number * static_cast<double>(*unit);
  if (bytes >= 0x1p63) fail(ErrorCode::invalid_argument, "the size {} is too large", in_quotes(text));
  if (const auto whole = detail::to_unsigned(digits)) return *whole * *unit;
  if (*unit == 1) {
    fail(ErrorCode::invalid_argument, "{} has a fraction but no unit: {}", in_quotes(text), size_hint);
  }
  return static_cast<std::size_t>(std::llround(bytes));
}

std::string format_size(std::size_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; value >= 1024; ++unit) value /= 1024;
  return fmt::format("{:.{}f} {}", value, value == std::floor(value) ? 0 : 2, units.at(unit));
}

Budget Budget::percent(double percent) {
  if (std::isnan(percent) || percent <= 0 || percent > 100) {
    fail(ErrorCode::invalid_argument, "a budget in percent must be above 0 and at most 100, not {}", percent);
  }
  Budget budget{0};
  budget.percent_ = percent;
  return budget;
}

Budget Budget::free_now() noexcept {
  Budget budget{0};
  budget.free_now_ = true;
  return budget;
}

Budget Budget::parse(std::string_view text) {
  const std::string_view word = detail::trimmed(text);
  if (detail::lowered(word) == "free") return free_now();
  if (!word.ends_with('%')) return parse_size(text);
  const auto number = to_number(detail::trimmed(word.substr(0, word.size() - 1)));
  if (!number) fail(ErrorCode::invalid_argument, "{} is not a percentage such as 80%", in_quotes(text));
  return percent(*number);
}

std::size_t Budget::bytes(std::size_t total_bytes, std::size_t available_bytes) const noexcept {
  if (free_now_) return available_bytes;
  if (percent_ > 0) return static_cast<std::size_t>(static_cast<double>(total_bytes) * percent_ / 100);
  return bytes_;
}

}  // namespace plimsoll
