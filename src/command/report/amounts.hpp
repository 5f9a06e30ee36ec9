#pragma once

#include <algorithm>
#include <cstdint>

namespace plimsoll::detail::report {

constexpr std::uint64_t capped_sum(std::uint64_t a, std::uint64_t b) noexcept {
  return b > UINT64_MAX - a ? UINT64_MAX : a + b;
}
constexpr void add_to(std::uint64_t& sum, std::uint64_t value) noexcept { sum = capped_sum(sum, value); }
constexpr void raise_to(std::uint64_t& peak, std::uint64_t value) noexcept { peak = std::max(peak, value); }

/// Zero of nothing.
constexpr double ratio(std::uint64_t part, std::uint64_t whole) noexcept {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

/// Some blocks, objects or copies.
struct Amount {
  std::uint64_t count = 0;
  std::uint64_t bytes = 0;

  constexpr void add(std::uint64_t more_bytes) noexcept { *this += {1, more_bytes}; }
  constexpr void remove(std::uint64_t fewer_bytes) noexcept {
    --count;
    bytes -= fewer_bytes;
  }
  constexpr Amount& operator+=(Amount other) noexcept {
    add_to(count, other.count);
    add_to(bytes, other.bytes);
    return *this;
  }
};

}  // namespace plimsoll::detail::report
