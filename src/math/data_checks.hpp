#pragma once

#include "math/workshop.hpp"

namespace plimsoll::detail {

/// Whether check_data would read anything.
[[nodiscard]] bool has_data_checks(const math::Description& description, math::Checks checks) noexcept;

/// Reads the operands back, a bounded piece at a time, and throws what is wrong with them. It waits.
void check_data(const Workshop& workshop, const math::Description& description, math::Checks checks,
                const Call& call);

}  // namespace plimsoll::detail
