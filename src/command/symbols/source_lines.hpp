#pragma once

#include <span>

#include "command/symbols/elf_file.hpp"
#include "command/symbols/symbols.hpp"

namespace plimsoll::detail {

bool has_line_table(const ElfFile& file);

/// What addr2line finds in the debug information of `file` for each address, with names still mangled. Those
/// that it has not reached within half a minute stay empty, as do all if it is not installed.
std::vector<std::vector<SourcePlace>> source_lines(const std::string& path, const ElfFile& file,
                                                   std::span<const std::uint64_t> addresses);

}  // namespace plimsoll::detail
