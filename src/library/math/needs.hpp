#pragma once

#include <plimsoll/math/operation.hpp>

namespace plimsoll::detail {

inline std::size_t workspace_bytes_of(const math::Needs& needs) noexcept {
  return needs.scratch_bytes + needs.state_bytes;
}

inline bool meets_limits(const math::Needs& needs, const math::Options& options) noexcept {
  return workspace_bytes_of(needs) <= options.limit_bytes && needs.state_bytes <= options.state_limit_bytes;
}

}  // namespace plimsoll::detail
