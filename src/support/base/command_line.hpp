#pragma once

#include <span>
#include <string>

namespace plimsoll::detail {

/// Joins the words as one would type them, for a trace that may be sent to strangers: what looks like a
/// password, a token or a key is replaced by "***". It is cut after 4 KiB.
std::string masked_command_line(std::span<const std::string> words);

}  // namespace plimsoll::detail
