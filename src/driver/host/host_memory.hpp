#pragma once

#include <atomic>
#include <mutex>

#include "base/file_descriptor.hpp"
#include "driver/driver.hpp"

namespace plimsoll::detail {

/// Pages that are pieces of one memory file, so that mmap can show them at any address. They commit on
/// touch. No page reaches a forked child, which would otherwise share them with its parent.
class HostMemory {
 public:
  static constexpr std::size_t page_bytes = std::size_t{2} << 20U;

  HostMemory();

  static std::size_t total_bytes() noexcept;
  static std::size_t available_bytes();

  static Address reserve(std::size_t bytes, std::size_t alignment);
  static void unreserve(Range range) noexcept;

  PageHandle create_page(std::size_t bytes);
  void release_page(PageHandle page, std::size_t bytes) const noexcept;
  void map(Range range, PageHandle page) const;
  /// Maps ordinary memory in place of a page. A forked child gets a copy of this.
  static void map_private(Range range);
  void unmap(Range range) noexcept;
  /// Takes the pages away, and keeps the addresses reserved.
  static void blank(Range range) noexcept;

  static Address allocate(std::size_t bytes);
  void free(Range range) noexcept;

  static void commit(Range range);
  void set_poisoned(Range range, bool poisoned) noexcept;

 private:
  void clear_poison(Range range) noexcept;

  FileDescriptor file_;
  std::mutex mutex_;
  /// Offsets are never reused: the file is sparse, and may be 2^63 bytes long.
  std::uint64_t file_bytes_ = 0;
  std::atomic<bool> has_poisoned_{false};
};

/// Memory that can be mapped several times, and by other processes of the same user.
class MemoryFile {
 public:
  explicit MemoryFile(std::size_t bytes);
  /// Opens what `name` gave in another process, which must still have it.
  MemoryFile(const IpcHandle& name, std::size_t bytes);

  [[nodiscard]] IpcHandle name() const;
  /// HostMemory::unreserve undoes it.
  [[nodiscard]] Address map() const;
  void map_over(Address address) const;

 private:
  FileDescriptor file_;
  std::size_t bytes_;
};

}  // namespace plimsoll::detail
