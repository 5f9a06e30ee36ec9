#include "inject/cuda/memory/contexts.hpp"

#include <algorithm>
#include <map>

#include "inject/cuda/memory/holdings.hpp"
#include "inject/cuda/memory/nvml.hpp"
#include "inject/cuda/memory/pools.hpp"

namespace plimsoll::inject::cuda {
namespace {

struct LiveContexts {
  /// Held while one is sampled, and while one may be ending.
  std::mutex mutex;
  std::map<cu::Handle, TracedDevice> devices;
  std::map<int, std::size_t> last_used_bytes;
};

LiveContexts& live_contexts() {
  static auto* const contexts = new LiveContexts;
  return *contexts;
}

void sample_device(TracedDevice device, std::size_t& last_used_bytes) {
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  if (real::memory_info(&free_bytes, &total_bytes) != cu::success) return;
  const std::size_t used_bytes = total_bytes - free_bytes;
  record_sample(Event::Gauge::device_used, device.number, used_bytes);
  if (const auto bytes = pools::held_bytes(device.ordinal)) record_sample(Event::Gauge::pool_held, device.number, *bytes);
  // NVML is slow, and has no news unless the card has.
  if (std::exchange(last_used_bytes, used_bytes) == used_bytes) return;
  if (const auto bytes = bytes_of_this_process(device.ordinal)) {
    record_sample(Event::Gauge::process_used, device.number, *bytes);
  }
}

void sample_devices() {
  LiveContexts& contexts = live_contexts();
  const std::lock_guard lock{contexts.mutex};
  std::vector<int> sampled;
  for (const auto& [context, device] : contexts.devices) {
    if (std::ranges::find(sampled, device.ordinal) != sampled.end()) continue;
    sampled.push_back(device.ordinal);
    const Unnoticed quiet{tracker().vendor};
    const InContext inside{context};
    sample_device(device, contexts.last_used_bytes[device.ordinal]);
  }
}

/// The driver would free them with the context.
void free_heap_blocks(cu::Handle context, TracedDevice device, Ending ending) {
  Allowance& allowance = Allowance::of(device);
  for (const Holding& holding : holdings::remove_all(context, true)) {
    holding.allowance->free(holding.block(), context);
    holding.allowance->settle();
  }
  allowance.settle();
  if (ending == Ending::reset) allowance.close_heap();
}

}  // namespace

Status begin_context(const Next& next, const cu::Handle* made, cu::Device ordinal) {
  const Status status = tracker().create_context(next, made, ordinal);
  if (status != cu::success) return status;
  const TracedDevice device = tracker().device(ordinal);
  {
    const std::lock_guard lock{live_contexts().mutex};
    if (!live_contexts().devices.try_emplace(*made, device).second) return status;
  }
  static std::once_flag has_probe;
  std::call_once(has_probe, add_probe, sample_devices);
  return status;
}

Status end_context(const Next& next, cu::Handle context, Ending ending, const std::function<bool()>& has_ended) {
  LiveContexts& contexts = live_contexts();
  std::unique_lock lock{contexts.mutex};
  const auto known = contexts.devices.find(context);
  if (known != contexts.devices.end() && ending != Ending::release) free_heap_blocks(context, known->second, ending);
  return tracker().end_context(next, context, [&] {
    if (!has_ended()) return false;
    contexts.devices.erase(context);
    holdings::remove_all(context, false);
    return true;
  });
}

}  // namespace plimsoll::inject::cuda
