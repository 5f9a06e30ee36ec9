#pragma once

#include "support/base/error.hpp"

namespace plimsoll::detail {

/// Calls the program's misuse handler, or prints the error if there is none.
void report_misuse(const Error& error) noexcept;

/// Runs a free that must not throw. Misuse goes to its handler, and any other failure to standard error.
template <class Free>
void report_failure(Free free) noexcept {
  try {
    free();
  } catch (const Error& error) {
    report_misuse(error);
  } catch (const std::exception& error) {
    warn(error.what());
  }
}

}  // namespace plimsoll::detail
