#include "library/driver/host/host_memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <limits>
#include <tuple>

#include "library/driver/host/file_mappings.hpp"
#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"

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

void map_anonymous(Range range) {
  if (mmap(pointer_to(range.address), range.bytes, PROT_READ | PROT_WRITE, unbacked | MAP_FIXED, -1, 0) ==
      MAP_FAILED)
    fail_call("mmap");
}

}  // namespace

HostMemory::HostMemory() : file_{std::make_shared<MemoryFile>(0)} { keep_file_mappings_across_fork(); }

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

void HostMemory::unreserve(Range range) noexcept {
  forget_file_mappings(range);
  munmap(pointer_to(range.address), range.bytes);
}

const std::shared_ptr<MemoryFile>& HostMemory::open_file() {
  // Live blocks stay in the old file. What is mapped from now on is free memory, whose contents do not
  // matter.
  if (!file_->is_open()) file_ = std::make_shared<MemoryFile>(file_->bytes());
  return file_;
}

PageHandle HostMemory::create_page(std::size_t bytes) {
  const std::lock_guard lock{mutex_};
  const PageHandle page = file_->bytes();
  open_file()->resize(page + bytes);
  return page;
}

void HostMemory::release_page(PageHandle page, std::size_t bytes) noexcept {
  const std::lock_guard lock{mutex_};
  file_->discard(page, bytes);
}

void HostMemory::map(Range range, PageHandle page) {
  const std::lock_guard lock{mutex_};
  map_file(range, open_file(), page, Sharing::optional);
}

void HostMemory::map_private(Range range) {
  map_anonymous(range);
  // The whole page is charged anyway. This saves 511 faults in 512, where the kernel allows it.
  madvise(pointer_to(range.address), range.bytes, MADV_HUGEPAGE);
}

Address HostMemory::map_whole(const std::shared_ptr<const MemoryFile>& file) {
  const Range range{reserve(file->bytes(), page_bytes), file->bytes()};
  ScopeExit undo{[&] { unreserve(range); }};
  map_file(range, file, 0, Sharing::needed);
  undo.dismiss();
  return range.address;
}

void HostMemory::unmap(Range range) noexcept {
  clear_poison(range);
  blank(range);
}

void HostMemory::blank(Range range) noexcept {
  forget_file_mappings(range);
  std::ignore = mmap(pointer_to(range.address), range.bytes, PROT_NONE, unbacked | MAP_FIXED, -1, 0);
}

Address HostMemory::allocate(std::size_t bytes) {
  const Range range{reserve(bytes, page_bytes), bytes};
  try {
    map_anonymous(range);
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
