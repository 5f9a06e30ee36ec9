#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "library/diagnostics/labels.hpp"
#include "library/heap/node.hpp"

namespace plimsoll::detail {

/// Each class has pages of its own, so that blocks which stay cannot pin the pages of much larger ones. All
/// but the last are small, and have pages of the smallest size.
enum class SizeClass : std::uint8_t { up_to_2_kib, up_to_16_kib, up_to_128_kib, small, large };
/// The largest comes first.
inline constexpr std::array size_classes{SizeClass::large, SizeClass::small, SizeClass::up_to_128_kib,
                                         SizeClass::up_to_16_kib, SizeClass::up_to_2_kib};
constexpr std::size_t largest_small_bytes = std::size_t{1} << 20U;

/// `bytes` is not zero. A heap that does not use the classes below `least` has their blocks in that one.
constexpr SizeClass size_class_of(std::size_t bytes, SizeClass least) noexcept {
  const auto bits = static_cast<unsigned>(std::bit_width(std::min(bytes - 1, largest_small_bytes) | 1023U));
  return std::max(static_cast<SizeClass>((bits - 9) / 3), least);
}
static_assert(size_class_of(2048, {}) == SizeClass::up_to_2_kib &&
              size_class_of(2049, {}) == SizeClass::up_to_16_kib &&
              size_class_of(largest_small_bytes, {}) == SizeClass::small &&
              size_class_of(largest_small_bytes + 1, {}) == SizeClass::large);

/// No device is this large, and sums of such sizes cannot overflow.
constexpr std::size_t largest_block_bytes = std::size_t{1} << 48U;
constexpr std::size_t largest_alignment = std::size_t{1} << 30U;

template <class T>
struct PerClass {
  std::array<T, size_classes.size()> all{};
  T& operator[](SizeClass size_class) noexcept { return all[static_cast<std::size_t>(size_class)]; }
  const T& operator[](SizeClass size_class) const noexcept {
    return all[static_cast<std::size_t>(size_class)];
  }
};

struct Request {
  /// This much counts as live.
  std::size_t live_bytes = 0;
  /// The block occupies this much, in whole granules and up to largest_block_bytes.
  std::size_t bytes = 0;
  /// It is a power of two, from granule_bytes to largest_alignment.
  std::size_t alignment = granule_bytes;
  LabelId label = 0;
  SizeClass size_class = SizeClass::large;
  /// Its stream may be made to wait for others.
  bool may_wait_on_device = true;
  /// If there is no room, the answer is zero and not OutOfMemory, whose message takes long to make.
  bool has_fallback = false;
};

}  // namespace plimsoll::detail
