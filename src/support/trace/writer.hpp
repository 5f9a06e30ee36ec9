#pragma once

#include <functional>
#include <string>

#include "support/os/file.hpp"
#include "support/trace/codec.hpp"
#include "support/trace/window.hpp"

namespace plimsoll::detail {

/// Appends events to a trace file through a shared mapping. The kernel owns those pages, so every whole
/// record survives the death of the process, and writing one needs no system call. Not thread-safe.
class TraceWriter {
 public:
  /// If another process is writing to `path`, this one's id is appended to the name. Throws Error.
  /// `keep` is shown the events of a trace that is already there, for as long as it returns true. New events
  /// follow those that it has accepted, and the rest is lost.
  explicit TraceWriter(const std::string& path, const std::function<bool(const Event&)>& keep = {});
  TraceWriter(const TraceWriter&) = delete;
  TraceWriter& operator=(const TraceWriter&) = delete;
  /// Cuts the file to its records.
  ~TraceWriter();

  /// Throws Error if the file cannot grow. The records so far stay whole.
  void write(const Event& event);

  [[nodiscard]] const std::string& path() const noexcept { return path_; }

 private:
  bool try_to_open();
  void skip_kept(const std::function<bool(const Event&)>& keep);
  /// Opens the file again if the program has closed the descriptor. Negative if that fails.
  int descriptor() noexcept;
  void append(std::string_view bytes);

  std::string path_;
  /// The program may change its working directory.
  std::string absolute_path_;
  os::KeptFile file_;
  TraceCodec codec_;
  std::string record_;
  std::uint64_t written_bytes_ = 0;
  std::uint64_t window_offset_ = 0;
  TraceWindow window_;
};

}  // namespace plimsoll::detail
