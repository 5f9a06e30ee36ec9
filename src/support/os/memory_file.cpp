#include "support/os/memory_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "support/base/error.hpp"

namespace plimsoll::detail::os {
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

MemoryFile::MemoryFile(std::size_t bytes) {
  const File file{memfd_create("plimsoll", MFD_CLOEXEC)};
  if (!file) fail_call("memfd_create");
  file_.reset(file);
  if (!is_open()) fail_call("fcntl", EMFILE);
  resize(bytes);
}

MemoryFile::MemoryFile(const Name& name, std::size_t bytes) : bytes_{bytes} {
  FileName theirs;
  std::memcpy(static_cast<void*>(&theirs), name.data(), sizeof(theirs));
  const FileIdentity identity{theirs.device, theirs.inode};
  const std::string path = fmt::format("/proc/{}/fd/{}", theirs.process, theirs.descriptor);
  struct stat status{};
  if (stat(path.c_str(), &status) == 0 && FileIdentity{status.st_dev, status.st_ino} == identity &&
      S_ISREG(status.st_mode) && static_cast<std::size_t>(status.st_size) == bytes) {
    file_.reset(File{open(path.c_str(), O_RDWR | O_CLOEXEC)});
  }
  if (file_.identity() != identity) {
    fail(ErrorCode::invalid_argument, "the exported block is gone, or process {} is another user's",
         theirs.process);
  }
}

MemoryFile::Name MemoryFile::name() const {
  const auto [device, number] = file_.identity().value_or(FileIdentity{});
  const FileName name{static_cast<std::uint64_t>(getpid()), static_cast<std::uint64_t>(descriptor()), device,
                      number};
  Name handle{};
  std::memcpy(handle.data(), &name, sizeof(name));
  return handle;
}

int MemoryFile::descriptor() const {
  const File* file = file_.if_open();
  if (file == nullptr)
    fail(ErrorCode::driver_failure, "the program has closed the descriptor of a memory file of Plimsoll's");
  return file->get();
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
  if (const File* file = file_.if_open())
    fallocate(file->get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
              static_cast<off_t>(bytes));
}

}  // namespace plimsoll::detail::os
