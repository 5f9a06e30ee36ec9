#pragma once

#include <plimsoll/call_site.hpp>
#include <string>

namespace plimsoll::detail {

/// Returns "file:line", or else a binary and an offset as addr2line takes them.
std::string describe_site(const Site& site);

}  // namespace plimsoll::detail
