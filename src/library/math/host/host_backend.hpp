#pragma once

#include "library/math/backend.hpp"

namespace plimsoll::detail {

[[nodiscard]] std::unique_ptr<Backend> make_host_backend(BackendServices& services);

}  // namespace plimsoll::detail
