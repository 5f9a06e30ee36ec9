#include "support/os/mapped_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

namespace plimsoll::detail::os {
namespace {

[[noreturn]] void throw_errno(int number = errno) {
  throw std::system_error{number, std::generic_category()};
}

bool set_byte_lock(const File& file, std::uint64_t offset, short type) noexcept {
  struct flock lock{};
  lock.l_type = type;
  lock.l_start = static_cast<off_t>(offset);
  lock.l_len = 1;
  return fcntl(file.get(), F_OFD_SETLK, &lock) == 0;
}

}  // namespace

File open_for_writing(const std::string& path, Opening opening) {
  const int flags =
      (opening == Opening::existing ? 0 : O_CREAT) | (opening == Opening::create_or_empty ? O_TRUNC : 0);
  File file{open(path.c_str(), O_RDWR | O_CLOEXEC | flags, 0666)};
  if (!file) throw_errno();
  return file;
}

std::uint64_t size_of(const File& file) {
  struct stat status{};
  if (fstat(file.get(), &status) != 0) throw_errno();
  return static_cast<std::uint64_t>(status.st_size);
}

void resize(const File& file, std::uint64_t bytes) {
  if (ftruncate(file.get(), static_cast<off_t>(bytes)) != 0) throw_errno();
}

std::optional<std::uint64_t> free_disk_bytes(const File& file) noexcept {
  struct statvfs disk{};
  if (fstatvfs(file.get(), &disk) != 0 || disk.f_blocks == 0) return std::nullopt;
  return disk.f_bavail * disk.f_frsize;
}

void lock(const File& file) {
  if (TEMP_FAILURE_RETRY(flock(file.get(), LOCK_EX)) != 0) throw_errno();
}

void unlock(const File& file) noexcept { flock(file.get(), LOCK_UN); }

bool try_lock(const File& file) noexcept {
  return flock(file.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

bool try_lock_byte(const File& file, std::uint64_t offset) {
  if (set_byte_lock(file, offset, F_WRLCK)) return true;
  if (errno != EAGAIN && errno != EACCES) throw_errno();
  return false;
}

void unlock_byte(const File& file, std::uint64_t offset) noexcept { set_byte_lock(file, offset, F_UNLCK); }

// A mapping keeps its file open.
void keep_locks_for_life(const File& file) {
  void* page = mmap(nullptr, 1, PROT_NONE, MAP_SHARED, file.get(), 0);
  if (page == MAP_FAILED || madvise(page, 1, MADV_DONTFORK) != 0) throw_errno();
}

std::string make_private_file() {
  std::string path = "/dev/shm/plimsoll-XXXXXX";
  if (const File file{mkostemp(path.data(), O_CLOEXEC)}; !file)
    throw std::system_error{errno, std::generic_category(), "cannot make a file in /dev/shm"};
  return path;
}

MappedFile MappedFile::for_writing(const File& file, std::uint64_t offset, std::size_t bytes) {
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + bytes > limit.rlim_cur)
    throw_errno(EFBIG);
  int error = EINTR;
  while (error == EINTR)
    error = posix_fallocate(file.get(), static_cast<off_t>(offset), static_cast<off_t>(bytes));
  if (error != 0) throw_errno(error);
  void* pages =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), static_cast<off_t>(offset));
  if (pages == MAP_FAILED) throw_errno();
  MappedFile mapped{pages, bytes};
#ifdef MADV_POPULATE_WRITE
  // One call is quicker than a fault for each page, and tells where a file system has not really reserved the
  // space.
  if (madvise(pages, bytes, MADV_POPULATE_WRITE) != 0 && errno == EFAULT) throw_errno(ENOSPC);
#endif
  return mapped;
}

MappedFile MappedFile::for_reading(const std::string& path) noexcept {
  // The path may come from a stranger's trace, and opening a device or a pipe has effects.
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  const File file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  if (!file || fstat(file.get(), &status) != 0) return {};
  const auto bytes = static_cast<std::size_t>(status.st_size);
  void* pages = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, file.get(), 0);
  return pages != MAP_FAILED ? MappedFile{pages, bytes} : MappedFile{};
}

void MappedFile::Unmap::operator()(char* pages) const noexcept { munmap(pages, bytes); }

}  // namespace plimsoll::detail::os
