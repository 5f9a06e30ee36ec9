#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "library/device/queued_work.hpp"
#include "library/driver/owned_stream.hpp"
#include "library/heap/stream_table.hpp"

namespace plimsoll::detail {

class DeviceCore;

/// The copies of a Stream that Plimsoll owns or wraps share one of these. While it lives, so does the stream.
class StreamOwner {
 public:
  /// Once made, it ends with destroy_stream if it `owns_stream`, else with release_stream.
  StreamOwner(std::shared_ptr<DeviceCore> device, NativeStream handle, bool owns_stream);
  StreamOwner(const StreamOwner&) = delete;
  StreamOwner& operator=(const StreamOwner&) = delete;
  ~StreamOwner();

  [[nodiscard]] StreamRef ref() const noexcept { return ref_; }
  [[nodiscard]] const std::shared_ptr<Timeline>& timeline_for_uses() const noexcept {
    return state_->timelines.back();
  }
  [[nodiscard]] Backlog& backlog() noexcept { return state_->backlog; }

 private:
  /// These members hold fences, which a forked child must not destroy.
  struct State {
    std::vector<std::shared_ptr<Timeline>> timelines;
    Backlog backlog;
  };

  std::shared_ptr<DeviceCore> device_;
  StreamRef ref_;
  std::unique_ptr<State> state_ = std::make_unique<State>();
  bool owns_stream_;
};

/// Lists the streams of one device that Plimsoll made or wrapped, and so keeps alive. It is thread-safe.
class OwnedStreams {
 public:
  explicit OwnedStreams(DeviceCore& device) noexcept : device_{device} {}

  std::shared_ptr<StreamOwner> make();
  /// Returns null if `theirs` turns out to be the default stream.
  std::shared_ptr<StreamOwner> wrap(void* theirs);
  /// Returns null if the stream has no owner any more.
  [[nodiscard]] std::shared_ptr<StreamOwner> find(std::uint64_t id);
  [[nodiscard]] bool is_any_capturing();
  /// An owner calls this when it ends.
  void forget(std::uint64_t id) noexcept;

  /// Returns a stream that never gets work, so what is allocated on it without waits is ready at once.
  [[nodiscard]] StreamRef idle();

 private:
  DeviceCore& device_;
  std::mutex mutex_;
  std::unordered_map<std::uint64_t, std::weak_ptr<StreamOwner>> owners_;
  std::optional<OwnedStream> idle_stream_;
  StreamRef idle_ref_;
  std::shared_ptr<Timeline> idle_timeline_;
};

}  // namespace plimsoll::detail
