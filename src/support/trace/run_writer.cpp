#include "support/trace/run_writer.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>

#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"
#include "support/os/file.hpp"

namespace plimsoll::detail {
namespace {

/// Parts double up to this, so a process wastes less than it writes and maps little.
constexpr std::size_t usual_part_bytes = std::size_t{1} << 20U;
/// Kept free at the end of each part, for the notice that the next could not be had.
constexpr std::size_t last_words_bytes = 128;

}  // namespace

RunWriter RunWriter::create(const std::string& path) {
  // A process of an earlier run may still have the old file mapped, and would die if it were cut.
  if (struct stat old{}; lstat(path.c_str(), &old) == 0 && S_ISREG(old.st_mode)) unlink(path.c_str());
  const os::File file{open(path.c_str(), O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)};
  if (!file) fail_to_write_trace(path);
  TraceWindow{file.get(), path, 0, trace_page_bytes}.store(
      0, std::string{trace_magic} + static_cast<char>(run_trace_version));
  return {path, 0};
}

RunWriter RunWriter::join(const std::string& path) { return {path, std::nullopt}; }

RunWriter::RunWriter(std::string path, std::optional<std::uint64_t> process)
    : path_{std::move(path)}, process_{process} {
  claim_part(0);
}

void RunWriter::write(const Event& event) {
  const TraceCodec before = codec_;
  codec_.encode(event, record_);
  if (used_bytes_ + record_.size() + last_words_bytes > part_.size()) [[unlikely]] {
    codec_ = before;
    try {
      claim_part(record_.size());
    } catch (const Error&) {
      append({.kind = Event::Kind::notice,
              .time_ns = event.time_ns,
              .memory = number_of(Event::Notice::recording_stopped),
              .text = "the trace could not grow, so its end is missing"});
      throw;
    }
    codec_.encode(event, record_);
  }
  part_.store(used_bytes_, record_);
  used_bytes_ += record_.size();
}

void RunWriter::append(const Event& event) {
  codec_.encode(event, record_);
  if (used_bytes_ + record_.size() > part_.size()) return;
  part_.store(used_bytes_, record_);
  used_bytes_ += record_.size();
}

void RunWriter::claim_part(std::size_t least_bytes) {
  const os::File file{open(path_.c_str(), O_RDWR | O_CLOEXEC)};
  if (!file) fail_to_write_trace(path_);
  while (flock(file.get(), LOCK_EX) != 0) {
    if (errno != EINTR) fail_to_write_trace(path_);
  }
  // The mapping keeps the open file alive, and would keep its lock.
  const ScopeExit unlock{[&] { flock(file.get(), LOCK_UN); }};
  struct stat status{};
  if (fstat(file.get(), &status) != 0) fail_to_write_trace(path_);
  const auto page_bytes = std::max(trace_page_bytes, static_cast<std::size_t>(sysconf(_SC_PAGESIZE)));
  const std::uint64_t offset = round_up(static_cast<std::uint64_t>(status.st_size), page_bytes);
  const std::size_t bytes =
      round_up(std::max(std::min(2 * part_.size(), usual_part_bytes), least_bytes + (4 * last_words_bytes)),
               page_bytes);
  // The program needs the disk more than its trace does.
  if (struct statvfs disk{}; fstatvfs(file.get(), &disk) == 0 && disk.f_blocks != 0 &&
                             offset + (2 * bytes) > disk.f_bavail * disk.f_frsize) {
    fail(ErrorCode::bad_file, "the trace {} has taken half of the disk's free space", path_);
  }
  part_ = TraceWindow{file.get(), path_, offset, bytes};
  used_bytes_ = 0;
  codec_ = {};
  if (!process_) process_ = offset / trace_page_bytes;
  append({.kind = Event::Kind::part, .bytes = bytes, .count = *process_});
}

}  // namespace plimsoll::detail
