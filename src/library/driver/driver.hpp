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

using NativeStream = void*;
using PageHandle = std::uint64_t;

/// Names the back end that runs math on a device.
enum class MathBackend : std::uint8_t { none, host, cuda, sycl };

/// What a driver can do, beyond what DeviceInfo tells users.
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
  /// What every block needs, such as to become a sub-buffer. A power of two.
  std::size_t least_alignment = 1;
  /// What every plain allocation has.
  std::size_t chunk_alignment = 256;
  /// The same for all drivers and contexts on one physical device. Empty if there is no telling.
  std::string card{};
};

struct PageKind {
  enum class Location : std::uint8_t { device, host };
  Location location = Location::device;
};

/// What a driver says of an address that Plimsoll did not allocate.
enum class ForeignMemory : std::uint8_t { unknown, pinned, device, other_device };

using IpcHandle = std::array<unsigned char, 64>;

/// `count` rows of `bytes` each.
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
  /// The device's default stream. It never dies and never captures.
  shared_default,
  /// One handle that names another stream in each thread, or in each green context.
  per_thread,
  /// A queue whose commands may overtake each other.
  unordered,
};

struct Capture {
  std::uint64_t id = 0;
  /// Tells apart the streams that take part in one capture.
  std::uint64_t branch = 0;
};

/// A point in a stream's work. It outlives its stream, and may be dropped while pending.
class Fence {
 public:
  Fence() = default;
  Fence(const Fence&) = delete;
  Fence& operator=(const Fence&) = delete;
  virtual ~Fence() = default;

  /// Moves the point to the end of `stream`. Waits that were queued before keep the old point.
  virtual void record(NativeStream stream) = 0;
  /// True also before the first record.
  [[nodiscard]] virtual bool is_done() const = 0;
  virtual void wait() const = 0;
};

/// One device behind a vendor's API. Every member is thread-safe and leaves the calling thread's current
/// device as it was. Failures throw Error, or DriverOutOfMemory. Members that give something back do not
/// throw. library/driver/conformance.hpp checks the rest of the contract.
class Driver {
 public:
  Driver(DeviceInfo info, Capabilities capabilities)
      : info_{std::move(info)}, capabilities_{std::move(capabilities)} {}
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  virtual ~Driver() = default;

  [[nodiscard]] const DeviceInfo& info() const noexcept { return info_; }
  [[nodiscard]] const Capabilities& capabilities() const noexcept { return capabilities_; }
  /// Such as "cuda".
  [[nodiscard]] std::string_view family() const noexcept {
    return std::string_view{info_.name}.substr(0, info_.name.find(':'));
  }
  /// The addresses that this driver has handed out.
  [[nodiscard]] AllocationMap& allocations() noexcept { return allocations_; }
  [[nodiscard]] virtual std::size_t free_bytes() = 0;

  /// The process is exiting or the device was reset. All handles are then dead and all work is over.
  [[nodiscard]] virtual bool is_gone() noexcept { return false; }

  // Pages, where info().maps_pages. Sizes and addresses are multiples of info().page_bytes. A page maps
  // only whole. Unmapping and releasing do not wait for queued work.
  [[nodiscard]] Address reserve_addresses(std::size_t bytes, std::size_t alignment);
  void free_addresses(Range range) noexcept;
  [[nodiscard]] virtual PageHandle create_page(std::size_t bytes, PageKind kind);
  virtual void release_page(PageHandle /*page*/, std::size_t /*bytes*/) noexcept {}
  virtual void map(Range range, PageHandle page);
  /// Makes a range of whole mappings usable.
  virtual void grant_access(Range /*range*/) {}
  virtual void unmap(Range /*range*/) noexcept {}

  // Plain allocations of one of info().kinds, aligned to 256 bytes at least. Freeing may wait for the device.
  [[nodiscard]] Chunk allocate_chunk(std::size_t bytes, ChunkKind kind = {});
  void free_chunk(Address start) noexcept;

  /// Throws, with the reason, if other processes cannot have the chunk.
  [[nodiscard]] virtual IpcHandle export_chunk(const Chunk& chunk);
  /// The same for a range in mapped pages. The handle's bytes are the same each time.
  [[nodiscard]] virtual IpcHandle export_pages(Range range);
  /// Takes the handle of either export. The result points to the start of what was exported.
  [[nodiscard]] virtual std::shared_ptr<void> import_chunk(const IpcHandle& handle, std::size_t bytes);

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

