// This file decides whether a device's blocks may sleep or wake now. residency/sleep.hpp does the work.

#include "library/device/device_core.hpp"
#include "library/device/user_task.hpp"
#include "support/base/error.hpp"

namespace plimsoll::detail {
namespace {

void refuse_to_wait_in_task(const DeviceCore& device) {
  device.refuse_after_fork();
  if (UserTask::is_on_this_thread()) {
    fail(ErrorCode::invalid_argument,
         "a task in a stream cannot have {} sleep or wake, as both wait for work",
         device.driver().info().name);
  }
}

}  // namespace

std::size_t DeviceCore::sleep(const SleepOptions& options) {
  refuse_to_wait_in_task(*this);
  if (driver_->is_capturing(default_stream_.handle) || owned_streams_.is_any_capturing()) {
    fail(ErrorCode::invalid_argument,
         "{} cannot sleep while a stream captures a graph: end the capture first", driver_->info().name);
  }
  const LabelId label = intern_label(options.label);
  if (debugger_ && options.discard) debugger_->give_up_guards(label);
  return sleepers_.sleep(label, options.discard);
}

void DeviceCore::wake(const WakeOptions& options) {
  refuse_to_wait_in_task(*this);
  sleepers_.wake(intern_label(options.label));
}

std::shared_ptr<void> DeviceCore::take_staging(std::size_t bytes) {
  const Address address =
      take_untraced(kind_heaps_.staging().heap, bytes, granule_bytes, intern_label("staging"));
  return {pointer_to(address), [this](void* pointer) { return_untraced(address_of(pointer)); }};
}

}  // namespace plimsoll::detail
