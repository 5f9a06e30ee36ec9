// A forked child must find host memory as it was at the fork, and neither process may see what the other
// writes afterwards. The kernel does that only for private mappings, and those of memory files are shared.
//
// So before a fork, a page of the heap that shows at one address becomes private memory, which both processes
// then use until one writes. The heap can bear that, as it reaches a block's bytes at one address for all of
// the block's life. Whatever else is mapped stays shared in the parent, and the child gets a copy.

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <map>
#include <mutex>
#include <vector>

#include "support/base/error.hpp"
#include "support/os/fork.hpp"
#include "support/os/machine.hpp"
#include "support/os/memory_file.hpp"
#include "support/os/process.hpp"

namespace plimsoll::detail::os {
namespace {

struct FileMapping {
  Range range;
  std::uint64_t inode = 0;
  std::uint64_t offset = 0;
  /// It is null where sharing is needed.
  std::shared_ptr<const MemoryFile> file;
  bool is_private = false;
};

/// A child maps this in place of the mappings that stay shared.
struct ChildsCopy {
  std::unique_ptr<MemoryFile> file;
  std::vector<std::pair<Range, std::uint64_t>> offsets;
};

struct FileMappings {
  /// It comes after every other lock, and is held across fork.
  std::mutex mutex;
  std::map<Address, FileMapping> by_address;
  ChildsCopy copy;
};

FileMappings& file_mappings() {
  static auto* const mappings = new FileMappings;  // It outlives users' globals.
  return *mappings;
}

bool map_part(Range range, int flags, int descriptor, std::uint64_t offset) noexcept {
  return mmap(pointer_to(range.address), range.bytes, PROT_READ | PROT_WRITE,
              flags | MAP_FIXED | MAP_NORESERVE, descriptor, static_cast<off_t>(offset)) != MAP_FAILED;
}

void map_shared(Range range, const MemoryFile& file, std::uint64_t offset) {
  if (!map_part(range, MAP_SHARED, file.descriptor(), offset)) fail_call("mmap");
  if (madvise(pointer_to(range.address), range.bytes, MADV_DONTFORK) != 0) fail_call("madvise");
}

/// Writes to each of the kernel's pages without changing it, whatever other threads write meanwhile.
[[gnu::no_sanitize("address", "thread")]] void touch_pages(Range range) noexcept {
  const std::size_t step = page_bytes();
  for (Address address = range.address; address < range.end(); address += step)
    __atomic_fetch_or(static_cast<volatile char*>(pointer_to(address)), 0, __ATOMIC_RELAXED);
}

/// Other threads may go on using the memory: the new mapping shows the file until a page is written.
void make_private(FileMapping& mapping) {
  const MemoryFile& file = *mapping.file;
  const int descriptor = file.descriptor();
  if (!map_part(mapping.range, MAP_PRIVATE, descriptor, mapping.offset)) {
    map_shared(mapping.range, file, mapping.offset);
    return;
  }
  mapping.is_private = true;
  // Memory that was never used stays so.
  const auto first = static_cast<off_t>(mapping.offset);
  const auto end = first + static_cast<off_t>(mapping.range.bytes);
  const off_t data = lseek(descriptor, first, SEEK_DATA);
  if (data >= end || (data < 0 && errno == ENXIO)) return;
  touch_pages(between(mapping.range.address + static_cast<Address>(std::max(data, first) - first),
                      mapping.range.end()));
  file.discard(mapping.offset, mapping.range.bytes);
}

void write_all(const MemoryFile& file, std::uint64_t offset, Range range) {
  for (std::size_t done = 0; done < range.bytes;) {
    // A sanitizer would check the bytes that pwrite is given, and these may be poisoned or in use.
    const long written =
        syscall(SYS_pwrite64, file.descriptor(), range.address + done, range.bytes - done, offset + done);
    if (written < 0 && errno != EINTR) fail_call("pwrite");
    done += static_cast<std::size_t>(std::max(written, 0L));
  }
}

ChildsCopy prepare_memory(std::map<Address, FileMapping>& mappings) {
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::vector<FileMapping*>> by_part;
  for (auto& [address, mapping] : mappings) by_part[{mapping.inode, mapping.offset}].push_back(&mapping);

  ChildsCopy copy;
  std::vector<std::pair<Range, std::uint64_t>> sources;
  std::size_t bytes = 0;
  for (auto& [part, aliases] : by_part) {
    FileMapping& first = *aliases.front();
    if (aliases.size() == 1 && first.file && !first.is_private) attempt([&] { make_private(first); });
    std::erase_if(aliases, [](const FileMapping* each) { return each->is_private; });
    if (aliases.empty()) continue;
    for (const FileMapping* each : aliases) copy.offsets.emplace_back(each->range, bytes);
    bytes += sources.emplace_back(aliases.front()->range, bytes).first.bytes;
  }
  if (bytes == 0) return copy;
  if (bytes > available_memory_bytes()) fail_call("copying memory", ENOMEM);
  copy.file = std::make_unique<MemoryFile>(bytes);
  for (const auto& [range, offset] : sources) write_all(*copy.file, offset, range);
  return copy;
}

void advise_copied(const ChildsCopy& copy, int advice) noexcept {
  for (const auto& [range, offset] : copy.offsets) madvise(pointer_to(range.address), range.bytes, advice);
}

void before_fork() noexcept {
  // The process's mutex comes first, whichever handler was registered first.
  process_mutex().lock();
  FileMappings& all = file_mappings();
  all.mutex.lock();
  try {
    all.copy = prepare_memory(all.by_address);
    // In a hole, an earlier handler of the child's could map something that the copy would then replace.
    advise_copied(all.copy, MADV_DOFORK);
  } catch (const std::exception& error) {
    warn(fmt::format("a forked child will lack some of the host's blocks: {}", error.what()));
  }
}

void after_fork_in_parent() noexcept {
  advise_copied(file_mappings().copy, MADV_DONTFORK);
  file_mappings().copy = {};
  file_mappings().mutex.unlock();
  process_mutex().unlock();
}

/// The child gets a new process mutex, so it does not unlock that one.
void after_fork_in_child() noexcept {
  FileMappings& all = file_mappings();
  attempt([&] {
    for (const auto& [range, offset] : all.copy.offsets) {
      if (!map_part(range, MAP_PRIVATE, all.copy.file->descriptor(), offset))
        mprotect(pointer_to(range.address), range.bytes, PROT_NONE);
    }
  });
  all.copy = {};
  all.by_address.clear();
  all.mutex.unlock();
}

}  // namespace

void map_file(Range range, const std::shared_ptr<const MemoryFile>& file, std::uint64_t offset,
              Sharing sharing) {
  FileMappings& all = file_mappings();
  const std::lock_guard lock{all.mutex};
  map_shared(range, *file, offset);
  all.by_address[range.address] = {range, file->inode(), offset,
                                   sharing == Sharing::optional ? file : nullptr};
}

void forget_file_mappings(Range range) noexcept {
  FileMappings& all = file_mappings();
  const std::lock_guard lock{all.mutex};
  all.by_address.erase(all.by_address.lower_bound(range.address), all.by_address.lower_bound(range.end()));
}

void keep_file_mappings_across_fork() {
  [[maybe_unused]] static const bool is_registered = [] {
    file_mappings();
    process_mutex();
    on_fork(before_fork, after_fork_in_parent, after_fork_in_child);
    return true;
  }();
}

}  // namespace plimsoll::detail::os
