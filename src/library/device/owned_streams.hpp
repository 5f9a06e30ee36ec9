#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "library/device/stream_owner.hpp"
#include "library/driver/owned_stream.hpp"

namespace plimsoll::detail {

/// Lists the streams of one device that Plimsoll made or wrapped, and so keeps alive. It is thread-safe.
class OwnedStreams {
 public:
  explicit OwnedStreams(DeviceCore& device) noexcept : device_{device} {}

  std::shared_ptr<StreamOwner> make();
  /// Returns null if `theirs` turns out to be the default stream.
  std::shared_ptr<StreamOwner> wrap(void* theirs);
  /// Returns null if the stream has no owner any more.
  [[nodiscard]] std::shared_ptr<StreamOwner> find(std::uint64_t id);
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
