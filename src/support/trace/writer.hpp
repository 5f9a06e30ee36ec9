#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "support/os/mapped_file.hpp"
#include "support/trace/codec.hpp"

namespace plimsoll::detail {

/// Replaces %r, %p and %% in the pattern. One of several ranks gets its number into the name in any case.
std::string expand_trace_name(std::string_view pattern);

[[noreturn]] void fail_to_write_trace(const std::string& path, std::error_code reason);

/// Appends one process's events to a trace, through a mapped window of the file. So every whole record
/// survives the death of the process. Failures throw Error. Not thread-safe.
class TraceWriter {
 public:
  /// Writes a trace of this process alone (version 1). If another process is writing to `path`, this one's id
  /// is appended to the name. `keep` is shown the events of a trace that is already there, for as long as it
  /// returns true. New events follow those that it has accepted, and the rest is lost.
  explicit TraceWriter(const std::string& path, const std::function<bool(const Event&)>& keep = {});

  /// These two write the trace of a run (version 2), of which each process claims parts. They keep no file
  /// open. The first makes `path` an empty trace, and writes as process zero. The second adds a new process.
  static TraceWriter create_run(const std::string& path);
  static TraceWriter join_run(const std::string& path) { return {path, std::nullopt}; }

  TraceWriter(TraceWriter&&) noexcept = default;
  ~TraceWriter();

  /// Times must not fall. If the file cannot grow, this ends the process's records with a notice and throws.
  void write(const Event& event);

  [[nodiscard]] const std::string& path() const noexcept { return path_; }

 private:
  struct OwnFile {
    /// The program may change its working directory.
    std::string absolute_path;
    os::KeptFile kept;

    /// Opens the file again if the program has closed it.
    const os::File& get();
  };

  TraceWriter(std::string path, std::optional<std::uint64_t> process);
  bool try_to_own();
  void skip_kept(const std::function<bool(const Event&)>& keep);
  void move_window();
  void claim_part(std::size_t least_bytes);
  void append_if_room(const Event& event);
  void store(std::string_view record) noexcept;

  std::string path_;
  /// It is null in a run.
  std::unique_ptr<OwnFile> own_;
  /// It is the number of this process in a run.
  std::optional<std::uint64_t> process_;
  TraceCodec codec_;
  std::string record_;
  os::MappedFile window_;
  std::uint64_t window_offset_ = 0;
  std::size_t used_bytes_ = 0;
};

}  // namespace plimsoll::detail
