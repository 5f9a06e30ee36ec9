#include "support/trace/window.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>

#include "support/base/error.hpp"

namespace plimsoll::detail {

void fail_to_write_trace(const std::string& path, int number) {
  fail(ErrorCode::bad_file, "cannot write the trace {}: {}", path, describe_errno(number));
}

TraceWindow::TraceWindow(int file, const std::string& path, std::uint64_t offset, std::size_t bytes) {
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + bytes > limit.rlim_cur) {
    fail_to_write_trace(path, EFBIG);
  }
  int error = EINTR;
  while (error == EINTR) error = posix_fallocate(file, static_cast<off_t>(offset), static_cast<off_t>(bytes));
  if (error != 0) fail_to_write_trace(path, error);
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, static_cast<off_t>(offset));
  if (pages == MAP_FAILED) fail_to_write_trace(path);
  pages_ = {static_cast<char*>(pages), Unmap{bytes}};
#ifdef MADV_POPULATE_WRITE
  // One call is quicker than a fault for each page, and tells where a file system has not really reserved the
  // space.
  if (madvise(pages, bytes, MADV_POPULATE_WRITE) != 0 && errno == EFAULT) fail_to_write_trace(path, ENOSPC);
#endif
}

void TraceWindow::store(std::size_t offset, std::string_view record) const noexcept {
  char* const place = pages_.get() + offset;
  std::ranges::copy(record.substr(1), place + 1);
  std::atomic_ref{*place}.store(record.front(), std::memory_order_release);
}

void TraceWindow::Unmap::operator()(char* pages) const noexcept { munmap(pages, bytes); }

}  // namespace plimsoll::detail
