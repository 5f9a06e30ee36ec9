#pragma once

#include <plimsoll/command_group.hpp>

namespace plimsoll::detail {

/// It is null unless this thread is in plimsoll::submit.
inline thread_local CommandGroup* current_command_group = nullptr;

}  // namespace plimsoll::detail
