#include "command/render/text_layout.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "command/render/wording.hpp"

namespace plimsoll::detail::report {

void TextLayout::line(std::size_t indent, std::string_view text) {
  text_ += wording::paragraph(std::string(indent, ' '), indent, text);
}

void TextLayout::item(std::string_view lead, std::string_view text) {
  if (!text_.ends_with("-\n")) blank_line();
  text_ += wording::paragraph(lead, 3, text);
}

void TextLayout::field(std::string_view name, std::string_view value, std::size_t indent) {
  const std::string lead = fmt::format("{:{}}{:<{}} ", "", indent, printable(name), 19 - indent);
  if (!value.empty()) text_ += wording::paragraph(lead, 20, value);
}

void TextLayout::heading(std::string_view title) {
  const std::string shown = printable(title);
  text_ += fmt::format("\n{}\n{:-<{}}\n", shown, "", std::min<std::size_t>(wording::width_of(shown), 100));
}

void TextLayout::table(std::string_view alignments, std::vector<Row> rows) {
  std::vector<std::size_t> widths(alignments.size());
  for (Row& row : rows) {
    for (std::size_t column = 0; column + 1 < row.size(); ++column) {
      row[column] = printable(wording::shortened(row[column], 32));
      widths[column] = std::max(widths[column], wording::width_of(row[column]));
    }
  }
  for (const Row& row : rows) {
    std::string lead = "  ";
    for (std::size_t column = 0; column + 1 < row.size(); ++column) {
      const std::string padding(widths[column] - wording::width_of(row[column]), ' ');
      lead += (alignments[column] == '<' ? row[column] + padding : padding + row[column]) + "  ";
    }
    const std::size_t room = 100 - std::min<std::size_t>(wording::width_of(lead), 70);
    text_ += lead + wording::shortened(printable(row.back()), room);
    text_.erase(text_.find_last_not_of(' ') + 1) += '\n';
  }
}

}  // namespace plimsoll::detail::report
