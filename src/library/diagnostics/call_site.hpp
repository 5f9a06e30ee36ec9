#pragma once

#include <plimsoll/call_site.hpp>
#include <string>

namespace plimsoll::detail {

/// "file:line", or what addr2line takes.
std::string describe_site(const Site& site);

}  // namespace plimsoll::detail
