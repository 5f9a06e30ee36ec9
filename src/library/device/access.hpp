#pragma once

#include <plimsoll/device.hpp>

#include "library/device/device_core.hpp"
#include "support/base/error.hpp"

namespace plimsoll::detail {

/// Converts between the public handles and what they stand for. An empty handle throws.
struct Access {
  static Device device(std::shared_ptr<DeviceCore> core) noexcept {
    Device device;
    device.core_ = std::move(core);
    return device;
  }

  static DeviceCore& core(const Device& device) {
    if (!device) [[unlikely]] {
      refuse_empty("Device");
    }
    return *device.core_;
  }

  static Stream stream(DeviceCore& core, StreamRef ref) noexcept {
    Stream stream;
    stream.device_ = &core;
    stream.handle_ = ref.handle;
    stream.id_ = ref.id;
    stream.can_capture_ = ref.can_capture;
    stream.is_unordered_ = ref.is_unordered;
    return stream;
  }

  static Stream stream(DeviceCore& core, std::shared_ptr<StreamOwner> owner) noexcept {
    Stream result = stream(core, owner->ref());
    result.owner_ = std::move(owner);
    return result;
  }

  static DeviceCore& core(const Stream& stream) {
    if (!stream) refuse_empty("Stream");
    return *stream.device_;
  }

  static StreamRef ref(const Stream& stream) noexcept {
    return {stream.handle_, stream.id_, stream.can_capture_, stream.is_unordered_};
  }

  /// Throws unless the stream is this device's.
  static StreamRef ref(const Stream& stream, const DeviceCore& core) {
    if (stream.device_ != &core) [[unlikely]] {
      refuse_foreign(stream, core);
    }
    return ref(stream);
  }

  /// Returns null for a raw or default stream.
  static const std::shared_ptr<Timeline>* timeline_for_uses(const Stream& stream) noexcept {
    return stream.owner_ ? &stream.owner_->timeline_for_uses() : nullptr;
  }

  /// Returns null for a raw stream.
  static Backlog* backlog(const Stream& stream) {
    DeviceCore& device = core(stream);
    if (stream.owner_) return &stream.owner_->backlog();
    return stream.id_ != 0 ? &device.default_backlog() : nullptr;
  }

  /// Returns the place's address, and the bytes from there to the end of its block if that is known.
  static Range room(const Source& place) noexcept { return {place.address_, place.room_bytes_}; }

  static ImportedBlock imported(std::shared_ptr<void> data, std::size_t bytes) noexcept {
    ImportedBlock block;
    block.data_ = std::move(data);
    block.bytes_ = bytes;
    return block;
  }

  static Arena arena(std::shared_ptr<ArenaHandle> handle) noexcept {
    Arena arena;
    arena.handle_ = std::move(handle);
    return arena;
  }

  static const ArenaHandle& handle(const Arena& arena) {
    if (!arena) refuse_empty("Arena");
    return *arena.handle_;
  }

 private:
  [[noreturn, gnu::noinline]] static void refuse_empty(const char* type) {
    fail(ErrorCode::invalid_argument, "the {} handle is empty", type);
  }

  [[noreturn, gnu::noinline]] static void refuse_foreign(const Stream& stream, const DeviceCore& device) {
    fail(ErrorCode::invalid_argument, "the stream belongs to {}, not to {}",
         core(stream).driver().info().name, device.driver().info().name);
  }
};

}  // namespace plimsoll::detail
