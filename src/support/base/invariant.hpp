#pragma once

#include <stdexcept>
#include <string>

namespace plimsoll::detail {

/// For the validators of whole structures, which tests call after every step.
inline void require(bool holds, const char* invariant) {
  if (!holds) throw std::logic_error{std::string{"broken invariant: "} + invariant};
}

}  // namespace plimsoll::detail
