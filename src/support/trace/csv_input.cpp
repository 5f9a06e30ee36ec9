#include "support/trace/csv_input.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <regex>

#include "support/base/error.hpp"
#include "support/base/text.hpp"

namespace plimsoll::detail {

std::optional<std::uint64_t> to_grouped(std::string_view text) {
  static const std::regex grouped{R"([1-9]\d{0,2}(,|\.| |'|\xC2\xA0|\xE2\x80\xAF)\d{3}(\1\d{3}){0,5})"};
  static const std::regex ambiguous{R"(\d{1,3}[.,]000)"};
  constexpr std::size_t longest_bytes = 64;
  std::string digits{text.substr(0, longest_bytes)};
  if (!std::regex_match(digits, grouped) || std::regex_match(digits, ambiguous)) return std::nullopt;
  std::erase_if(digits, [](char c) { return c < '0' || c > '9'; });
  return to_unsigned(digits);
}

CsvInput::CsvInput(Input& input, std::span<const std::string_view> required) : lines_{input} {
  while (lines_.number() < most_lines_before_header && lines_.next()) {
    if (lines_.line().find('\0') != std::string_view::npos) {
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
  fail(ErrorCode::bad_file, "{}: no header with the columns {} in lines 1 to {}", input.path(),
       fmt::join(required, ", "), lines_.number());
}

std::size_t CsvInput::column(std::string_view name) const {
  if (std::ranges::count(header_, name) > 1) {
    fail(ErrorCode::bad_file, "{}: the header has two columns named {}", place(), name);
  }
  const auto found = std::ranges::find(header_, name);
  return found == header_.end() ? absent : static_cast<std::size_t>(found - header_.begin());
}

void CsvInput::split(char separator) {
  const std::string_view line = lines_.line();
  cells_.assign(1, {});
  bool is_quoted = false;
  for (std::size_t at = 0; at < line.size(); ++at) {
    const char next = line[at];
    if (is_quoted && line.substr(at, 2) == R"("")") {
      cells_.back() += line[++at];
    } else if (next == '"' && (is_quoted || trimmed(cells_.back()).empty())) {
      is_quoted = !is_quoted;
    } else if (next == separator && !is_quoted) {
      cells_.emplace_back();
    } else {
      cells_.back() += next;
    }
  }
  for (std::string& cell : cells_) cell = std::string{trimmed(cell)};
}

bool CsvInput::next_row() {
  while (lines_.next()) {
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

}  // namespace plimsoll::detail
