#pragma once

#include <memory>
#include <optional>

#include "library/device/device_core.hpp"
#include "library/device/transfers_in_flight.hpp"
#include "library/device/user_task.hpp"

// The streams and the staging memory that one transfer works with.

namespace plimsoll::detail {

/// A stream with its device.
struct Track {
  DeviceCore& device;
  StreamRef stream;
  /// For frees and uses, where a handle that outlives the track has it at hand.
  const std::shared_ptr<Timeline>* timeline = nullptr;
  /// Plimsoll made the stream for one transfer.
  bool is_temporary = false;

  [[nodiscard]] Driver& driver() const noexcept { return device.driver(); }
  [[nodiscard]] bool is_capturing() const noexcept {
    return stream.can_capture && driver().is_capturing(stream.handle);
  }

  void wait_for(const Track& other) const {
    const auto fence = other.driver().make_fence();
    fence->record(other.stream.handle);
    driver().order_after(stream.handle, fence);
  }
};

/// A stream whose work has its place in another, which may be another device's.
///
/// It is made for one transfer. One that was kept would put the transfers of unrelated streams in a row, and
/// one stream could then wait for another that waits for it.
class Siding {
 public:
  /// Its work comes after what `main` has been given so far.
  Siding(DeviceCore& device, const Track& main)
      : main_{main}, anchor_{device.make_stream()}, track_{device, anchor_->ref(), nullptr, true} {
    track_.wait_for(main_);
  }
  Siding(const Siding&) = delete;
  Siding& operator=(const Siding&) = delete;
  /// After a failure too, nothing may be left running out of order.
  ~Siding() {
    if (!has_joined_ && !attempt([&] { join(); }))
      attempt([&] { track_.driver().synchronize(track_.stream.handle); });
  }

  [[nodiscard]] const Track& track() const noexcept { return track_; }
  /// What `main` is given from now on comes after its work.
  void join() {
    main_.wait_for(track_);
    has_joined_ = true;
  }

 private:
  Track main_;
  std::shared_ptr<StreamAnchor> anchor_;
  Track track_;
  bool has_joined_ = false;
};

/// Calls `work` with a stream of `device`, in the order of `main`.
template <class Work>
void work_on(DeviceCore& device, const Track& main, Work work) {
  if (&device.driver() == &main.driver()) {
    work(main);
    return;
  }
  if (main.is_capturing()) {
    fail(ErrorCode::unsupported, "a graph of {} cannot capture a transfer that {} must carry out",
         main.driver().info().name, device.driver().info().name);
  }
  Siding siding{device, main};
  work(siding.track());
  siding.join();
}

/// Host memory that suits a device's copies. It is freed in the order of its stream, so a stream of the
/// program's reuses it at once. A temporary stream cannot, and to hand it to another would tie unrelated
/// streams together. There the caller is held back while much is in flight.
class Staging {
 public:
  enum class Ready : std::uint8_t { in_stream_order, at_once };

  Staging(const Track& track, std::size_t bytes, Ready ready = Ready::in_stream_order)
      : track_{track}, bytes_{bytes} {
    constexpr QueuedWork::Limit limit{.weight = std::size_t{192} << 20U,
                                      .first_excess = std::size_t{48} << 20U};
    if (track.is_temporary && !UserTask::is_on_this_thread())
      transfers_in_flight().staged.make_room(bytes, limit);
    address_ = track.device.take_staging(
        bytes, ready == Ready::at_once ? std::nullopt : std::optional{track.stream});
  }
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging() {
    track_.device.return_staging(address_, track_.stream);
    if (track_.is_temporary)
      attempt([&] { transfers_in_flight().staged.add_stream(track_.device, track_.stream.handle, bytes_); });
  }

  [[nodiscard]] Address address() const noexcept { return address_; }

 private:
  Track track_;
  std::size_t bytes_;
  Address address_ = 0;
};

}  // namespace plimsoll::detail
