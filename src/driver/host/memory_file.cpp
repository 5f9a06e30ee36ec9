#include "driver/host/memory_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "base/error.hpp"
#include "base/scope_exit.hpp"

namespace plimsoll::detail {
namespace {

/// The inode tells the file from a later one with the same descriptor.
struct FileName {
  std::uint64_t process = 0;
  std::uint64_t descriptor = 0;
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
};

}  // namespace

void fail_call(const char* call, int number) {
  const std::string message = fmt::format("{} failed: {}", call, describe_errno(number));
  if (number == ENOMEM || number == ENOSPC) throw DriverOutOfMemory{message};
  throw Error{ErrorCode::driver_failure, message};
}

MemoryFile::MemoryFile(std::size_t bytes) : descriptor_{memfd_create("plimsoll", MFD_CLOEXEC)} {
  if (descriptor_ < 0) fail_call("memfd_create");
  ScopeExit undo{[&] { close(descriptor_); }};
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) fail_call("fstat");
  device_ = status.st_dev;
  inode_ = status.st_ino;
  resize(bytes);
  undo.dismiss();
}

MemoryFile::MemoryFile(const IpcHandle& name, std::size_t bytes) : bytes_{bytes} {
  FileName theirs;
  std::memcpy(static_cast<void*>(&theirs), name.data(), sizeof(theirs));
  device_ = theirs.device;
  inode_ = theirs.inode;
  const std::string path = fmt::format("/proc/{}/fd/{}", theirs.process, theirs.descriptor);
  struct stat status{};
  if (stat(path.c_str(), &status) == 0 && status.st_dev == device_ && status.st_ino == inode_ &&
      S_ISREG(status.st_mode) && static_cast<std::size_t>(status.st_size) == bytes) {
    descriptor_ = open(path.c_str(), O_RDWR | O_CLOEXEC);
    if (is_open()) return;
    if (descriptor_ >= 0) close(descriptor_);
  }
  fail(ErrorCode::invalid_argument, "the exported block is gone, or process {} is another user's",
       theirs.process);
}

MemoryFile::~MemoryFile() {
  if (is_open()) close(descriptor_);
}

IpcHandle MemoryFile::name() const {
  const FileName name{static_cast<std::uint64_t>(getpid()), static_cast<std::uint64_t>(descriptor()), device_,
                      inode_};
  IpcHandle handle{};
  std::memcpy(handle.data(), &name, sizeof(name));
  return handle;
}

bool MemoryFile::is_open() const noexcept {
  struct stat status{};
  return fstat(descriptor_, &status) == 0 && status.st_dev == device_ && status.st_ino == inode_;
}

int MemoryFile::descriptor() const {
  if (!is_open()) {
    fail(ErrorCode::driver_failure, "the program has closed descriptor {}, which held memory of Plimsoll's",
         descriptor_);
  }
  return descriptor_;
}

void MemoryFile::resize(std::size_t bytes) {
  rlimit limit{};
  // Past this limit ftruncate would kill the process with SIGXFSZ.
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) {
    fail(ErrorCode::driver_failure, "the host device's pages exceed the file size limit (ulimit -f)");
  }
  if (ftruncate(descriptor(), static_cast<off_t>(bytes)) != 0) fail_call("ftruncate");
  bytes_ = bytes;
}

void MemoryFile::discard(std::uint64_t offset, std::size_t bytes) const noexcept {
  if (!is_open()) return;
  fallocate(descriptor_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
            static_cast<off_t>(bytes));
}

}  // namespace plimsoll::detail
