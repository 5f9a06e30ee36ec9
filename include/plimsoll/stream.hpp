#pragma once

#include <plimsoll/export.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <plimsoll/transfer.hpp>
#include <type_traits>
#include <utility>
#include <vector>

namespace plimsoll {
class Device;
namespace detail {
class DeviceCore;
class StreamOwner;
struct Access;
/// Waits for queued copies that touch ordinary host memory. It comes before each throw.
PLIMSOLL_API void finish_host_copies() noexcept;
}  // namespace detail

/// A copyable handle to a queue of work on one device. Device makes them. Plimsoll's own work keeps its place
/// in the stream even where a wrapped queue is out of order.
/// Any thread may use it. Dropping the last handle never waits for queued work.
class PLIMSOLL_API Stream {
 public:
  /// An empty handle, to be assigned later.
  Stream() noexcept = default;
  // There is no move: it would leave a handle that names a stream and does not keep it alive.
  Stream(const Stream&) noexcept = default;
  Stream& operator=(const Stream&) noexcept = default;
  ~Stream() = default;

  /// Blocks until the work queued so far has finished.
  void synchronize() const;

  /// Makes this stream's later work wait for what `other` has queued so far, without blocking the host.
  /// `other` may belong to another device.
  void wait_for(const Stream& other) const;

  /// Runs `task` on a host thread, in stream order. This is how the host device is given work.
  /// The task must not throw. On CUDA and HIP it must not call the driver, nor Plimsoll on such a device.
  void enqueue(std::function<void()> task) const;

  /// Copies between any two places, which must not overlap unless they are the same. Both are touched in
  /// stream order and must stay valid until then, ordinary host memory too. As for a kernel, declare the use
  /// of a block that is to be freed on another stream. Before Plimsoll throws, it waits for the copies that
  /// touch ordinary host memory, so the unwinding may free that.
  void copy(Target to, Source from, std::size_t bytes) const;
  void copy(Target to, Pitch to_pitch, Source from, Pitch from_pitch, const Extent& extent) const;
  /// The pieces run in no order among themselves. A bad one refuses them all, but if staging memory or a
  /// driver fails, some may have been queued. The list itself is not needed after the call.
  void copy(const Piece* pieces, std::size_t count) const;
  void copy(const std::vector<Piece>& pieces) const { copy(pieces.data(), pieces.size()); }

  /// Writes `count` copies of a pattern of up to 128 bytes.
  void fill(Target to, const void* pattern, std::size_t pattern_bytes, std::size_t count) const;
  template <class T>
  void fill(T* to, const std::common_type_t<T>& value, std::size_t count) const {
    static_assert(std::is_trivially_copyable_v<T>, "a fill copies bytes");
    fill(to, &value, sizeof(T), count);
  }

  /// Moves managed memory, or part of a paged block, ahead of its use. To move pages it waits for all queued
  /// work. It does nothing to device memory that is not paged, or while pages cannot move.
  void prefetch(const void* pointer, std::size_t bytes, Affinity to = Affinity::device) const;
  /// Sends such memory to the host, where work can still reach it.
  void evict(const void* pointer, std::size_t bytes) const { prefetch(pointer, bytes, Affinity::host); }

  /// Sets the most submissions that may be unfinished, or with zero no limit. Plimsoll's own count. A
  /// submission may block once half as many are unfinished. Until it is called there is a default limit,
  /// which gives way while the stream stands still. A raw stream has no limit.
  void limit_backlog(std::size_t submissions) const;
  /// Counts submissions of the caller's, such as one round of a loop, and blocks if the stream is too far
  /// behind. It never blocks inside a task or a graph capture.
  void pace(std::size_t submissions = 1) const;
  /// Paces the stream, and returns what `launch` returns.
  template <class Launch>
  decltype(auto) submit(Launch&& launch) const {
    pace();
    return std::forward<Launch>(launch)();
  }

  [[nodiscard]] Device device() const;

  /// The driver's own handle: a cudaStream_t, hipStream_t, cl_command_queue or sycl::queue*.
  [[nodiscard]] void* native() const noexcept { return handle_; }

  explicit operator bool() const noexcept { return device_ != nullptr; }

 private:
  friend struct detail::Access;
  std::shared_ptr<detail::StreamOwner> owner_;
  detail::DeviceCore* device_ = nullptr;
  void* handle_ = nullptr;
  std::uint64_t id_ = 0;
  bool can_capture_ = false;
  bool is_unordered_ = false;
};

}  // namespace plimsoll
