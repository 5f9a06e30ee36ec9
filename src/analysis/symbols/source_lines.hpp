#pragma once

#include <span>

#include "analysis/symbols/symbols.hpp"

namespace plimsoll::detail {

/// What addr2line finds in the debug information of `path` for each address, with names still mangled. Those that it
/// has not reached within a minute stay empty, as do all if it is not installed.
std::vector<std::vector<SourcePlace>> source_lines(const std::string& path,
                                                   std::span<const std::uint64_t> addresses);

}  // namespace plimsoll::detail
