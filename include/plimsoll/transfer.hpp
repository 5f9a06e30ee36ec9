#pragma once

#include <cstddef>
#include <cstdint>
#include <plimsoll/memory.hpp>

namespace plimsoll {

/// Where bytes are read: any pointer, on the host or on a device, or a place in a block.
class Source {
 public:
  Source(const void* pointer) noexcept : address_{reinterpret_cast<std::uintptr_t>(pointer)} {}
  /// A transfer that would run past the block's end is refused.
  Source(const Block& block, std::size_t offset = 0) noexcept
      : address_{block.id + offset}, room_bytes_{offset < block.bytes ? block.bytes - offset : 0} {}

 private:
  friend struct detail::Access;
  std::uint64_t address_;
  std::size_t room_bytes_ = SIZE_MAX;
};

/// Where bytes are written.
class Target : public Source {
 public:
  Target(void* pointer) noexcept : Source{pointer} {}
  Target(const Block& block, std::size_t offset = 0) noexcept : Source{block, offset} {}
};

/// One of the pieces of a list copy.
struct Piece {
  Target to;
  Source from;
  std::size_t bytes = 0;
};

/// The way that a transfer takes. The values equal those of plimsoll_route. Later releases may add more.
enum class Route : std::uint8_t {
  /// The bytes were there already.
  none = 0,
  /// The host reaches both ends.
  host = 1,
  within_device = 2,
  to_device = 3,
  from_device = 4,
  /// Between ordinary host memory and a device, through pinned memory.
  staged_to_device = 5,
  staged_from_device = 6,
  /// Straight from one device to another.
  peer = 7,
  /// From one device to another, through the host.
  relayed = 8,
};

struct TransferCount {
  /// Each piece of a list counts as one.
  std::uint64_t transfers = 0;
  std::uint64_t bytes = 0;
};

}  // namespace plimsoll
