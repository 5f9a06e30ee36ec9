#pragma once

#include <plimsoll/math/description.hpp>
#include <string>

#include "library/math/harness/image.hpp"

namespace plimsoll::test {

/// An operation and the patterns of its sparse operands, as they are stored, but by rows even for CSC.
struct Sketch {
  math::Description description{};
  Table a{};
  Table b{};
  /// The patterns' own values are to be used, in place of random ones.
  bool has_values = false;
  /// The arrays are aligned only to their elements.
  bool is_shifted = false;
  /// Of a factorisation.
  bool has_result = false;
  /// What count must give, where another source than the reference knows it.
  std::optional<std::int64_t> known_nonzeros{};
  /// The indices of the sparse operands are stored in no order.
  bool is_shuffled = false;
  /// Of a sparse solve.
  bool is_in_place = false;
};

/// Reads a number as a series of choices, so that counting up goes through all their combinations.
class Choices {
 public:
  explicit Choices(std::int64_t number) : rest_{number} {}
  template <class T = int>
  T pick(int count) {
    combinations_ *= count;
    return static_cast<T>(std::exchange(rest_, rest_ / count) % count);
  }
  /// Of the choices made so far.
  [[nodiscard]] std::int64_t combinations() const { return combinations_; }

 private:
  std::int64_t rest_;
  std::int64_t combinations_ = 1;
};

/// A product is m x k times k x n, and a square matrix is m x m. A batch has n items of up to m x k. A
/// transform has the lengths m, n and k, as far as its rank goes.
struct Sizes {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
};

/// The choices give the transpositions, structures, layouts, side and index type, and the dice all the rest.
[[nodiscard]] Sketch sketch_of(math::Kind kind, math::Scalar scalar, Sizes sizes, Choices& choices,
                               Dice& dice);
/// A sparse operation on these patterns. Dense operands have `columns`. For spgemm and spadd the patterns are
/// those after any transposition. A structure is chosen only for a square `a`, and a solve adds a diagonal.
[[nodiscard]] Sketch sketch_on(math::Kind kind, math::Scalar scalar, Table a, Table b, std::int64_t columns,
                               Choices& choices, Dice& dice);
/// The same sparse operation, on operands that may be CSC, one-based, unsorted, or solved in place.
[[nodiscard]] Sketch in_any_format(Sketch sketch, Dice& dice);
/// Zeros end the lengths.
[[nodiscard]] Sketch fft_sketch(math::Scalar scalar, std::array<std::int64_t, 3> lengths, std::int64_t batch,
                                Choices& choices, Dice& dice);

/// Each row has `length(row)` entries, as far as they fit, in random columns.
[[nodiscard]] Table random_pattern(std::int64_t rows, std::int64_t columns, Dice& dice,
                                   const std::function<std::int64_t(std::int64_t row)>& length);

/// The elements in each dimension of one side of a transform, followed by ones.
[[nodiscard]] std::array<std::int64_t, 3> counts_of(const math::Description& description, bool is_input);

[[nodiscard]] std::string name_of(math::Scalar scalar);
/// All that is needed to write it down again.
[[nodiscard]] std::string describe(const Sketch& sketch);

}  // namespace plimsoll::test
