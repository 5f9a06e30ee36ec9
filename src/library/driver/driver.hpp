#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <plimsoll/device_info.hpp>
#include <span>
#include <string>
#include <thread>

#include "library/driver/allocation_map.hpp"
#include "support/base/range.hpp"

namespace plimsoll::detail {

class CommandGroups;
class Graphs;
class Ipc;
class Pages;
class Peers;
class SharedSpace;

using NativeStream = void*;

/// Names the back end that runs math on a device.
enum class MathBackend : std::uint8_t { none, host, cuda, sycl };

/// Says what a driver can do, beyond what DeviceInfo tells users.
struct Capabilities {
  /// One page can be mapped at two addresses at once.
  bool aliases_pages = false;
  /// Pages can live in host memory.
  bool host_pages = false;
  /// Device pages can be exported to other processes.
  bool exports_pages = false;
  /// The card gets a released page back only once the addresses at which it was mapped are freed too.
  bool addresses_hold_pages = false;
  /// Freeing a plain allocation blocks until the whole device is idle.
  bool frees_wait = false;
  /// Each command on the default stream waits for other streams, and makes them wait.
  bool has_legacy_stream = false;
  /// free_bytes is the device's own figure. Otherwise it knows only what this process has taken through
  /// Plimsoll.
  bool measures_free_memory = true;
  /// Memory is granted beyond what is free, and becomes real when it is touched or committed.
  bool overcommits = false;
  /// Copies touch ordinary host memory in stream order. Otherwise they may touch it during the call.
  bool orders_pageable_copies = true;

  /// Nothing passes a barrier on an unordered queue.
  bool barriers_hold_all_work = true;
  /// Each submission takes longer the more are pending, so the default backlog is short.
  bool slows_with_queue_depth = false;
  /// Work in a stream is ordinary host code, so it may be given any memory of the process.
  bool runs_host_code = false;
  MathBackend math_backend = MathBackend::none;

  /// A stream that waits for another vendor does not hold up the tasks of other streams.
  bool waits_side_by_side = true;
  /// adopt_stream keeps a stream alive, so there is no need for raw ones.
  bool holds_streams = false;
  /// The host can map memory of its own over addresses that reserve_addresses gave.
  bool allows_overlay = false;
  /// Every block needs this power of two, for example to become a sub-buffer.
  std::size_t least_alignment = 1;
  /// Every plain allocation has this alignment.
  std::size_t chunk_alignment = 256;
  /// It is the same for all drivers and contexts on one physical device, and empty if there is no telling.
  std::string card{};
};

/// A driver says this of an address that Plimsoll did not allocate.
enum class ForeignMemory : std::uint8_t { unknown, pinned, device, other_device };

using IpcHandle = std::array<unsigned char, 64>;

/// Describes a copy of `count` rows of `bytes` each.
struct Copy {
  Address to = 0;
  Address from = 0;
  std::size_t bytes = 0;
  std::size_t count = 1;
  std::size_t to_pitch = 0;
  std::size_t from_pitch = 0;

  [[nodiscard]] std::size_t total_bytes() const noexcept { return bytes * count; }
  [[nodiscard]] Copy rows(std::size_t first, std::size_t row_count) const noexcept {
    return {to + (first * to_pitch), from + (first * from_pitch), bytes, row_count, to_pitch, from_pitch};
  }
};

enum class StreamKind : std::uint8_t {
  ordinary,
  /// This is the device's default stream. It never dies and never captures.
  shared_default,
  /// This is one handle that names another stream in each thread, or in each green context.
  per_thread,
  /// This is a queue whose commands may overtake each other.
  unordered,
};

/// A fence is a point in a stream's work. It outlives its stream, and may be dropped while pending.
class Fence {
 public:
  Fence() = default;
  Fence(const Fence&) = delete;
  Fence& operator=(const Fence&) = delete;
  virtual ~Fence() = default;

