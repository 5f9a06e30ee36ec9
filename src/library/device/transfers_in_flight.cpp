#include "library/device/transfers_in_flight.hpp"

#include <exception>
#include <plimsoll/stream.hpp>

#include "library/device/user_task.hpp"
#include "library/driver/host/host_copy.hpp"
#include "library/driver/runtime_task.hpp"
#include "support/os/fork.hpp"

namespace plimsoll::detail {

TransfersInFlight& transfers_in_flight() {
  struct OfProcess {
    Origin origin;
    TransfersInFlight transfers;
    /// It keeps the parent's transfers reachable. A child can neither use nor destroy them.
    const OfProcess* parents = nullptr;
  };
  static std::atomic<OfProcess*> current{nullptr};
  const auto is_current = [](const OfProcess* known) {
    return known != nullptr && !known->origin.is_inherited();
  };
  if (!is_current(current)) {
    const std::lock_guard lock{process_mutex()};
    if (!is_current(current)) current = new OfProcess{{}, {}, current};
  }
  return current.load()->transfers;
}

void finish_host_copies() noexcept {
  using namespace std::chrono_literals;
  if (UserTask::is_on_this_thread() || is_in_runtime_task()) return;
  // Copies that stand still may be waiting for the very program that this error is meant for. That is likely
  // only behind one of its tasks. Otherwise it is more often a long kernel.
  const std::chrono::seconds longest_stall = UserTask::is_any_unfinished() ? 3s : 20s;
  attempt([&] {
    if (transfers_in_flight().on_host_memory.finish(longest_stall)) return;
    expect_unmapped_memory();
    warn(fmt::format(
        "a call has failed while queued copies have stood still for {} s. Keep their host memory until their "
        "streams have finished",
        longest_stall.count()));
  });
}

UnwindGuard::~UnwindGuard() {
  if (std::uncaught_exceptions() != 0) finish_host_copies();
}

}  // namespace plimsoll::detail
