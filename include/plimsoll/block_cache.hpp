#pragma once

#include <plimsoll/export.h>

#include <cstddef>
#include <memory>
#include <plimsoll/device.hpp>
#include <string_view>

namespace plimsoll {

/// Blocks under the rules of PyTorch's and CuPy's own allocators, for adapters that replace those. An adapter
/// keeps one cache for each stream of its framework.
///
/// A freed block serves the same cache again at once, and nothing else. Its memory leaves the cache, or is
/// unmapped, only after a wait for all work on all cards that begins at a shortage, at `release`, or at a
/// `trim` that waits. That wait leaves captures alone. A cache never calls the driver about a stream.
///
/// Copies name the same cache. Every member is thread-safe.
class PLIMSOLL_API BlockCache {
 public:
  static constexpr std::size_t alignment = 512;

  /// `label` is that of all its blocks. `kind` is device or shareable.
  BlockCache(const Device& device, std::string_view label, MemoryKind kind = MemoryKind::device);
  BlockCache(const BlockCache&) noexcept = default;
  BlockCache& operator=(const BlockCache&) noexcept = default;
  ~BlockCache() = default;

  /// Memory that was freed to this cache, or that no queued work can touch. So a cache that is never freed to
  /// gives memory that is ready for every stream. Zero bytes give null. Throws OutOfMemory or Error.
  [[nodiscard]] void* allocate(std::size_t bytes, bool overflow = false) const;

  /// Takes any block of the device, and returns at once. One with declared uses serves the cache only after
  /// those have finished. Null does nothing. Misuse goes to the misuse handler.
  void deallocate(void* pointer) const noexcept;

  /// Waits for all work, and lets others have what was freed to the cache so far. Without a free since the
  /// last release it returns at once.
  void release() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// What an adapter needs to know of its framework's streams. Neither ruins a capture.

/// True also for CUDA's legacy stream while a blocking stream captures.
[[nodiscard]] PLIMSOLL_API bool is_capturing(const Stream& stream);
/// False if the stream has unfinished work, captures, or is of a driver that cannot tell.
[[nodiscard]] PLIMSOLL_API bool is_known_idle(const Stream& stream);

}  // namespace plimsoll
