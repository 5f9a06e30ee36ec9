#include "trace/writer.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <tuple>

#include "base/error.hpp"

namespace plimsoll::detail {
namespace {

constexpr std::size_t window_bytes = std::size_t{1} << 20U;

}  // namespace

TraceWriter::TraceWriter(const std::string& path) : path_{path} {
  if (!try_to_open()) {
    path_ = fmt::format("{}.{}", path, getpid());
    if (!try_to_open()) fail_to_write_trace(path_);
  }
  if (ftruncate(file_.get(), 0) != 0) fail_to_write_trace(path_);
  append(std::string{trace_magic} + static_cast<char>(trace_version));
}

TraceWriter::~TraceWriter() {
  // If this fails, the file keeps a tail of zeros, which readers accept.
  std::ignore = ftruncate(file_.get(), static_cast<off_t>(written_bytes_));
}

bool TraceWriter::try_to_open() {
  file_ = FileDescriptor{open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)};
  if (!file_) fail_to_write_trace(path_);
  return flock(file_.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

void TraceWriter::write(const Event& event) {
  codec_.encode(event, record_);
  append(record_);
}

void TraceWriter::append(std::string_view bytes) {
  if (written_bytes_ + bytes.size() > window_offset_ + window_.size()) {
    const std::uint64_t offset =
        round_down(written_bytes_, static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE)));
    window_ = TraceWindow{file_.get(), path_, offset, window_bytes};
    window_offset_ = offset;
  }
  window_.store(written_bytes_ - window_offset_, bytes);
  written_bytes_ += bytes.size();
}

}  // namespace plimsoll::detail
