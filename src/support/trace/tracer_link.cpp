#include "support/trace/tracer_link.hpp"

#include "support/os/library.hpp"

namespace plimsoll::detail {

TracerLink* tracer_link() noexcept {
  static TracerLink* const link = []() -> TracerLink* {
    auto* find =
        reinterpret_cast<decltype(&plimsoll_tracer_link)>(os::find_global_symbol("plimsoll_tracer_link"));
    return find != nullptr ? find(PLIMSOLL_VERSION) : nullptr;
  }();
  return link;
}

}  // namespace plimsoll::detail
