#pragma once

#include <memory>
#include <mutex>

#include "support/base/range.hpp"

// Virtual memory. A call that fails throws DriverOutOfMemory or Error.

namespace plimsoll::detail::os {

class MemoryFile;

/// The unit in which Plimsoll takes memory from the system.
constexpr std::size_t large_page_bytes = std::size_t{2} << 20U;

/// Takes addresses with no memory behind them.
Address reserve_addresses(std::size_t bytes, std::size_t alignment);
/// Gives addresses back, with whatever is mapped there.
void free_addresses(Range range) noexcept;

/// Puts ordinary memory behind reserved addresses.
void map_private(Range range);
/// Takes the memory away, and keeps the addresses reserved.
void unmap(Range range) noexcept;

/// These two map ordinary memory, or all of a file, at new addresses. `free_addresses` undoes them.
Address allocate_pages(std::size_t bytes, std::size_t alignment = large_page_bytes);
Address map_whole(const std::shared_ptr<const MemoryFile>& file);

/// Memory is otherwise taken when it is first touched. This takes it now, and loses its contents.
void commit(Range range);

/// Fills ordinary memory with zeros. Its whole pages go back to the system until they are next touched.
void clear_lazily(Range range) noexcept;
/// Copies ordinary memory and gives it back piece by piece, so that little of it is resident twice.
void move_contents(Range from, Address to) noexcept;

/// Copies, unless either end is no longer mapped.
void copy_if_mapped(Address to, Address from, std::size_t bytes) noexcept;

/// Pages that can be mapped at any address, and at several at once. A forked child gets its own copy of them,
/// as of ordinary memory. Thread-safe.
class PageStore {
 public:
  PageStore();

  std::uint64_t create_page(std::size_t bytes);
  void release_page(std::uint64_t page, std::size_t bytes) noexcept;
  void map(Range range, std::uint64_t page);

 private:
  /// The caller holds the mutex.
  const std::shared_ptr<MemoryFile>& open_file();

  std::mutex mutex_;
  /// A page is an offset in this file. Offsets are never reused: the file is sparse, and may be 2^63 bytes
  /// long.
  std::shared_ptr<MemoryFile> file_;
};

}  // namespace plimsoll::detail::os
