#pragma once

#include <array>
#include <cstdint>

#include "library/diagnostics/labels.hpp"
#include "library/heap/node.hpp"
#include "support/base/choose.hpp"

namespace plimsoll::detail {

/// Small blocks have pages of their own, of the smallest size, so that they cannot pin large ones.
enum class SizeClass : std::uint8_t { small, large };
inline constexpr std::array size_classes{SizeClass::small, SizeClass::large};
constexpr std::size_t largest_small_bytes = std::size_t{1} << 20U;

/// No device is this large, and sums of such sizes cannot overflow.
constexpr std::size_t largest_block_bytes = std::size_t{1} << 48U;
constexpr std::size_t largest_alignment = std::size_t{1} << 30U;

template <class T>
struct PerClass {
  T small;
  T large;
  T& operator[](SizeClass size_class) noexcept {
    return *choose(size_class == SizeClass::small, &small, &large);
  }
  const T& operator[](SizeClass size_class) const noexcept {
    return *choose(size_class == SizeClass::small, &small, &large);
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