  /// Moves the point to the end of `stream`. Waits that were queued before keep the old point.
  virtual void record(NativeStream stream) = 0;
  /// It is also true before the first record.
  [[nodiscard]] virtual bool is_done() const = 0;
  virtual void wait() const = 0;
};

/// A Driver is one device behind a vendor's API. This class has what every device needs: allocations,
/// streams, fences and copies. A member with a body is a refinement that a driver may leave out.
///
/// Every member is thread-safe and leaves the calling thread's current device as it was. Failures throw
/// Error, or DriverOutOfMemory. Members that give something back do not throw. conformance.hpp checks the
/// rest of the contract.
class Driver {
 public:
  Driver(DeviceInfo info, Capabilities capabilities)
      : info_{std::move(info)}, capabilities_{std::move(capabilities)} {}
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  virtual ~Driver() = default;

  [[nodiscard]] const DeviceInfo& info() const noexcept { return info_; }
  [[nodiscard]] const Capabilities& capabilities() const noexcept { return capabilities_; }
  /// Returns a name such as "cuda".
  [[nodiscard]] std::string_view family() const noexcept {
    return std::string_view{info_.name}.substr(0, info_.name.find(':'));
  }
  /// Returns the addresses that this driver has handed out.
  [[nodiscard]] AllocationMap& allocations() noexcept { return allocations_; }
  [[nodiscard]] virtual std::size_t free_bytes() = 0;
  /// Tells whether the process is exiting or the device was reset. All handles are then dead and all work is
  /// over.
  [[nodiscard]] virtual bool is_gone() noexcept { return false; }

  // Each optional interface has a header of its name, and is null where the driver lacks it.

  [[nodiscard]] Pages* pages() const noexcept { return info_.maps_pages ? interfaces_.pages : nullptr; }
  [[nodiscard]] Graphs* graphs() const noexcept { return interfaces_.graphs; }
  [[nodiscard]] Peers* peers() const noexcept { return interfaces_.peers; }
  [[nodiscard]] Ipc* ipc() const noexcept { return interfaces_.ipc; }
  [[nodiscard]] CommandGroups* command_groups() const noexcept { return interfaces_.command_groups; }
  [[nodiscard]] SharedSpace* shared_space() const noexcept { return interfaces_.shared_space; }
  // These two ask Graphs. Without that interface no stream ever captures.
  [[nodiscard]] bool is_capturing(NativeStream stream) const noexcept;
  [[nodiscard]] bool is_gone_or_capturing(NativeStream stream) noexcept;

  // Memory.

  /// Makes a plain allocation of one of info().kinds, aligned to 256 bytes at least.
  [[nodiscard]] Chunk allocate_chunk(std::size_t bytes, ChunkKind kind = {});
  /// It may wait for the device.
  void free_chunk(Address start) noexcept;
  /// Returns host memory that copies reach without blocking the caller.
  [[nodiscard]] virtual std::shared_ptr<void> allocate_staging(std::size_t bytes);
  [[nodiscard]] virtual ForeignMemory classify(Address /*address*/) { return ForeignMemory::unknown; }
  /// Lets kernels use host pages at their own address for as long as the result lives, or throws the reason
  /// why they cannot. The pages are zeros before and after the call.
  [[nodiscard]] virtual std::shared_ptr<void> reach_host_pages(Range range);
  /// Sets an argument of an OpenCL kernel, for as long as the result lives. It reaches `room_bytes` at most.
  [[nodiscard]] virtual std::shared_ptr<void> bind_argument(void* kernel, unsigned index, Address address,
                                                            std::size_t room_bytes);
  /// Makes memory real now, on a driver that overcommits.
  virtual void commit(Range /*range*/) {}
  /// Tells a memory checker, where there is one, whether the program may touch `range`.
  virtual void set_poisoned(Range /*range*/, bool /*poisoned*/) noexcept {}

  // Streams.

