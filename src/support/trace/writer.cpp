#include "support/trace/writer.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <tuple>

#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {
namespace {

constexpr std::size_t window_bytes = std::size_t{1} << 20U;

std::string header() { return std::string{trace_magic} + static_cast<char>(trace_version); }

}  // namespace

TraceWriter::TraceWriter(const std::string& path, const std::function<bool(const Event&)>& keep)
    : path_{path} {
  if (!try_to_open()) {
    path_ = fmt::format("{}.{}", path, getpid());
    if (!try_to_open()) fail_to_write_trace(path_);
  }
  if (keep) skip_kept(keep);
  if (ftruncate(file_.get(), static_cast<off_t>(written_bytes_)) != 0) fail_to_write_trace(path_);
  if (written_bytes_ == 0) append(header());
}

TraceWriter::~TraceWriter() {
  // If this fails, the file keeps a tail of zeros, which readers accept.
  std::ignore = ftruncate(descriptor(), static_cast<off_t>(written_bytes_));
}

bool TraceWriter::try_to_open() {
  const os::File file{open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)};
  if (!file) fail_to_write_trace(path_);
  std::error_code error;
  absolute_path_ = std::filesystem::absolute(path_, error);
  file_.reset(file);
  return flock(file_.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

void TraceWriter::skip_kept(const std::function<bool(const Event&)>& keep) {
  const auto bytes = static_cast<std::size_t>(std::max<off_t>(lseek(file_.get(), 0, SEEK_END), 0));
  void* pages = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, file_.get(), 0);
  if (pages == MAP_FAILED) return;
  const ScopeExit unmap{[&] { munmap(pages, bytes); }};
  const std::string_view old{static_cast<const char*>(pages), bytes};
  if (!old.starts_with(header())) return;
  TraceCodec codec;
  for (std::size_t offset = header().size(); offset < bytes && old[offset] != 0;) {
    Event event;
    const auto [status, record_bytes] = codec.decode(old.substr(offset, largest_record_bytes), event);
    if (status != TraceCodec::Status::event || !keep(event)) return;
    written_bytes_ = offset += record_bytes;
    codec_ = codec;
  }
}

int TraceWriter::descriptor() noexcept {
  if (const int number = file_.get(); number >= 0) return number;
  const os::File file{open(absolute_path_.c_str(), O_RDWR | O_CLOEXEC)};
  if (!file || file.identity() != file_.identity()) return -1;
  file_.reset(file);
  return file_.get();
}

void TraceWriter::write(const Event& event) {
  codec_.encode(event, record_);
  append(record_);
}

void TraceWriter::append(std::string_view bytes) {
  if (written_bytes_ + bytes.size() > window_offset_ + window_.size()) {
    const std::uint64_t offset =
        round_down(written_bytes_, static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE)));
    const int file = descriptor();
    window_ = TraceWindow{file, path_, offset, window_bytes};
    // If the program has closed the descriptor, only the last window has kept the lock.
    flock(file, LOCK_EX | LOCK_NB);
    window_offset_ = offset;
  }
  window_.store(written_bytes_ - window_offset_, bytes);
  written_bytes_ += bytes.size();
}

}  // namespace plimsoll::detail
