#pragma once

#include "tracer/hooks/cuda/hooks.hpp"

namespace plimsoll::inject::cuda {

struct CopyEnd {
  std::uint64_t address = 0;
  cu::Device device = cu::host_device;
};

inline Event::Direction direction_of(CopyEnd to, CopyEnd from) noexcept {
  using enum Event::Direction;
  if (from.device == cu::host_device) return to.device == cu::host_device ? within_host : to_device;
  if (to.device == cu::host_device) return from_device;
  return to.device == from.device ? within_device : between_devices;
}

inline Event copy_event(CopyEnd to, CopyEnd from, std::uint64_t bytes) noexcept {
  return {.kind = Event::Kind::copy,
          .address = to.address,
          .bytes = bytes,
          .memory = number_of(direction_of(to, from)),
          .other = from.address};
}

}  // namespace plimsoll::inject::cuda
