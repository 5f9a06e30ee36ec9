#pragma once

#include <cstring>

#include "support/base/range.hpp"

namespace plimsoll::tracer {

using detail::Address;

/// What lies at an address in the program's own memory.
template <class T = Address>
T peek(Address address) noexcept {
  T value;
  std::memcpy(&value, detail::pointer_to(address), sizeof value);
  return value;
}

}  // namespace plimsoll::tracer
