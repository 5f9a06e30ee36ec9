#pragma once

#include <map>
#include <optional>

#include "library/math/harness/sketch.hpp"

namespace plimsoll::test {

/// The arrays of math::Arguments. The pattern of a sparse result comes last.
enum class Field : std::uint8_t {
  a_offsets,
  a_columns,
  a,
  b_offsets,
  b_columns,
  b,
  x,
  y,
  pivots,
  result,
  c,
  c_offsets,
  c_columns
};

/// The data of one run, and the answer.
struct Problem {
  math::Description description{};
  std::optional<Number> alpha{};
  std::optional<Number> beta{};
  std::map<Field, Image> images{};
  /// Of a result that must be counted.
  std::optional<std::int64_t> nonzeros{};
  bool is_shifted = false;
  /// The result of a sparse solve starts as its right-hand side.
  bool is_in_place = false;

  Image& image(Field part, Type type) { return images.try_emplace(part, type).first->second; }
};

/// The seed gives the values, alpha and beta. The arrays' sizes and the patterns do not depend on it.
[[nodiscard]] Problem pose(const Sketch& sketch, std::uint64_t seed);
/// Its part for transforms.
void pose_fft(Problem& problem, Dice& dice);

}  // namespace plimsoll::test
