#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "support/trace/input.hpp"

namespace plimsoll::detail {

/// The lines of a text with any line ending, with or without a byte order mark.
class LineInput {
 public:
  static constexpr std::size_t longest_line_bytes = std::size_t{1} << 16U;

  explicit LineInput(Input& input);

  /// Returns false at the end.
  bool next();
  /// The line lacks its ending, and is valid until the next line is read.
  [[nodiscard]] std::string_view line() const noexcept { return line_; }
  /// Lines are counted from 1.
  [[nodiscard]] std::uint64_t number() const noexcept { return number_; }
  /// The line is the last, and no line ending follows it.
  [[nodiscard]] bool is_unterminated() const noexcept { return is_unterminated_; }
  /// Returns "path:number".
  [[nodiscard]] std::string place() const;

 private:
  Input& input_;
  std::string_view line_;
  std::uint64_t number_ = 0;
  bool is_unterminated_ = false;
};

}  // namespace plimsoll::detail
