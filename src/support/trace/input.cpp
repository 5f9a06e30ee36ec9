#include "support/trace/input.hpp"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "support/base/error.hpp"

namespace plimsoll::detail {

Input::Input(std::string path, const std::string& source)
    : path_{std::move(path)}, file_{gzopen(source.c_str(), "rbe"), gzclose} {
  if (!file_) fail(ErrorCode::bad_file, "cannot open {}: {}", path_, describe_errno(errno));
  std::error_code not_regular;
  const std::uint64_t bytes = std::filesystem::file_size(source, not_regular);
  file_bytes_ = not_regular ? 0 : bytes;
}

std::string_view Input::peek(std::size_t count) {
  constexpr unsigned read_bytes = 1U << 18U;
  while (buffer_.size() - start_ < count && !has_ended_) {
    buffer_.erase(0, std::exchange(start_, 0));
    const std::size_t kept = buffer_.size();
    buffer_.resize(kept + read_bytes);
    const int got = gzread(file_.get(), &buffer_[kept], read_bytes);
    int status = Z_OK;
    const char* message = gzerror(file_.get(), &status);
    if (got < 0)
      fail(ErrorCode::bad_file, "{} {}", status == Z_ERRNO ? "cannot read" : "damaged gzip in", message);
    buffer_.resize(kept + static_cast<std::size_t>(got));
    is_cut_off_ = status == Z_BUF_ERROR;
    has_ended_ = got == 0 || is_cut_off_;
  }
  return std::string_view{buffer_}.substr(start_);
}

double Input::fraction_read() const noexcept {
  return file_bytes_ == 0 ? 0 : static_cast<double>(gzoffset(file_.get())) / static_cast<double>(file_bytes_);
}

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
