#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <plimsoll/memory.hpp>
#include <plimsoll/size.hpp>
#include <string_view>

// Later releases add members at the end of these structs, with defaults that keep today's behaviour.

namespace plimsoll {

class Arena;

struct DeviceOptions {
  /// Without one: PLIMSOLL_BUDGET, else the device as it is.
  std::optional<Budget> budget{};
  /// Memory to take now rather than on demand. It stays cached until it is trimmed or needed elsewhere.
  std::size_t initial_bytes = 0;
  /// Guard bytes, fill patterns, call sites and a leak list. Without a value: PLIMSOLL_DEBUG.
  std::optional<bool> debug{};
  /// False selects plain allocations on a device that could map pages. Without a value: PLIMSOLL_MAP_PAGES.
  std::optional<bool> map_pages{};
};

struct AllocateOptions {
  /// A power of two, up to 1 GiB. Every block is aligned to 256 bytes at least.
  std::size_t alignment = 256;
  /// Shown in errors, holders, traces and debug reports. It is copied.
  std::string_view label{};
  /// A reservation or wrapped memory to allocate from, instead of the device's heap.
  const Arena* arena = nullptr;
  /// How long to wait for other threads to free memory before failing.
  std::chrono::nanoseconds timeout{0};
  /// At the budget, wait on the host in place of making the stream wait for another's work.
  bool avoid_stream_waits = false;
  /// One that the device lacks is an Error with ErrorCode::unsupported.
  MemoryKind kind = MemoryKind::device;
  /// For managed memory. With Affinity::host it draws on the budget of "system".
  Affinity affinity = Affinity::device;
  /// For managed memory: let each reader keep a copy.
  bool read_mostly = false;
  /// For device memory: past the budget, give pinned memory and count it, in place of failing. Under
  /// `plimsoll run`, CUDA's blocks are paged instead, and stay device memory.
  bool overflow = false;
};

struct SpillOptions {
  /// Spilled data goes to pinned memory while the device has less than this of it, and then to ordinary
  /// memory. Without a value: a quarter of the machine's. The limit on both is the budget of "system".
  std::optional<std::size_t> pinned_bytes{};
  /// Say so on standard error at the first spill.
  bool notice = true;
};

struct TrimOptions {
  /// Stop once no more than this is held.
  std::size_t keep_bytes = 0;
  /// Also wait for the queued work that keeps free pages from going back.
  bool wait = false;
};

struct SleepOptions {
  /// The blocks with this label sleep. Without one, all do.
  std::string_view label{};
  /// Keep no copy of their contents, which are unspecified after the wake.
  bool discard = false;
};

struct WakeOptions {
  /// The blocks with this label wake. Without one, all do.
  std::string_view label{};
};

}  // namespace plimsoll