  [[nodiscard]] virtual NativeStream create_stream() = 0;
  /// Returns at once. Queued work still runs, and the handle's value may be issued again.
  virtual void destroy_stream(NativeStream stream) noexcept = 0;
  /// Begins and ends the use of a caller's stream. The result is the handle for all other calls.
  [[nodiscard]] virtual NativeStream adopt_stream(void* theirs) { return theirs; }
  virtual void release_stream(NativeStream /*stream*/) noexcept {}
  [[nodiscard]] virtual NativeStream default_stream() = 0;
  [[nodiscard]] virtual StreamKind kind_of(NativeStream stream) const noexcept = 0;
  /// Never issued twice. Zero only for a stream that was neither created nor adopted. It must not be
  /// capturing.
  [[nodiscard]] virtual std::uint64_t stream_id(NativeStream stream) = 0;
  /// Throws if the stream is another device's. It must not be capturing.
  virtual void check_stream(NativeStream stream) = 0;

  [[nodiscard]] virtual std::shared_ptr<Fence> make_fence() = 0;
  /// A fence for an event of the caller's, which may be dropped afterwards.
  [[nodiscard]] virtual std::shared_ptr<Fence> wrap_event(void* event);
  /// False also if the driver cannot tell.
  [[nodiscard]] virtual bool is_idle(NativeStream /*stream*/) { return false; }
  /// Holds the stream's later work back until `fence`, which may come from any driver.
  virtual void order_after(NativeStream stream, const std::shared_ptr<const Fence>& fence) = 0;
  virtual void synchronize(NativeStream stream) = 0;
  /// Waits for every stream, destroyed ones included. It ruins any capture in progress.
  virtual void synchronize_device() = 0;
  /// A fence for what synchronize_device would wait for, as ruinous to captures. Null if the driver has none.
  [[nodiscard]] virtual std::shared_ptr<Fence> fence_device() { return nullptr; }
  /// Waits for all work that could touch this device's memory, that of other cards included, and leaves
  /// captures alone. Like a vendor's own free, it may hold up other threads' launches meanwhile.
  virtual void wait_for_all_work() { synchronize_device(); }

  /// Lets time pass between two polls of fences.
  virtual void pause(std::chrono::microseconds duration) { std::this_thread::sleep_for(duration); }

  virtual void enqueue(NativeStream stream, std::function<void()> task) = 0;
  virtual void fill(NativeStream stream, Range range, std::uint8_t value) = 0;
  /// Either side is this device's memory or the host's.
  virtual void copy(NativeStream stream, const Copy& copy) = 0;
  /// Does many small copies, of memory that kernels reach, in a few commands. False if the driver has no such
  /// way.
  virtual bool gather(NativeStream /*stream*/, std::span<const Copy> /*copies*/) { return false; }
  /// Tries to let copy_with_peer reach the memory of another device, now and from now on.
  [[nodiscard]] virtual bool connect(Driver& /*peer*/) { return false; }
  /// Tries to let another device use this one's mapped pages, now and from now on, and changes nothing else.
  [[nodiscard]] virtual bool share_pages_with(Driver& /*peer*/) { return false; }
  virtual void copy_with_peer(NativeStream stream, const Copy& rows, Driver& /*to*/, Driver& /*from*/) {
    copy(stream, rows);
  }
  /// A hint, for managed memory.
  virtual void prefetch(NativeStream /*stream*/, Range /*range*/, Affinity /*to*/) {}
  /// Host memory that copies reach without blocking the caller.
  [[nodiscard]] virtual std::shared_ptr<void> allocate_staging(std::size_t bytes);

  // Graphs, where info().captures_graphs.
  /// True while the stream can be neither fenced nor asked for its id.
  [[nodiscard]] virtual bool is_capturing(NativeStream /*stream*/) noexcept { return false; }
  /// Unlike is_capturing, it is safe after a reset, when the stream's handle must not be touched.
  [[nodiscard]] virtual bool is_gone_or_capturing(NativeStream stream) noexcept {
    return is_gone() || is_capturing(stream);
  }
  /// The capture of a capturing stream, or nothing if it has failed.
  [[nodiscard]] virtual std::optional<Capture> capture_of(NativeStream /*stream*/) { return std::nullopt; }
  /// Calls `ended`, on any thread, when the graph being captured, its copies and their launches are gone.
  /// It must not call the driver.
  virtual void when_graph_ends(NativeStream /*stream*/, const std::function<void()>& /*ended*/) {}

 protected:
  // What the members of similar names do, before the map of allocations is updated.
  [[nodiscard]] virtual Address take_addresses(std::size_t bytes, std::size_t alignment);
  virtual void return_addresses(Range /*range*/) noexcept {}
  /// Fills in the address and, as needed, the handle.
  virtual void take_chunk(Chunk& chunk) = 0;
  virtual void return_chunk(const Chunk& chunk) noexcept = 0;

 private:
  DeviceInfo info_;
  Capabilities capabilities_;
  AllocationMap allocations_;
};

}  // namespace plimsoll::detail
