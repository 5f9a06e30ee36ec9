#pragma once

#include <memory>

#include "library/device/backlog.hpp"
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

}  // namespace plimsoll::detail
