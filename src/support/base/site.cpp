#include "support/base/site.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include "support/base/range.hpp"

namespace plimsoll::detail {

std::string describe_site(const Site& site) {
  if (site.source.file != nullptr) return fmt::format("{}:{}", site.source.file, site.source.line);
  Dl_info module{};
  if (dladdr(site.caller, &module) == 0) return "an unknown place";
  // A return address lies just past its call. This form is what addr2line takes.
  return fmt::format("{}+{:#x}", module.dli_fname,
                     address_of(site.caller) - address_of(module.dli_fbase) - 1);
}

}  // namespace plimsoll::detail
