#include "library/diagnostics/misuse.hpp"

#include "support/os/fork.hpp"

namespace plimsoll {
namespace {

MisuseHandler& misuse_handler() {
  static auto* handler = new MisuseHandler;  // It outlives the destructors of users' globals.
  return *handler;
}

}  // namespace

MisuseHandler set_misuse_handler(MisuseHandler handler) {
  const std::lock_guard lock{detail::process_mutex()};
  return std::exchange(misuse_handler(), std::move(handler));
}

void detail::report_misuse(const Error& error) noexcept {
  MisuseHandler handler;
  attempt([&] {
    const std::lock_guard lock{process_mutex()};
    handler = misuse_handler();
  });
  if (handler) {
    handler(error);
  } else {
    warn(error.what());
  }
}

}  // namespace plimsoll
