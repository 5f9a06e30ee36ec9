#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

namespace plimsoll::detail {

using Address = std::uint64_t;

struct Range {
  Address address = 0;
  std::size_t bytes = 0;

  [[nodiscard]] constexpr Address end() const noexcept { return address + bytes; }
  [[nodiscard]] constexpr bool contains(Address inner) const noexcept { return inner - address < bytes; }
  [[nodiscard]] constexpr bool contains(Range inner) const noexcept {
    return inner.address >= address && inner.end() <= end();
  }
  friend constexpr bool operator==(Range, Range) = default;
};

constexpr Range between(Address begin, Address end) noexcept { return {begin, end - begin}; }

constexpr std::uint64_t round_down(std::uint64_t value, std::uint64_t unit) noexcept {
  return value - (value % unit);
}
constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t unit) noexcept {
  return round_down(value + unit - 1, unit);
}
/// Rounds up to a multiple of a power of two, without a division.
constexpr std::uint64_t align_up(std::uint64_t value, std::uint64_t alignment) noexcept {
  return (value + alignment - 1) & ~(alignment - 1);
}
/// Returns how far `a` exceeds `b`, or zero.
constexpr std::size_t excess(std::size_t a, std::size_t b) noexcept { return a > b ? a - b : 0; }

inline Address address_of(const void* pointer) noexcept { return reinterpret_cast<Address>(pointer); }
inline void* pointer_to(Address address) noexcept {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace plimsoll::detail
