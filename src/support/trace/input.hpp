#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct gzFile_s;  // NOLINT(readability-identifier-naming): zlib's name.

namespace plimsoll::detail {

/// The bytes of a plain or gzip file, read once from start to end. Failures throw Error.
class Input {
 public:
  explicit Input(const std::string& path) : Input{path, path} {}
  /// Reads the file `source`, and calls it `path`.
  Input(std::string path, const std::string& source);

  /// Returns at least `count` of the next bytes, unless the file ends first. They are valid until the next
  /// peek.
  std::string_view peek(std::size_t count);
  void skip(std::size_t count) noexcept {
    start_ += count;
    offset_ += count;
  }

  [[nodiscard]] const std::string& path() const noexcept { return path_; }
  /// Returns how many bytes were skipped.
  [[nodiscard]] std::uint64_t offset() const noexcept { return offset_; }
  /// Returns how far through the file the reading is, from 0 to 1. It is zero for a pipe.
  [[nodiscard]] double fraction_read() const noexcept;
  /// The gzip stream broke off.
  [[nodiscard]] bool is_cut_off() const noexcept { return is_cut_off_; }

 private:
  std::string path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  std::uint64_t file_bytes_ = 0;
  std::string buffer_;
  std::size_t start_ = 0;
  std::uint64_t offset_ = 0;
  bool has_ended_ = false;
  bool is_cut_off_ = false;
};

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
