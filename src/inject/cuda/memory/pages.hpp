#pragma once

#include <optional>

#include "inject/cuda/memory/holdings.hpp"

namespace plimsoll::inject::cuda {

/// The page that the program itself has mapped at an address.
std::optional<Holding> page_at(Address address);

}  // namespace plimsoll::inject::cuda
