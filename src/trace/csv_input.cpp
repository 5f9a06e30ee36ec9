#include "trace/csv_input.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/tokenizer.hpp>

#include "base/error.hpp"
#include "base/text.hpp"

namespace plimsoll::detail {

CsvInput::CsvInput(Input& input, std::span<const std::string_view> required) : input_{input} {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (input_.peek(byte_order_mark.size()).starts_with(byte_order_mark)) input_.skip(byte_order_mark.size());

  while (line_number_ < most_lines_before_header && next_line()) {
    if (line_.find('\0') != std::string_view::npos) {
      fail(ErrorCode::bad_file, "{}: this is not UTF-8 text", place());
    }
    for (const char separator : {',', ';', '\t', '|'}) {
      split(separator);
      header_.resize(cells_.size());
      std::ranges::transform(cells_, header_.begin(), lowered);
      while (!header_.empty() && header_.back().empty()) header_.pop_back();
      separator_ = separator;
      if (std::ranges::none_of(required, [&](auto name) { return column(name) == absent; })) return;
    }
  }
  fail(ErrorCode::bad_file, "{}: no header with the columns {} in lines 1 to {}", input_.path(),
       fmt::join(required, ", "), line_number_);
}

std::size_t CsvInput::column(std::string_view name) const {
  if (std::ranges::count(header_, name) > 1) {
    fail(ErrorCode::bad_file, "{}: the header has two columns named {}", place(), name);
  }
  const auto found = std::ranges::find(header_, name);
  return found == header_.end() ? absent : static_cast<std::size_t>(found - header_.begin());
}

bool CsvInput::next_line() {
  const std::string_view bytes = input_.peek(longest_line_bytes + 2);
  if (bytes.empty()) return false;
  ++line_number_;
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

void CsvInput::split(char separator) {
  using Separator = boost::escaped_list_separator<char>;
  cells_.clear();
  for (const std::string& cell : boost::tokenizer<Separator, std::string_view::const_iterator>{
           line_, Separator{"", std::string(1, separator), "\""}}) {
    cells_.emplace_back(trimmed(cell));
  }
}

bool CsvInput::next_row() {
  while (next_line()) {
    split(separator_);
    // A full row is no comment, even if a spreadsheet has put #N/A in its first cell.
    if (cell(0).starts_with('#') && compare_width() < 0) continue;
    const auto is_name = [](const std::string& cell, const std::string& name) {
      return cell.size() == name.size() && lowered(cell) == name;
    };
    const bool is_header = std::ranges::mismatch(cells_, header_, is_name).in2 == header_.end();
    if (!is_header && !std::ranges::all_of(cells_, &std::string::empty)) return true;
  }
  return false;
}

int CsvInput::compare_width() const {
  if (cells_.size() < header_.size()) return -1;
  return std::ranges::all_of(std::span{cells_}.subspan(header_.size()), &std::string::empty) ? 0 : 1;
}

std::string CsvInput::place() const { return fmt::format("{}:{}", input_.path(), line_number_); }

}  // namespace plimsoll::detail
