#pragma once

#include "command/report/live_items.hpp"

namespace plimsoll::detail::report {

/// The nodes of the largest holders come first, so the list can be cut anywhere.
Holders make_holder_tree(const LiveItems& blocks, const CallStacks& stacks, Moment moment,
                         std::uint64_t time_ns, std::size_t most_nodes);

}  // namespace plimsoll::detail::report
