#include "driver/host/host_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <limits>
#include <tuple>

#include "base/error.hpp"
#include "base/scope_exit.hpp"

// Present when the program runs under AddressSanitizer, however this library was built.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void __asan_poison_memory_region(const volatile void*, std::size_t);
[[gnu::weak, gnu::visibility("default")]] void __asan_unpoison_memory_region(const volatile void*,
                                                                             std::size_t);
}
// NOLINTEND(readability-identifier-naming)

namespace plimsoll::detail {
namespace {

constexpr int unbacked = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

[[noreturn]] void fail_call(const char* call, int number = errno) {
  const std::string message = fmt::format("{} failed: {}", call, describe_errno(number));
  if (number == ENOMEM || number == ENOSPC) throw DriverOutOfMemory{message};
  throw Error{ErrorCode::driver_failure, message};
}

void map_usable(Range range, int flags, int file, std::uint64_t offset) {
  if (mmap(pointer_to(range.address), range.bytes, PROT_READ | PROT_WRITE, flags | MAP_FIXED, file,
           static_cast<off_t>(offset)) == MAP_FAILED) {
    fail_call("mmap");
  }
  // Where it can, a child keeps the addresses as zeros, so that none of its own blocks ever gets one of them.
  const int advice = (flags & MAP_SHARED) != 0 ? MADV_DONTFORK : MADV_WIPEONFORK;
  if (madvise(pointer_to(range.address), range.bytes, advice) != 0) fail_call("madvise");
}

void resize(const FileDescriptor& file, std::size_t bytes) {
  rlimit limit{};
  // Past this limit ftruncate would kill the process with SIGXFSZ.
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) {
    fail(ErrorCode::driver_failure, "the host device's pages exceed the file size limit (ulimit -f)");
  }
  if (ftruncate(file.get(), static_cast<off_t>(bytes)) != 0) fail_call("ftruncate");
}

/// The inode tells the file from a later one with the same descriptor.
struct FileName {
  std::uint64_t process = 0;
  std::uint64_t descriptor = 0;
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
};

FileDescriptor open_named(const IpcHandle& handle, std::size_t bytes) {
  FileName name;
  std::memcpy(static_cast<void*>(&name), handle.data(), sizeof(name));
  const std::string path = fmt::format("/proc/{}/fd/{}", name.process, name.descriptor);
  const auto is_the_one = [&](const struct stat& status) {
    return status.st_dev == name.device && status.st_ino == name.inode && S_ISREG(status.st_mode) &&
           static_cast<std::size_t>(status.st_size) == bytes;
  };
  struct stat status{};
  if (stat(path.c_str(), &status) == 0 && is_the_one(status)) {
    FileDescriptor file{open(path.c_str(), O_RDWR | O_CLOEXEC)};
    if (file && fstat(file.get(), &status) == 0 && is_the_one(status)) return file;
  }
  fail(ErrorCode::invalid_argument, "the exported block is gone, or process {} is another user's",
       name.process);
}

}  // namespace

MemoryFile::MemoryFile(std::size_t bytes) : file_{memfd_create("plimsoll", MFD_CLOEXEC)}, bytes_{bytes} {
  if (!file_) fail_call("memfd_create");
  resize(file_, bytes);
}

MemoryFile::MemoryFile(const IpcHandle& name, std::size_t bytes)
    : file_{open_named(name, bytes)}, bytes_{bytes} {}

IpcHandle MemoryFile::name() const {
  struct stat status{};
  if (fstat(file_.get(), &status) != 0) fail_call("fstat");
  const FileName name{static_cast<std::uint64_t>(getpid()), static_cast<std::uint64_t>(file_.get()),
                      status.st_dev, status.st_ino};
  IpcHandle handle{};
  std::memcpy(handle.data(), &name, sizeof(name));
  return handle;
}

Address MemoryFile::map() const {
  const Range range{HostMemory::reserve(bytes_, HostMemory::page_bytes), bytes_};
  ScopeExit undo{[&] { HostMemory::unreserve(range); }};
  map_over(range.address);
  undo.dismiss();
  return range.address;
}

