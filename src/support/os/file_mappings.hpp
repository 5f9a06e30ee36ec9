#pragma once

#include <memory>

#include "support/base/range.hpp"
#include "support/os/memory_file.hpp"

// A forked child must find host memory as it was at the fork, and neither process may see what the other
// writes afterwards. The kernel does that only for private mappings, and those of memory files are shared.
//
// So before a fork, a page of the heap that shows at one address becomes private memory, which both processes
// then use until one writes. The heap can bear that, as it reaches a block's bytes at one address for all of
// the block's life. Whatever else is mapped stays shared in the parent, and the child gets a copy.

namespace plimsoll::detail::os {

/// Whether others rely on seeing the same bytes, through another mapping or from another process.
enum class Sharing : std::uint8_t { needed, optional };

/// Call before the first mapping, holding no lock but the process's mutex.
void keep_file_mappings_across_fork();
/// Shows a part of a file over addresses that are reserved. With Sharing::needed the file may go afterwards.
void map_file(Range range, const std::shared_ptr<const MemoryFile>& file, std::uint64_t offset,
              Sharing sharing);
/// Call before whole mappings are taken away.
void forget_file_mappings(Range range) noexcept;

}  // namespace plimsoll::detail::os
