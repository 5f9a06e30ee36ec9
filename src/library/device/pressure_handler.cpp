#include "library/device/pressure_handler.hpp"

#include "library/device/shared_card.hpp"
#include "library/driver/host/host_driver.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {
namespace {

thread_local unsigned callback_depth = 0;

}  // namespace

void PressureHandler::set_callback(PressureCallback callback) {
  const std::lock_guard lock{mutex_};
  std::swap(callback_, callback);  // The old one is destroyed unlocked, because it may hold streams.
}

bool PressureHandler::reclaim(const Shortage& shortage, std::size_t lacking_bytes) {
  std::unique_lock lock{mutex_};
  const PressureCallback callback = callback_;
  lock.unlock();
  if (!callback && device_.driver().info().name == system_name) {
    // Users set the callback on the first context of "system".
    if (const auto first = device_.system(); first.get() != &device_)
      return first->pressure_handler().reclaim(shortage, lacking_bytes);
  }
  ++callback_depth;
  const ScopeExit leave{[] { --callback_depth; }};
  return (callback && callback(shortage)) || await_other_ranks(device_, shortage);
}

bool PressureHandler::is_running() noexcept { return callback_depth != 0; }

}  // namespace plimsoll::detail