  [[nodiscard]] virtual NativeStream create_stream() = 0;
  /// Returns at once. Queued work still runs, and the handle's value may be issued again.
  virtual void destroy_stream(NativeStream stream) noexcept = 0;
  /// Begins the use of a caller's stream, which release_stream ends. The result is the handle for all other
  /// calls.
  [[nodiscard]] virtual NativeStream adopt_stream(void* theirs) { return theirs; }
  virtual void release_stream(NativeStream /*stream*/) noexcept {}
  [[nodiscard]] virtual NativeStream default_stream() = 0;
  [[nodiscard]] virtual StreamKind kind_of(NativeStream stream) const noexcept = 0;
  /// No id is issued twice. It is zero only for a stream that was neither created nor adopted. The stream
  /// must not be capturing.
  [[nodiscard]] virtual std::uint64_t stream_id(NativeStream stream) = 0;
  /// Throws if the stream is another device's. It must not be capturing.
  virtual void check_stream(NativeStream stream) = 0;

  // Fences and waits.

  [[nodiscard]] virtual std::shared_ptr<Fence> make_fence() = 0;
  /// Returns a fence for what this thread has given the stream through this driver. It may cover more.
  [[nodiscard]] virtual std::shared_ptr<Fence> fence_own_work(NativeStream stream);
  /// Returns a fence for an event of the caller's, which may be dropped afterwards.
  [[nodiscard]] virtual std::shared_ptr<Fence> wrap_event(void* event);
  /// It also returns false if the driver cannot tell.
  [[nodiscard]] virtual bool is_idle(NativeStream /*stream*/) { return false; }
  /// Holds the stream's later work back until `fence`, which may come from any driver.
  virtual void order_after(NativeStream stream, const std::shared_ptr<const Fence>& fence) = 0;
  virtual void synchronize(NativeStream stream) = 0;
  /// Waits for every stream, destroyed ones included. It ruins any capture in progress.
  virtual void synchronize_device() = 0;
  /// Returns a fence for what synchronize_device would wait for, or null if the driver has none. It ruins
  /// captures too.
  [[nodiscard]] virtual std::shared_ptr<Fence> fence_device() { return nullptr; }
  /// Waits for all work that could touch this device's memory, that of other cards included, and leaves
  /// captures alone. Like a vendor's own free, it may hold up other threads' launches meanwhile.
  virtual void wait_for_all_work() { synchronize_device(); }
  /// Lets time pass between two polls of fences.
  virtual void pause(std::chrono::microseconds duration) { std::this_thread::sleep_for(duration); }

  // Work in stream order.

  virtual void enqueue(NativeStream stream, std::function<void()> task) = 0;
  virtual void fill(NativeStream stream, Range range, std::uint8_t value) = 0;
  /// Either side is this device's memory or the host's.
  virtual void copy(NativeStream stream, const Copy& copy) = 0;
  /// Does many small copies, of memory that kernels reach, in a few commands. It returns false if the driver
  /// has no such way.
  virtual bool gather(NativeStream /*stream*/, std::span<const Copy> /*copies*/) { return false; }
  /// Gives a hint about managed memory.
  virtual void prefetch(NativeStream /*stream*/, Range /*range*/, Affinity /*to*/) {}

 protected:
  struct Interfaces {
    Pages* pages = nullptr;
    Graphs* graphs = nullptr;
    Peers* peers = nullptr;
    Ipc* ipc = nullptr;
    CommandGroups* command_groups = nullptr;
    SharedSpace* shared_space = nullptr;
  };
  /// A driver calls this in its constructor.
  void provide(const Interfaces& interfaces) noexcept { interfaces_ = interfaces; }

  // These do the work of allocate_chunk and free_chunk, which also update `allocations`.

  /// Fills in the address and, as needed, the handle.
  virtual void take_chunk(Chunk& chunk) = 0;
  virtual void return_chunk(const Chunk& chunk) noexcept = 0;

 private:
  DeviceInfo info_;
  Capabilities capabilities_;
  AllocationMap allocations_;
  Interfaces interfaces_;
};

}  // namespace plimsoll::detail
