#pragma once

#include <bit>
#include <cstdint>

namespace plimsoll::detail {

/// Computes `condition ? yes : no` for a word or a pointer, in arithmetic. Compilers make a branch of the
/// plain form, and a branch on a program's sizes is often mispredicted: the driver calls between two requests
/// push the earlier ones out of the processor's history.
template <class Word>
[[nodiscard]] Word choose(bool condition, Word yes, Word no) noexcept {
  const auto other = std::bit_cast<std::uint64_t>(no);
  const std::uint64_t mask = 0 - static_cast<std::uint64_t>(condition);
  return std::bit_cast<Word>(other ^ ((std::bit_cast<std::uint64_t>(yes) ^ other) & mask));
}

}  // namespace plimsoll::detail