void MemoryFile::map_over(Address address) const {
  map_usable({address, bytes_}, MAP_SHARED, file_.get(), 0);
}

HostMemory::HostMemory() : file_{memfd_create("plimsoll", MFD_CLOEXEC)} {
  if (!file_) fail_call("memfd_create");
}

std::size_t HostMemory::total_bytes() noexcept {
  return static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
}

std::size_t HostMemory::available_bytes() {
  std::ifstream lines{"/proc/meminfo"};
  std::string key;
  for (std::size_t kib = 0; lines >> key >> kib;
       lines.ignore(std::numeric_limits<std::streamsize>::max(), '\n')) {
    if (key == "MemAvailable:") return kib * 1024;
  }
  fail(ErrorCode::driver_failure, "/proc/meminfo does not give MemAvailable");
}

Address HostMemory::reserve(std::size_t bytes, std::size_t alignment) {
  void* pointer = mmap(nullptr, bytes + alignment, PROT_NONE, unbacked, -1, 0);
  if (pointer == MAP_FAILED) fail_call("mmap");
  const Range whole{address_of(pointer), bytes + alignment};
  const Range kept{align_up(whole.address, alignment), bytes};
  if (kept.address != whole.address) unreserve(between(whole.address, kept.address));
  unreserve(between(kept.end(), whole.end()));
  return kept.address;
}

void HostMemory::unreserve(Range range) noexcept { munmap(pointer_to(range.address), range.bytes); }

PageHandle HostMemory::create_page(std::size_t bytes) {
  const std::lock_guard lock{mutex_};
  resize(file_, file_bytes_ + bytes);
  return std::exchange(file_bytes_, file_bytes_ + bytes);
}

void HostMemory::release_page(PageHandle page, std::size_t bytes) const noexcept {
  fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(page),
            static_cast<off_t>(bytes));
}

void HostMemory::map(Range range, PageHandle page) const { map_usable(range, MAP_SHARED, file_.get(), page); }

void HostMemory::map_private(Range range) {
  void* const start = pointer_to(range.address);
  if (mmap(start, range.bytes, PROT_READ | PROT_WRITE, unbacked | MAP_FIXED, -1, 0) == MAP_FAILED)
    fail_call("mmap");
  // The whole page is charged anyway. This saves 511 faults in 512, where the kernel allows it.
  madvise(start, range.bytes, MADV_HUGEPAGE);
}

void HostMemory::unmap(Range range) noexcept {
  clear_poison(range);
  blank(range);
}

void HostMemory::blank(Range range) noexcept {
  std::ignore = mmap(pointer_to(range.address), range.bytes, PROT_NONE, unbacked | MAP_FIXED, -1, 0);
}

Address HostMemory::allocate(std::size_t bytes) {
  const Range range{reserve(bytes, page_bytes), bytes};
  try {
    map_usable(range, unbacked, -1, 0);
  } catch (const Error&) {
    unreserve(range);
    throw;
  }
  return range.address;
}

void HostMemory::free(Range range) noexcept {
  clear_poison(range);
  unreserve(range);
}

void HostMemory::commit(Range range) {
  // The kernel would sooner kill a process than refuse a touch.
  if (range.bytes > available_bytes()) fail_call("committing memory", ENOMEM);
  const auto step = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  for (Address address = range.address; address < range.end(); address += step) {
    *static_cast<volatile char*>(pointer_to(address)) = 0;
  }
}

void HostMemory::set_poisoned(Range range, bool poisoned) noexcept {
  if (__asan_poison_memory_region == nullptr) return;
  has_poisoned_ = true;
  (poisoned ? __asan_poison_memory_region : __asan_unpoison_memory_region)(pointer_to(range.address),
                                                                           range.bytes);
}

void HostMemory::clear_poison(Range range) noexcept {
  if (has_poisoned_) set_poisoned(range, false);
}

}  // namespace plimsoll::detail
