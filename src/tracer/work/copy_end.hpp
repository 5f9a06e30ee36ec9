#pragma once

#include "tracer/record/recording.hpp"

namespace plimsoll::tracer {

/// The source or the destination of a copy.
struct CopyEnd {
  static constexpr int host = -1;

  /// A pointer, or the handle of a whole buffer.
  detail::Address address = 0;
  /// The device's index among those of its API.
  int device = host;
  /// Where the copy starts in the buffer.
  std::size_t offset = 0;
  /// The host uses this memory in place, so mapping it moves nothing.
  bool is_coherent = true;
};

inline Event::Direction direction_of(const CopyEnd& to, const CopyEnd& from) noexcept {
  using enum Event::Direction;
  if (from.device == CopyEnd::host) return to.device == CopyEnd::host ? within_host : to_device;
  if (to.device == CopyEnd::host) return from_device;
  return to.device == from.device ? within_device : between_devices;
}

inline Event copy_event(const CopyEnd& to, const CopyEnd& from, std::uint64_t bytes) noexcept {
  return {.kind = Event::Kind::copy,
          .address = to.address,
          .bytes = bytes,
          .alignment = to.device != CopyEnd::host ? to.offset : from.offset,
          .memory = number_of(direction_of(to, from)),
          .other = from.address};
}

}  // namespace plimsoll::tracer
