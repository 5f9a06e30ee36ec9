#pragma once

#include <cerrno>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace plimsoll::detail {

[[noreturn]] void fail_to_write_trace(const std::string& path, int number = errno);

/// A stretch of a trace file in a shared mapping. The kernel owns those pages, so what is stored survives the
/// death of the process, and storing needs no system call.
class TraceWindow {
 public:
  TraceWindow() = default;
  /// Makes the file that long. A size limit or a full disk is an Error here, and not a signal later.
  TraceWindow(int file, const std::string& path, std::uint64_t offset, std::size_t bytes);

  [[nodiscard]] std::size_t size() const noexcept { return pages_.get_deleter().bytes; }
  /// A reader stops at a first byte of zero, so that byte is stored last.
  void store(std::size_t offset, std::string_view record) const noexcept;

 private:
  struct Unmap {
    std::size_t bytes;
    void operator()(char* pages) const noexcept;
  };
  std::unique_ptr<char, Unmap> pages_{nullptr, Unmap{0}};
};

}  // namespace plimsoll::detail
