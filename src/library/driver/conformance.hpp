#pragma once

#include <span>
#include <string_view>

#include "library/driver/driver.hpp"

namespace plimsoll::detail {

/// Checks one clause of the contract of Driver. The tests run every check on every driver, and `plimsoll
/// devices --check` runs them on the user's own. Each takes a few pages and a few milliseconds.
struct ConformanceCheck {
  std::string_view name;
  /// Names the capability that the driver lacks, and is empty where the check applies.
  std::string_view (*lacks)(const Driver&);
  /// Throws on a failure.
  void (*run)(Driver&);
};

std::span<const ConformanceCheck> conformance_checks();

}  // namespace plimsoll::detail
