#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace plimsoll::detail::report {

/// Sets text in 100 columns, and escapes all of it for a terminal.
class TextLayout {
 public:
  using Row = std::vector<std::string>;

  void blank_line() { text_ += '\n'; }
  void line(std::size_t indent, std::string_view text);
  /// Starts an entry of a list. `lead`, such as its number, must be printable.
  void item(std::string_view lead, std::string_view text);
  /// Left out if the value is empty.
  void field(std::string_view name, std::string_view value, std::size_t indent = 0);
  void heading(std::string_view title);
  /// `alignments` has < or > for each column. The last column takes the rest of the line.
  void table(std::string_view alignments, std::vector<Row> rows);

  std::string take() noexcept { return std::move(text_); }

 private:
  std::string text_;
};

}  // namespace plimsoll::detail::report
