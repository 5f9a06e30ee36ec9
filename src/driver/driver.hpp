#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <plimsoll/device_info.hpp>
#include <thread>

#include "base/range.hpp"

namespace plimsoll::detail {

using NativeStream = void*;
using PageHandle = std::uint64_t;

/// What a driver can do, beyond what DeviceInfo tells users.
struct Capabilities {
  /// One page can be mapped at two addresses at once.
  bool aliases_pages = false;
  /// Pages can live in host memory.
  bool host_pages = false;
  /// Pages can be created for export to other processes.
  bool exports_pages = false;
  /// Memory is granted beyond what is free, and becomes real when it is touched or committed.
  bool overcommits = false;
};

struct PageKind {
  enum class Location : std::uint8_t { device, host };
  Location location = Location::device;
  bool exportable = false;
};

/// A plain allocation: an address or, on a device without pointers, a buffer.
struct Chunk {
  Address address = 0;
  void* buffer = nullptr;
};

/// `count` rows of `bytes` each.
struct Copy {
  Address to = 0;
  Address from = 0;
  std::size_t bytes = 0;
  std::size_t count = 1;
  std::size_t to_pitch = 0;
  std::size_t from_pitch = 0;
};

enum class StreamKind : std::uint8_t {
  ordinary,
  /// The device's default stream. It never dies and never captures.
  shared_default,
  /// One handle that names another stream in each thread.
  per_thread,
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
/// throw. driver/conformance.hpp checks the rest of the contract.
class Driver {
 public:
  Driver(DeviceInfo info, Capabilities capabilities) : info_{std::move(info)}, capabilities_{capabilities} {}
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  virtual ~Driver() = default;

  [[nodiscard]] const DeviceInfo& info() const noexcept { return info_; }
  [[nodiscard]] const Capabilities& capabilities() const noexcept { return capabilities_; }
  [[nodiscard]] virtual std::size_t free_bytes() = 0;

  /// The process is exiting or the device was reset. All handles are then dead and all work is over.
  [[nodiscard]] virtual bool is_gone() noexcept { return false; }

  // Pages, where info().maps_pages. Sizes and addresses are multiples of info().page_bytes. A page maps
  // only whole. Unmapping and releasing do not wait for queued work.
  [[nodiscard]] virtual Address reserve_addresses(std::size_t bytes, std::size_t alignment) = 0;
  virtual void free_addresses(Range range) noexcept = 0;
  [[nodiscard]] virtual PageHandle create_page(std::size_t bytes, PageKind kind) = 0;
  virtual void release_page(PageHandle page, std::size_t bytes) noexcept = 0;
  virtual void map(Range range, PageHandle page) = 0;
  /// Makes a range of whole mappings usable.
  virtual void grant_access(Range range) = 0;
  virtual void unmap(Range range) noexcept = 0;

  // Plain allocations, aligned to 256 bytes at least.
  [[nodiscard]] virtual Chunk allocate_chunk(std::size_t bytes) = 0;
  virtual void free_chunk(Chunk chunk, std::size_t bytes) noexcept = 0;

  /// Makes memory real now, on a driver that overcommits.
  virtual void commit(Range /*range*/) {}
  /// Tells a memory checker, where there is one, whether the program may touch `range`.
  virtual void set_poisoned(Range /*range*/, bool /*poisoned*/) noexcept {}

  [[nodiscard]] virtual NativeStream create_stream() = 0;
  /// Returns at once. Queued work still runs, and the handle's value may be issued again.
  virtual void destroy_stream(NativeStream stream) noexcept = 0;
  [[nodiscard]] virtual NativeStream default_stream() = 0;
  [[nodiscard]] virtual StreamKind kind_of(NativeStream stream) const noexcept = 0;
  /// Never zero and never issued twice. The stream must not be capturing.
  [[nodiscard]] virtual std::uint64_t stream_id(NativeStream stream) = 0;
  /// Throws if the stream is another device's. It must not be capturing.
  virtual void check_stream(NativeStream stream) = 0;

  [[nodiscard]] virtual std::shared_ptr<Fence> make_fence() = 0;
  /// Holds the stream's later work back until `fence`, which may come from any driver.
  virtual void order_after(NativeStream stream, const std::shared_ptr<const Fence>& fence) = 0;
  virtual void synchronize(NativeStream stream) = 0;
  /// Waits for every stream, destroyed ones included. It ruins any capture in progress.
  virtual void synchronize_device() = 0;

  /// Lets time pass between two polls of fences.
  virtual void pause(std::chrono::microseconds duration) { std::this_thread::sleep_for(duration); }

  virtual void enqueue(NativeStream stream, std::function<void()> task) = 0;
  virtual void fill(NativeStream stream, Range range, std::uint8_t value) = 0;
  /// Either side is this device's memory or the host's.
  virtual void copy(NativeStream stream, const Copy& copy) = 0;
  /// Host memory that copies reach without blocking the caller.
  [[nodiscard]] virtual std::shared_ptr<void> allocate_staging(std::size_t bytes) = 0;

  // Graphs, where info().captures_graphs.
  /// True while the stream can be neither fenced nor asked for its id.
  [[nodiscard]] virtual bool is_capturing(NativeStream /*stream*/) noexcept { return false; }
  /// The capture of a capturing stream, or nothing if it has failed.
  [[nodiscard]] virtual std::optional<Capture> capture_of(NativeStream /*stream*/) { return std::nullopt; }
  /// Calls `ended`, on any thread, when the graph being captured, its copies and their launches are gone.
  /// It must not call the driver.
  virtual void when_graph_ends(NativeStream /*stream*/, const std::function<void()>& /*ended*/) {}

 private:
  DeviceInfo info_;
  Capabilities capabilities_;
};

}  // namespace plimsoll::detail
