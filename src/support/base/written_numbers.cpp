#include "support/base/written_numbers.hpp"

#include <charconv>
#include <cmath>
#include <string>

namespace plimsoll::detail {
namespace {

template <class Number>
std::errc parse_entirely(std::string_view text, Number& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return end == text.data() + text.size() ? error : std::errc::invalid_argument;
}

std::string with_c_exponent(std::string_view text) {
  std::string result{text};
  const std::size_t mark = result.find_first_of("eEdDqQ+-", 1);
  if (mark == std::string::npos) return result;
  if (result[mark] != '+' && result[mark] != '-') {
    result[mark] = 'e';
  } else if (result.size() - mark == 4 && result.find('.') < mark) {
    result.insert(mark, 1, 'e');
  }
  return result;
}

}  // namespace

std::optional<double> to_real(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double value = 0;
  if (parse_entirely(text, value) == std::errc{}) return value;

  const std::string respelt = with_c_exponent(text);
  const std::errc error = parse_entirely(respelt, value);
  if (error == std::errc{}) return value;
  if (error == std::errc::result_out_of_range && respelt.find("e-") != std::string::npos) return 0;
  return std::nullopt;
}

std::optional<std::int64_t> to_whole(std::string_view text) {
  if (std::int64_t value = 0; parse_entirely(text, value) == std::errc{}) return value;
  const std::optional<double> real = to_real(text);
  if (!real || std::trunc(*real) != *real || std::abs(*real) > 0x1p53) return std::nullopt;
  return static_cast<std::int64_t>(*real);
}

}  // namespace plimsoll::detail
