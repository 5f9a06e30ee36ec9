#pragma once

#include "library/math/host/staged.hpp"

namespace plimsoll::detail::host_math {

/// The spgemm whose scratch is at most 1 MiB, whatever the matrices.
[[nodiscard]] RowAlgorithm row_panels(const math::Description& d, std::size_t threads);

}  // namespace plimsoll::detail::host_math
