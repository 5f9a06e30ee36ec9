#include "support/os/pages.hpp"

#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <tuple>
#include <utility>

#include "support/base/scope_exit.hpp"
#include "support/os/machine.hpp"
#include "support/os/memory_file.hpp"

namespace plimsoll::detail::os {
namespace {

constexpr int unbacked = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

void map_anonymous(Range range) {
  if (mmap(pointer_to(range.address), range.bytes, PROT_READ | PROT_WRITE, unbacked | MAP_FIXED, -1, 0) ==
      MAP_FAILED)
    fail_call("mmap");
}

template <class Map>
Address map_at_new_addresses(std::size_t bytes, std::size_t alignment, Map map) {
  const Range range{reserve_addresses(bytes, alignment), bytes};
  ScopeExit undo{[&] { free_addresses(range); }};
  map(range);
  undo.dismiss();
  return range.address;
}

bool is_mapped(Address address, std::size_t bytes) noexcept {
  const Address start = round_down(address, page_bytes());
  return msync(pointer_to(start), address + bytes - start, MS_ASYNC) == 0 || errno != ENOMEM;
}

/// Returns the whole pages of a range that have gone back to the system. It refuses those that are locked.
Range discard(Range range) noexcept {
  const Address first = align_up(range.address, page_bytes());
  const Range whole{first, round_down(excess(range.end(), first), page_bytes())};
  const bool is_gone = whole.bytes != 0 && madvise(pointer_to(first), whole.bytes, MADV_DONTNEED) == 0;
  return is_gone ? whole : Range{range.end(), 0};
}

}  // namespace

Address reserve_addresses(std::size_t bytes, std::size_t alignment) {
  void* pointer = mmap(nullptr, bytes + alignment, PROT_NONE, unbacked, -1, 0);
  if (pointer == MAP_FAILED) fail_call("mmap");
  const Range whole{address_of(pointer), bytes + alignment};
  const Range kept{align_up(whole.address, alignment), bytes};
  if (kept.address != whole.address) free_addresses(between(whole.address, kept.address));
  free_addresses(between(kept.end(), whole.end()));
  return kept.address;
}

void free_addresses(Range range) noexcept {
  forget_file_mappings(range);
  munmap(pointer_to(range.address), range.bytes);
}

void map_private(Range range) {
  map_anonymous(range);
  // The whole page is charged anyway. This saves 511 faults in 512, where the kernel allows it.
  madvise(pointer_to(range.address), range.bytes, MADV_HUGEPAGE);
}

void unmap(Range range) noexcept {
  forget_file_mappings(range);
  std::ignore = mmap(pointer_to(range.address), range.bytes, PROT_NONE, unbacked | MAP_FIXED, -1, 0);
}

Address allocate_pages(std::size_t bytes, std::size_t alignment) {
  return map_at_new_addresses(bytes, alignment, map_anonymous);
}

Address map_whole(const std::shared_ptr<const MemoryFile>& file) {
  return map_at_new_addresses(file->bytes(), large_page_bytes,
                              [&](Range range) { map_file(range, file, 0, Sharing::needed); });
}

void commit(Range range) {
  // The kernel would sooner kill a process than refuse a touch.
  if (range.bytes > available_memory_bytes()) fail_call("committing memory", ENOMEM);
  const std::size_t step = page_bytes();
  for (Address address = range.address; address < range.end(); address += step) {
    *static_cast<volatile char*>(pointer_to(address)) = 0;
  }
}

void clear_lazily(Range range) noexcept {
  const Range gone = discard(range);
  for (const Range rest : {between(range.address, gone.address), between(gone.end(), range.end())})
    std::memset(pointer_to(rest.address), 0, rest.bytes);
}

void move_contents(Range from, Address to) noexcept {
  for (Address start = from.address; start != from.end();) {
    const Range piece = between(start, std::min(align_up(start + 1, large_page_bytes), from.end()));
    std::memcpy(pointer_to(to + (start - from.address)), pointer_to(start), piece.bytes);
    if (piece.bytes == large_page_bytes) discard(piece);
    start = piece.end();
  }
}

void copy_if_mapped(Address to, Address from, std::size_t bytes) noexcept {
  // The kernel survives memory that goes during the copy, but cannot read all memory of a GPU's driver.
  const iovec target{pointer_to(to), bytes};
  const iovec source{pointer_to(from), bytes};
  if (std::cmp_equal(process_vm_readv(getpid(), &target, 1, &source, 1, 0), bytes)) return;
  if (is_mapped(to, bytes) && is_mapped(from, bytes)) std::memcpy(target.iov_base, source.iov_base, bytes);
}

PageStore::PageStore() : file_{std::make_shared<MemoryFile>(0)} { keep_file_mappings_across_fork(); }

const std::shared_ptr<MemoryFile>& PageStore::open_file() {
  // Live blocks stay in the old file. What is mapped from now on is free memory, whose contents do not
  // matter.
  if (!file_->is_open()) file_ = std::make_shared<MemoryFile>(file_->bytes());
  return file_;
}

std::uint64_t PageStore::create_page(std::size_t bytes) {
  const std::lock_guard lock{mutex_};
  const std::uint64_t page = file_->bytes();
  open_file()->resize(page + bytes);
  return page;
}

void PageStore::release_page(std::uint64_t page, std::size_t bytes) noexcept {
  const std::lock_guard lock{mutex_};
  file_->discard(page, bytes);
}

void PageStore::map(Range range, std::uint64_t page) {
  const std::lock_guard lock{mutex_};
  map_file(range, open_file(), page, Sharing::optional);
}

}  // namespace plimsoll::detail::os
