#include "tracer/hooks/cuda/memory/contexts.hpp"

#include <map>

#include "tracer/hooks/cuda/memory/ipc.hpp"
#include "tracer/hooks/cuda/memory/nvml.hpp"
#include "tracer/hooks/cuda/memory/pages.hpp"
#include "tracer/hooks/cuda/memory/pending_frees.hpp"
#include "tracer/hooks/cuda/memory/pools.hpp"

namespace plimsoll::tracer::cuda {
namespace {

struct LiveContexts {
  /// It is held while a context is sampled, and while one may be ending.
  std::mutex mutex;
  std::map<cu::Handle, TracedDevice> devices;
};
constexpr auto* live_contexts = never_destroyed<LiveContexts>;

/// What is in use on each device that has a context.
std::map<int, std::pair<TracedDevice, std::size_t>> read_devices() {
  std::map<int, std::pair<TracedDevice, std::size_t>> readings;
  const std::lock_guard lock{live_contexts().mutex};
  for (const auto& [context, device] : live_contexts().devices) {
    if (readings.contains(device.ordinal)) continue;
    const HiddenCalls hidden{tracker().api};
    const InContext inside{context};
    if (const auto figures = tracker().read_memory())
      readings[device.ordinal] = {device, figures->total_bytes - figures->free_bytes};
  }
  return readings;
}

void sample_devices() {
  static auto* const last_used_bytes = new std::map<int, std::size_t>;
  for (const auto& [ordinal, reading] : read_devices()) {
    const auto [device, used_bytes] = reading;
    record_sample(Event::Gauge::device_used, device.number, used_bytes);
    if (const auto bytes = pools::held_bytes(ordinal))
      record_sample(Event::Gauge::pool_held, device.number, *bytes);
    // NVML is slow, and has no news unless the card has.
    if (std::exchange((*last_used_bytes)[ordinal], used_bytes) == used_bytes) continue;
    if (const auto bytes = bytes_of_this_process(ordinal))
      record_sample(Event::Gauge::process_used, device.number, *bytes);
  }
}

/// The driver has freed its own blocks with the context, but the heap's pages outlive it.
void free_memory_of(cu::Handle ended, std::optional<cu::Device> primary_of) {
  pending_frees::forget_context(ended);
  for (const SharedBlock& block : blocks().remove_all(ended)) {
    if (block->is_heap_block()) pending_frees::free_after_context(*block);
    if (block->is_imported) close_import(*block);
  }
  if (!primary_of || !run_settings().manages_memory()) return;
  const detail::RunHeap* heap = DeviceMemory::of(tracker().device(*primary_of)).retire_heap();
  if (heap == nullptr || blocks().has_block_of(heap)) return;
  pending_frees::forget_heap(heap);
  // A driver may want a context for this, and one is made only then.
  cu::Handle fresh = nullptr;
  if (release_pages_of(heap) || real::context_retain(&fresh, *primary_of) != cu::success) return;
  {
    const InContext inside{fresh};
    release_pages_of(heap);
  }
  real::context_release(*primary_of);
}

Status enable_peer(const Next& next, cu::Handle peer, unsigned /*flags*/) {
  const Status status = next();
  if (status != cu::success || next.is_from_plimsoll()) return status;
  for (cu::Handle context : {tracker().api.current_context(), peer}) {
    const InContext inside{context};
    if (DeviceMemory* memory = DeviceMemory::current()) memory->open_heap();
  }
  return status;
}

}  // namespace

Status begin_context(const Next& next, const cu::Handle* made, cu::Device ordinal) {
  const Status status = tracker().create_context(next, made, ordinal);
  if (status != cu::success) return status;
  // Later calls and their samples must not need the dynamic loader, which another thread may hold.
  PLIMSOLL_CUDA_IMPORTS(PLIMSOLL_FIND_NOW)
  start_nvml();
  load_run_heap();
  const TracedDevice device = tracker().device(ordinal);
  {
    const std::lock_guard lock{live_contexts().mutex};
    if (!live_contexts().devices.try_emplace(*made, device).second) return status;
  }
  static std::once_flag has_probe;
  std::call_once(has_probe, add_probe, sample_devices);
  return status;
}

Status end_context(const Next& next, cu::Handle context, std::optional<cu::Device> primary_of,
                   const std::function<bool()>& has_ended) {
  LiveContexts& contexts = live_contexts();
  const std::lock_guard lock{contexts.mutex};
  const auto paused = pending_frees::pause();
  return tracker().end_context(next, context, [&] {
    if (!has_ended()) return false;
    contexts.devices.erase(context);
    free_memory_of(context, primary_of);
    return true;
  });
}

PLIMSOLL_CUDA_HOOK(cuCtxEnablePeerAccess, , 4000, enable_peer);

}  // namespace plimsoll::tracer::cuda
