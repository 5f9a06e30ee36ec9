#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/trace/event.hpp"

namespace plimsoll::detail {

struct SourcePlace {
  /// Demangled. Each of these is empty or zero if it is unknown.
  std::string function;
  std::string file;
  std::uint64_t line = 0;
};

/// For each return address, as the module's file has it, the calls that it stands for, the innermost first.
/// There are none if nothing is known, as when the file is gone, is damaged, or is not the build that
/// `build_id` names in hexadecimal. Files and lines need debug information. Each call reads the whole
/// module, so ask for all its addresses at once.
std::vector<std::vector<SourcePlace>> look_up_symbols(const std::string& path, std::string_view build_id,
                                                      std::span<const std::uint64_t> return_addresses);

/// The `symbol` records for all native frames of a trace.
std::vector<Event> symbol_events(const std::string& trace_path);

}  // namespace plimsoll::detail
