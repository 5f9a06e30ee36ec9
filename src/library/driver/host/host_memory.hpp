#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "library/driver/host/memory_file.hpp"

namespace plimsoll::detail {

/// Pages that are pieces of one memory file, so that mmap can show them at any address. They commit on
/// touch. A forked child gets its own, as of ordinary memory.
class HostMemory {
 public:
  static constexpr std::size_t page_bytes = std::size_t{2} << 20U;

  HostMemory();

  static std::size_t total_bytes() noexcept;
  static std::size_t available_bytes();

  static Address reserve(std::size_t bytes, std::size_t alignment);
  static void unreserve(Range range) noexcept;

  PageHandle create_page(std::size_t bytes);
  void release_page(PageHandle page, std::size_t bytes) noexcept;
  void map(Range range, PageHandle page);
  /// Maps ordinary memory in place of a page.
  static void map_private(Range range);
  /// Maps all of a file at new addresses. `unreserve` undoes it.
  static Address map_whole(const std::shared_ptr<const MemoryFile>& file);
  void unmap(Range range) noexcept;
  /// Takes the pages away, and keeps the addresses reserved.
  static void blank(Range range) noexcept;

  static Address allocate(std::size_t bytes);
  void free(Range range) noexcept;

  static void commit(Range range);
  void set_poisoned(Range range, bool poisoned) noexcept;

 private:
  void clear_poison(Range range) noexcept;
  /// Needs the mutex.
  const std::shared_ptr<MemoryFile>& open_file();

  std::mutex mutex_;
  /// Offsets are never reused: the file is sparse, and may be 2^63 bytes long.
  std::shared_ptr<MemoryFile> file_;
  std::atomic<bool> has_poisoned_{false};
};

}  // namespace plimsoll::detail
