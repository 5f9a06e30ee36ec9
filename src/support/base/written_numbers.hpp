#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace plimsoll::detail {

/// Reads a number as C or Fortran prints it: 1.5e3, +1.5D+03, or 0.15+104, whose exponent has crowded out its
/// letter. One that is too small for a double is zero. Other text and a number that is too large give
/// nothing.
std::optional<double> to_real(std::string_view text);

/// Reads a whole number, also one that is written as a real, such as 1.2e+01, which is how MATLAB and NumPy
/// save a table of entries.
std::optional<std::int64_t> to_whole(std::string_view text);

}  // namespace plimsoll::detail
