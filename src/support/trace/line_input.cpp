#include "support/trace/line_input.hpp"

#include <algorithm>

#include "support/base/error.hpp"

namespace plimsoll::detail {

LineInput::LineInput(Input& input) : input_{input} {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (input_.peek(byte_order_mark.size()).starts_with(byte_order_mark)) input_.skip(byte_order_mark.size());
}

bool LineInput::next() {
  const std::string_view bytes = input_.peek(longest_line_bytes + 2);
  if (bytes.empty()) return false;
  ++number_;
  const auto* end = std::ranges::find_if(bytes, [](char c) { return c == '\n' || c == '\r'; });
  line_ = {bytes.begin(), end};
  if (line_.size() > longest_line_bytes) {
    fail(ErrorCode::bad_file, "{}: the line is longer than {} bytes", place(), longest_line_bytes);
  }
  is_unterminated_ = end == bytes.end();
  const std::string_view ending = bytes.substr(line_.size(), 2);
  input_.skip(line_.size() + (ending == "\r\n" ? 2 : std::min<std::size_t>(ending.size(), 1)));
  return true;
}

std::string LineInput::place() const { return fmt::format("{}:{}", input_.path(), number_); }

}  // namespace plimsoll::detail
