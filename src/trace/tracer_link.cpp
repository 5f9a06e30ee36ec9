#include "trace/tracer_link.hpp"

#include <dlfcn.h>

#include "base/run_settings.hpp"

namespace plimsoll::detail {

TracerLink* tracer_link() noexcept {
  static TracerLink* const link = []() -> TracerLink* {
    if (RunSettings::from_environment().trace_path.empty()) return nullptr;
    auto* find =
        reinterpret_cast<decltype(&plimsoll_tracer_link)>(dlsym(RTLD_DEFAULT, "plimsoll_tracer_link"));
    return find != nullptr ? find(PLIMSOLL_VERSION) : nullptr;
  }();
  return link;
}

}  // namespace plimsoll::detail
