#pragma once

#include <plimsoll/export.h>

#include <cstdint>
#include <functional>
#include <memory>

namespace plimsoll {
namespace detail {
class DeviceCore;
class StreamAnchor;
struct Access;
}  // namespace detail

/// A copyable handle to an in-order queue of work on one device. Device makes them.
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
  /// The task must not throw. On CUDA it must not call CUDA, nor Plimsoll on a CUDA device.
  void enqueue(std::function<void()> task) const;

  /// The driver's own handle: a cudaStream_t on CUDA.
  [[nodiscard]] void* native() const noexcept { return handle_; }

  explicit operator bool() const noexcept { return device_ != nullptr; }

 private:
  friend struct detail::Access;
  std::shared_ptr<detail::StreamAnchor> anchor_;
  detail::DeviceCore* device_ = nullptr;
  void* handle_ = nullptr;
  std::uint64_t id_ = 0;
  bool can_capture_ = false;
};

}  // namespace plimsoll
