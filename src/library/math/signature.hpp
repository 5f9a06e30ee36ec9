#pragma once

#include <array>
#include <plimsoll/math/arguments.hpp>
#include <plimsoll/math/description.hpp>
#include <plimsoll/math/operation.hpp>
#include <string_view>

namespace plimsoll::detail {

/// The arrays of math::Arguments, in their order.
enum class Slot : std::uint8_t {
  a_offsets,
  a_columns,
  a_values,
  b_offsets,
  b_columns,
  b_values,
  x,
  c_offsets,
  c_columns,
  c_values,
  y,
  pivots,
  result,
};
constexpr std::size_t slot_count = 13;

/// The addresses of the operands, by slot.
template <class Arguments>
[[nodiscard]] auto operands_of(Arguments& arguments) noexcept {
  auto& [alpha, a, b, x, beta, c, y, pivots, result] = arguments;
  return std::array{
      &a.row_offsets, &a.columns, &a.values, &b.row_offsets, &b.columns, &b.values, &x, &c.row_offsets,
      &c.columns,     &c.values,  &y,        &pivots,        &result};
}

/// Such as "a.columns".
[[nodiscard]] std::string_view name_of(Slot slot) noexcept;

/// How an operation uses one array.
struct Parameter {
  enum class Role : std::uint8_t {
    none,
    read,
    /// Read and written.
    update,
    /// Read only if beta is not zero.
    blend,
    write,
  };
  Role role = Role::none;
  Element element = Element::unknown;
  /// From the first element to the last.
  std::size_t bytes = 0;
  /// Some of those are not the operation's.
  bool has_gaps = false;
  bool is_optional = false;
};

enum class Stage : std::uint8_t { inspect, count, run };

/// What one stage of an operation takes.
struct Signature {
  std::array<Parameter, slot_count> parameters{};
  bool has_alpha = false;
  bool has_beta = false;
  /// Alpha and beta must be real.
  bool is_real = false;

  [[nodiscard]] Parameter& operator[](Slot slot) noexcept {
    return parameters[static_cast<std::size_t>(slot)];
  }
  [[nodiscard]] const Parameter& operator[](Slot slot) const noexcept {
    return parameters[static_cast<std::size_t>(slot)];
  }
};

/// For a description in normal form. `nonzeros` are those of a sparse result that has been counted.
[[nodiscard]] Signature signature_of(const math::Description& description, Stage stage = Stage::run,
                                     std::int64_t nonzeros = 0);

inline std::size_t workspace_bytes_of(const math::Needs& needs) noexcept {
  return needs.scratch_bytes + needs.state_bytes;
}

inline bool meets_limits(const math::Needs& needs, const math::Options& options) noexcept {
  return workspace_bytes_of(needs) <= options.limit_bytes && needs.state_bytes <= options.state_limit_bytes;
}

}  // namespace plimsoll::detail
