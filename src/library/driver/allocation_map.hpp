#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <plimsoll/memory.hpp>
#include <shared_mutex>

#include "support/base/range.hpp"

namespace plimsoll::detail {

struct ChunkKind {
  MemoryKind memory = MemoryKind::device;
  Affinity affinity = Affinity::device;
  bool is_read_mostly = false;

  friend bool operator==(const ChunkKind&, const ChunkKind&) = default;

  /// It lives in the host's memory, and so draws on the budget of "system".
  [[nodiscard]] bool is_on_host() const noexcept {
    return memory == MemoryKind::pinned || (memory == MemoryKind::managed && affinity == Affinity::host);
  }
};

/// A chunk is a plain allocation, or a range of addresses for pages.
struct Chunk {
  /// On a device without pointers these addresses exist only to name its bytes.
  Range range{};
  ChunkKind kind{};
  /// It is the driver's own. On a device without pointers it is the buffer.
  void* handle = nullptr;
  bool holds_pages = false;
};

/// Lists the chunks that a driver has handed out, by address. It is thread-safe.
class AllocationMap {
 public:
  void add(const Chunk& chunk) {
    const std::unique_lock lock{mutex_};
    chunks_.emplace(chunk.range.address, chunk);
  }

  std::optional<Chunk> remove(Address start) noexcept {
    const std::unique_lock lock{mutex_};
    const auto entry = chunks_.extract(start);
    return entry ? std::optional{entry.mapped()} : std::nullopt;
  }

  [[nodiscard]] std::optional<Chunk> find(Address address) const {
    const std::shared_lock lock{mutex_};
    const auto above = chunks_.upper_bound(address);
    if (above == chunks_.begin() || !std::prev(above)->second.range.contains(address)) return std::nullopt;
    return std::prev(above)->second;
  }

 private:
  mutable std::shared_mutex mutex_;
  /// An imported chunk may be here twice.
  std::multimap<Address, Chunk> chunks_;
};

}  // namespace plimsoll::detail
