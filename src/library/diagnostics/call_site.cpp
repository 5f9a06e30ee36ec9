#include "library/diagnostics/call_site.hpp"

#include <fmt/format.h>

#include "support/os/library.hpp"

namespace plimsoll::detail {

std::string describe_site(const Site& site) {
  if (site.source.file != nullptr) return fmt::format("{}:{}", site.source.file, site.source.line);
  const auto binary = os::binary_at(site.caller);
  if (!binary) return "an unknown place";
  // A return address lies just past its call. This form is what addr2line takes.
  return fmt::format("{}+{:#x}", binary->path, address_of(site.caller) - binary->start - 1);
}

}  // namespace plimsoll::detail
