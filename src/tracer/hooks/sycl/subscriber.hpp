#pragma once

#include <optional>

#include "tracer/hooks/sycl/ur_abi.hpp"
#include "tracer/work/queues/runtime_state.hpp"

/// SYCL programs are seen where DPC++ calls its Unified Runtime, which lies above all its back ends. XPTI's
/// stream of the scheduler would show host tasks too, but a subscriber to it makes DPC++ keep 1 KB for every
/// command.
namespace plimsoll::tracer::ur {

/// Calls through these are reported too, and are passed over as they lie within a Call.
inline constinit Functions functions;

queues::RuntimeState& state();
/// Devices are named by their order among all that the runtime has listed.
void note_devices(std::span<const Handle> devices);

/// One call, from the notification of its start to that of its end.
struct Invocation {
  void* const* arguments = nullptr;
  /// It is null until the call ends.
  Result* result = nullptr;

  std::uint64_t start_ns = 0;
  queues::Submission submission{};
  queues::RuntimeState::Finish finish{};
  /// The request for a block, and whether the budget has room for it.
  std::optional<TracedBlock> request{};
  bool fits = false;
  /// These keep a block that is being freed charged until the call has ended.
  BudgetCounter::Charge charge{};
  SharedBlock freed{};
  /// A buffer that is passed in place of one that does not exist.
  Handle substitute = nullptr;

  template <class Value>
  [[nodiscard]] Value& at(std::size_t index) const noexcept {
    return *static_cast<Value*>(arguments[index]);
  }
  [[nodiscard]] bool has_succeeded() const noexcept { return *result == success; }
};

/// Either may be empty.
struct Handlers {
  std::function<void(Invocation&)> begin{};
  std::function<void(Invocation&)> end{};
};

/// Each gives nothing for a function that is not of its kind.
std::optional<Handlers> handlers_for_memory(std::string_view name);
std::optional<Handlers> handlers_for_objects(std::string_view name);
std::optional<Handlers> handlers_for_command(const Notification& call);

inline Result backend_of(Handle device) {
  auto* const platform = state().runtime().device_platform.value<Handle>(device);
  return queues::InfoQuery{functions.platform_info, platform_backend}.value<Result>(platform);
}

constexpr bool is_out_of_memory(Result result) noexcept {
  return result == allocation_failure || result == out_of_host_memory || result == out_of_device_memory;
}

}  // namespace plimsoll::tracer::ur
