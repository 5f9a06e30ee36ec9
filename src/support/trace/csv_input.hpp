#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "support/trace/input.hpp"

namespace plimsoll::detail {

/// Reads digits in groups of three, such as 37,632 or 1.048.576. Bytes have no fraction, so only the likes
/// of 1.000 could mean two things.
std::optional<std::uint64_t> to_grouped(std::string_view text);

/// The rows of a table as people and spreadsheets save it: with commas, semicolons, tabs or bars, with or
/// without quotes, with any line ending, and with titles, comments and empty rows in between.
class CsvInput {
 public:
  static constexpr std::size_t most_lines_before_header = 100;
  static constexpr std::size_t absent = ~std::size_t{0};

  /// Reads up to the first row that names all the `required` columns, in any order and letter case.
  CsvInput(Input& input, std::span<const std::string_view> required);

  /// Returns the place of a column, whose name is given in lower case, or `absent`.
  [[nodiscard]] std::size_t column(std::string_view name) const;
  /// The names are in lower case.
  [[nodiscard]] const std::vector<std::string>& header() const noexcept { return header_; }

  /// Moves to the next row that has content and does not repeat the header. Returns false at the end.
  bool next_row();
  /// Returns a cell without its quotes and outer blanks. It is empty if the row has no such cell.
  [[nodiscard]] std::string_view cell(std::size_t column) const noexcept {
    return column < cells_.size() ? std::string_view{cells_[column]} : std::string_view{};
  }
  /// It is negative if the row has fewer cells than the header, and positive if it has content past the last
  /// column.
  [[nodiscard]] int compare_width() const;
  /// The row is the last, and no line ending follows it.
  [[nodiscard]] bool is_unterminated() const noexcept { return lines_.is_unterminated(); }
  [[nodiscard]] std::uint64_t line_number() const noexcept { return lines_.number(); }
  [[nodiscard]] std::string place() const { return lines_.place(); }

 private:
  void split(char separator);

  LineInput lines_;
  char separator_ = ',';
  std::vector<std::string> header_;
  std::vector<std::string> cells_;
};

}  // namespace plimsoll::detail
