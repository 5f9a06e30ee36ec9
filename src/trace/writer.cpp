#include "trace/writer.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <tuple>

#include "base/error.hpp"

namespace plimsoll::detail {
namespace {

constexpr std::size_t window_bytes = std::size_t{1} << 20U;

[[noreturn]] void fail_to_write(const std::string& path, int number = errno) {
  fail(ErrorCode::bad_file, "cannot write the trace {}: {}", path, describe_errno(number));
}

}  // namespace

TraceWriter::TraceWriter(const std::string& path) : path_{path} {
  if (!try_to_open()) {
    path_ = fmt::format("{}.{}", path, getpid());
    if (!try_to_open()) fail_to_write(path_);
  }
  if (ftruncate(file_.get(), 0) != 0) fail_to_write(path_);
  append(std::string{trace_magic} + static_cast<char>(trace_version));
}

TraceWriter::~TraceWriter() {
  if (!window_.empty()) munmap(window_.data(), window_.size());
  // If this fails, the file keeps a tail of zeros, which readers accept.
  std::ignore = ftruncate(file_.get(), static_cast<off_t>(written_bytes_));
}

bool TraceWriter::try_to_open() {
  file_ = FileDescriptor{open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)};
  if (!file_) fail_to_write(path_);
  return flock(file_.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

void TraceWriter::write(const Event& event) {
  codec_.encode(event, record_);
  append(record_);
}

void TraceWriter::append(std::string_view bytes) {
  if (written_bytes_ + bytes.size() > window_offset_ + window_.size()) move_window();
  const std::span<char> place = window_.subspan(written_bytes_ - window_offset_);
  // A reader stops at a first byte of zero, so that byte commits the record.
  std::ranges::copy(bytes.substr(1), place.begin() + 1);
  std::atomic_ref{place.front()}.store(bytes.front(), std::memory_order_release);
  written_bytes_ += bytes.size();
}

void TraceWriter::move_window() {
  const std::uint64_t offset = round_down(written_bytes_, static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE)));
  // A file size limit or a full disk must be an error here, and not a signal later.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + window_bytes > limit.rlim_cur) {
    fail_to_write(path_, EFBIG);
  }
  if (const int error = posix_fallocate(file_.get(), static_cast<off_t>(offset), window_bytes); error != 0) {
    fail_to_write(path_, error);
  }
  void* pointer = mmap(nullptr, window_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(),
                       static_cast<off_t>(offset));
  if (pointer == MAP_FAILED) fail_to_write(path_);
  if (!window_.empty()) munmap(window_.data(), window_.size());
  window_ = {static_cast<char*>(pointer), window_bytes};
  window_offset_ = offset;
}

}  // namespace plimsoll::detail
