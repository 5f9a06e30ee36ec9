#pragma once

#include <memory>
#include <optional>

#include "library/device/device_core.hpp"
#include "library/device/transfers_in_flight.hpp"
#include "library/device/user_task.hpp"

// This file has the streams and the staging memory that one transfer works with.

namespace plimsoll::detail {

struct DeviceStream {
  DeviceCore& device;
  StreamRef ref;
  /// This is the timeline for frees and uses, if the Stream has it at hand.
  const std::shared_ptr<Timeline>* timeline = nullptr;
  /// Plimsoll made the stream for one transfer.
  bool is_temporary = false;

  [[nodiscard]] Driver& driver() const noexcept { return device.driver(); }
  [[nodiscard]] bool is_capturing() const noexcept {
    return ref.can_capture && driver().is_capturing(ref.handle);
  }

  void wait_for(const DeviceStream& other) const {
    const auto fence = other.driver().make_fence();
    fence->record(other.ref.handle);
    driver().order_after(ref.handle, fence);
  }
};

/// A side stream forks from a main stream and joins it again. The main one may be another device's.
///
/// It is made for one transfer. One that was kept would put the transfers of unrelated streams in a row, and
/// one stream could then wait for another that waits for it.
class SideStream {
 public:
  /// Its work comes after what `main` has been given so far.
  SideStream(DeviceCore& device, const DeviceStream& main)
      : main_{main}, owner_{device.owned_streams().make()}, stream_{device, owner_->ref(), nullptr, true} {
    stream_.wait_for(main_);
  }
  SideStream(const SideStream&) = delete;
  SideStream& operator=(const SideStream&) = delete;
  /// After a failure too, nothing may be left running out of order.
  ~SideStream() {
    if (!has_joined_ && !attempt([&] { join(); }))
      attempt([&] { stream_.driver().synchronize(stream_.ref.handle); });
  }

  [[nodiscard]] const DeviceStream& stream() const noexcept { return stream_; }
  /// What `main` is given from now on comes after its work.
  void join() {
    main_.wait_for(stream_);
    has_joined_ = true;
  }

 private:
  DeviceStream main_;
  std::shared_ptr<StreamOwner> owner_;
  DeviceStream stream_;
  bool has_joined_ = false;
};

/// Calls `work` with a stream of `device`, in the order of `main`.
template <class Work>
void work_on(DeviceCore& device, const DeviceStream& main, Work work) {
  if (&device.driver() == &main.driver()) {
    work(main);
    return;
  }
  if (main.is_capturing()) {
    fail(ErrorCode::unsupported, "a graph of {} cannot capture a transfer that {} must carry out",
         main.driver().info().name, device.driver().info().name);
  }
  SideStream side_stream{device, main};
  work(side_stream.stream());
  side_stream.join();
}

/// Owns host memory that suits a device's copies. It is freed in the order of its stream, so a stream of the
/// program's reuses it at once. A temporary stream cannot, and to hand it to another would tie unrelated
/// streams together. There the caller is held back while much is in flight.
class Staging {
 public:
  enum class Ready : std::uint8_t { in_stream_order, at_once };

  Staging(const DeviceStream& stream, std::size_t bytes, Ready ready = Ready::in_stream_order)
      : stream_{stream}, bytes_{bytes} {
    // Moves of buffers, and copies on another device's stream, cannot reuse a stream's slabs, so this bounds
    // the pinned memory that they hold.
    constexpr QueuedWork::Limit limit{.weight = std::size_t{192} << 20U,
                                      .first_excess = std::size_t{48} << 20U};
    if (stream.is_temporary && !UserTask::is_on_this_thread())
      transfers_in_flight().staged.make_room(bytes, limit);
    address_ = stream.device.take_untraced(
        stream.device.kind_heaps().staging().heap, bytes, granule_bytes, intern_label("staging"),
        ready == Ready::at_once ? std::nullopt : std::optional{stream.ref});
  }
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging() {
    stream_.device.return_untraced(address_, stream_.ref);
    if (stream_.is_temporary)
      attempt([&] { transfers_in_flight().staged.add_stream(stream_.device, stream_.ref.handle, bytes_); });
  }

  [[nodiscard]] Address address() const noexcept { return address_; }

 private:
  DeviceStream stream_;
  std::size_t bytes_;
  Address address_ = 0;
};

}  // namespace plimsoll::detail
