#include "inject/stacks.hpp"

namespace plimsoll::inject {

std::uint64_t current_stack() noexcept { return 0; }

}  // namespace plimsoll::inject
