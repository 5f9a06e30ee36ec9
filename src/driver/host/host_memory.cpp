#include "driver/host/host_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <cerrno>
#include <fstream>
#include <limits>

#include "base/error.hpp"

// Present when the program runs under AddressSanitizer, however this library was built.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void __asan_poison_memory_region(const volatile void*, std::size_t);
[[gnu::weak, gnu::visibility("default")]] void __asan_unpoison_memory_region(const volatile void*,
                                                                             std::size_t);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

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

}  // namespace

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
  rlimit limit{};
  // Past this limit ftruncate would kill the process with SIGXFSZ.
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && file_bytes_ + bytes > limit.rlim_cur) {
    fail(ErrorCode::driver_failure, "the host device's pages exceed the file size limit (ulimit -f)");
  }
  if (ftruncate(file_.get(), static_cast<off_t>(file_bytes_ + bytes)) != 0) fail_call("ftruncate");
  return std::exchange(file_bytes_, file_bytes_ + bytes);
}

void HostMemory::release_page(PageHandle page, std::size_t bytes) const noexcept {
  fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(page),
            static_cast<off_t>(bytes));
}

void HostMemory::map(Range range, PageHandle page) const { map_usable(range, MAP_SHARED, file_.get(), page); }

void HostMemory::unmap(Range range) noexcept {
  clear_poison(range);
  // Unlike munmap, this keeps the addresses reserved.
  static_cast<void>(mmap(pointer_to(range.address), range.bytes, PROT_NONE, unbacked | MAP_FIXED, -1, 0));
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
