#pragma once

#include <plimsoll/export.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <plimsoll/device.hpp>
#include <plimsoll/math/description.hpp>
#include <string_view>
#include <vector>

// The memory that vendors' libraries take for themselves. Device::holders lists it by name.

namespace plimsoll::math {

/// Makes the handles and loads the kernels that operations like these need, by running small ones, and waits.
/// Without a list it does so for every operation and type. Vendors choose some kernels by size, and those
/// still load later, so leave the card 64 MiB.
PLIMSOLL_API void warm_up(const Stream& stream, const std::vector<Description>& like = {});

/// Gives the shared handles of a device back, once the operations that use them are gone.
PLIMSOLL_API void release_handles(const Device& device);

/// Keeps room in the budget, for as long as a copy of it lives.
struct Headroom {
  /// What the call held at its peak, and what it still held afterwards.
  std::size_t peak_bytes = 0;
  std::size_t kept_bytes = 0;
  std::shared_ptr<void> charge;
};

/// False on a GPU that does not tell its free memory, as under OpenCL, and on a processor where `malloc` has
/// been replaced by one that keeps no count.
[[nodiscard]] PLIMSOLL_API bool can_measure_headroom(const Device& device);

/// Runs `call`, waits for the stream, and charges the most that was taken behind Plimsoll's back meanwhile.
/// It samples the device's free memory, so it counts what other threads and processes take too, and can miss
/// a peak of less than some tens of microseconds. Where it cannot measure, it runs nothing and throws
/// ErrorCode::unsupported.
[[nodiscard]] PLIMSOLL_API Headroom keep_headroom(const Stream& stream, std::string_view name,
                                                  const std::function<void()>& call);

}  // namespace plimsoll::math
