#pragma once

#include "library/driver/driver.hpp"

namespace plimsoll::detail {

/// Says how the host and the devices share an allocation.
enum class SharingRule : std::uint8_t {
  /// All may touch it at any time.
  at_once,
  /// It belongs either to the host or to the devices, and the runtime moves it when that changes.
  in_turns,
};

/// Owns memory that has one address on the host and on several devices. It starts as zeros, with the host.
/// All work on it must have finished before it is destroyed. It is thread-safe.
class SharedAllocation {
 public:
  SharedAllocation() = default;
  SharedAllocation(const SharedAllocation&) = delete;
  SharedAllocation& operator=(const SharedAllocation&) = delete;
  virtual ~SharedAllocation() = default;

  /// It is aligned to a page of the host's.
  [[nodiscard]] virtual Address address() const noexcept = 0;
  /// Returns the side that it was last given to.
  [[nodiscard]] virtual Affinity side() const noexcept = 0;
  /// Under SharingRule::in_turns, gives all of it to one side, in the order of a stream of one of its devices
  /// and after the previous turn.
  virtual void give_to(Affinity side, Driver& driver, NativeStream stream) = 0;
};

/// A driver has this interface if its runtime can give several devices one address. Driver's rules apply.
class SharedSpace {
 public:
  SharedSpace() = default;
  SharedSpace(const SharedSpace&) = delete;
  SharedSpace& operator=(const SharedSpace&) = delete;
  virtual ~SharedSpace() = default;

  /// Tells whether such an allocation would serve the device of `member`, which may be this driver.
  [[nodiscard]] virtual bool can_share(const Driver& member, std::size_t bytes, SharingRule rule) const = 0;
  [[nodiscard]] virtual std::unique_ptr<SharedAllocation> allocate_shared(std::size_t bytes,
                                                                          SharingRule rule) = 0;
};

}  // namespace plimsoll::detail
