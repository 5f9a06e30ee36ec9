#pragma once

#include <cstddef>

namespace plimsoll::detail {

/// The smallest page of CUDA's devices, unless the driver names another.
constexpr std::size_t cuda_page_bytes = std::size_t{2} << 20U;
/// CUDA's stream-ordered pools grow by multiples of this.
constexpr std::size_t cuda_pool_step_bytes = std::size_t{32} << 20U;

}  // namespace plimsoll::detail
