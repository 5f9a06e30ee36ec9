#pragma once

#include <complex>
#include <cstdint>
#include <functional>
#include <plimsoll/math/shapes.hpp>
#include <random>
#include <vector>

// The arithmetic that results are held against. It shares no code with the library.

namespace plimsoll::test {

using Number = std::complex<double>;

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_{seed} {}
  /// From `least` to `most`, the same with every standard library.
  std::int64_t between(std::int64_t least, std::int64_t most) {
    return least + static_cast<std::int64_t>(engine_() % static_cast<std::uint64_t>(most - least + 1));
  }
  bool one_in(std::int64_t count) { return between(1, count) == 1; }
  double real() { return (static_cast<double>(engine_() >> 11U) * 0x1p-52) - 1; }
  Number number(bool is_complex) { return {real(), is_complex ? real() : 0}; }

 private:
  std::mt19937_64 engine_;
};

struct Entry {
  std::int64_t column = 0;
  Number value{};
  /// How far rounding may move a computed value, in units of the scalar's epsilon.
  double slack = 0;
};

/// Any matrix or vector, as the entries that it has.
struct Table {
  std::int64_t columns = 0;
  std::vector<std::vector<Entry>> rows{};

  [[nodiscard]] std::int64_t height() const { return std::ssize(rows); }
  [[nodiscard]] std::int64_t nonzeros() const;
  void for_each(const std::function<void(std::int64_t row, Entry&)>& visit);
};

[[nodiscard]] inline double magnitude(Number value) {
  return std::abs(value.real()) + std::abs(value.imag());
}
/// The slack of a sum of `terms` whose magnitudes add up to one.
[[nodiscard]] inline double slack_of_sum(std::int64_t terms) {
  return 16 + (2 * std::sqrt(static_cast<double>(terms)));
}

/// Every entry is there, and is zero.
[[nodiscard]] Table full_table(std::int64_t rows, std::int64_t columns);
[[nodiscard]] Table turned(const Table& table, math::Transpose how);
/// Whether an operation may look at a stored entry.
[[nodiscard]] bool is_read(const math::Matrix& marks, std::int64_t row, std::int64_t column);
/// What a stored matrix stands for.
[[nodiscard]] Table as_marked(Table stored, const math::Matrix& marks);

// Entries that cancel stay, and columns ascend.
[[nodiscard]] Table product_of(const Table& a, const Table& b);
[[nodiscard]] Table sum_of(Number alpha, const Table& a, Number beta, const Table& b);
[[nodiscard]] Table times(Number alpha, Table table);

/// Transforms a packed array of these dimensions forward, the last dimension being the fastest.
void transform(std::vector<Number>& values, const std::array<std::int64_t, 3>& lengths);

}  // namespace plimsoll::test
