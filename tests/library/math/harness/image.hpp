#pragma once

#include <cstddef>
#include <plimsoll/math/arguments.hpp>
#include <string>

#include "library/math/harness/reference.hpp"

namespace plimsoll::test {

/// The first four equal math::Scalar.
enum class Type : std::uint8_t { float32, float64, complex64, complex128, int32, int64 };

[[nodiscard]] constexpr Type type_of(math::Scalar scalar) { return static_cast<Type>(scalar); }
[[nodiscard]] constexpr Type type_of(math::Index index) {
  return index == math::Index::int32 ? Type::int32 : Type::int64;
}
[[nodiscard]] constexpr bool has_two_parts(math::Scalar scalar) { return scalar >= math::Scalar::complex64; }
[[nodiscard]] constexpr Type real_type_of(math::Scalar scalar) {
  return static_cast<Type>(static_cast<int>(scalar) % 2);
}
[[nodiscard]] constexpr Type complex_type_of(math::Scalar scalar) {
  return static_cast<Type>(2 + (static_cast<int>(scalar) % 2));
}

/// Repeated, it is a NaN of either precision and an index far out of range.
constexpr std::uint32_t junk_word = 0x7ffda5a5;

/// One array of an operation: what it holds before a run, and what it must hold afterwards. An element that
/// is not set is junk, and one that is not expected must keep its bits.
class Image {
 public:
  explicit Image(Type type = Type::float32) : type_{type} {}

  /// Makes it at least this long.
  void reach(std::int64_t count);
  void set(std::int64_t place, Number value);
  [[nodiscard]] Number get(std::int64_t place) const;
  /// `slack` is in units of the type's epsilon. With an infinite one anything will do.
  void expect(std::int64_t place, Number value, double slack = 0);

  [[nodiscard]] Type type() const { return type_; }
  [[nodiscard]] std::size_t element_bytes() const;
  [[nodiscard]] const std::vector<std::byte>& before() const { return before_; }
  /// Typed and sized.
  [[nodiscard]] math::Operand operand(void* start) const;

  /// Empty if `got` is right. Otherwise the first wrong element, and how many there are.
  [[nodiscard]] std::string fault_in(const std::byte* got) const;

 private:
  [[nodiscard]] Number read(const std::byte* array, std::size_t place) const;
  void write(std::byte* array, std::size_t place, Number value) const;

  Type type_;
  std::vector<std::byte> before_;
  std::vector<std::byte> after_;
  /// Zero where nothing is expected. It may be shorter than the array.
  std::vector<float> tolerances_;
};

}  // namespace plimsoll::test
