#pragma once

#include <stdexcept>
#include <string>

namespace plimsoll::detail {

/// The validators of whole structures use this. Tests call them after every step.
inline void require(bool holds, const char* invariant) {
  if (!holds) throw std::logic_error{std::string{"broken invariant: "} + invariant};
}

}  // namespace plimsoll::detail
