// The life of CUDA's contexts, and what it means for memory.

#include <functional>
#include <map>

#include "tracer/hooks/cuda/memory/device_memory.hpp"
#include "tracer/hooks/cuda/memory/nvml.hpp"
#include "tracer/hooks/cuda/memory/pending_frees.hpp"
#include "tracer/hooks/cuda/memory/pools.hpp"
#include "tracer/hooks/cuda/paging/submissions.hpp"
#include "tracer/memory/library_link.hpp"

namespace plimsoll::tracer::cuda {
namespace {

struct LiveContexts {
  /// It is held while a context is sampled, and while one may be ending.
  std::mutex mutex;
  std::map<cu::Handle, TracedDevice> devices;
};
constexpr auto* live_contexts = never_destroyed<LiveContexts>;

auto read_in(cu::Handle context) {
  const HiddenCalls hidden{tracker().api};
  const InContext inside{context};
  return tracker().read_memory();
}

/// What is in use on each device that has a context.
std::map<int, std::pair<TracedDevice, std::size_t>> read_devices() {
  std::map<int, std::pair<TracedDevice, std::size_t>> readings;
  const std::lock_guard lock{live_contexts().mutex};
  for (const auto& [context, device] : live_contexts().devices) {
    if (readings.contains(device.ordinal)) continue;
    if (const auto figures = read_in(context))
      readings[device.ordinal] = {device, figures->total_bytes - figures->free_bytes};
  }
  return readings;
}

std::optional<std::size_t> read_free_bytes(int ordinal) {
  const std::lock_guard lock{live_contexts().mutex};
  for (const auto& [context, device] : live_contexts().devices) {
    if (const auto figures = device.ordinal == ordinal ? read_in(context) : std::nullopt)
      return figures->free_bytes;
  }
  return std::nullopt;
}

TotalBudget* total_budget_of(TracedDevice device) {
  return run_settings().total_budget.empty() ? nullptr : tracker().with_budget(device).budget->total();
}

void sample_own_use(TracedDevice device) {
  const auto measure = [&] { return bytes_of_this_process(device.ordinal); };
  TotalBudget* total = total_budget_of(device);
  if (const auto bytes = total != nullptr ? total->sample_own_use(measure) : measure()) {
    record_sample(Event::Gauge::process_used, device.number, *bytes);
  } else if (total != nullptr) {
    total->sample_whole_card([&] { return read_free_bytes(device.ordinal); });
  }
}

void sample_devices() {
  struct LastSample {
    TracedDevice device;
    std::size_t used_bytes = 0;
    std::uint64_t time_ns = 0;
  };
  static auto* const last_samples = new std::map<int, LastSample>;
  const auto readings = read_devices();
  for (const auto& [ordinal, reading] : readings) {
    const auto [device, used_bytes] = reading;
    record_sample(Event::Gauge::device_used, device.number, used_bytes);
    if (const auto bytes = pools::held_bytes(ordinal))
      record_sample(Event::Gauge::pool_held, device.number, *bytes);
    // NVML is slow, and has no news unless the card has. A total budget cannot use a sample that raced with a
    // request.
    constexpr std::uint64_t longest_gap_ns = 200'000'000;
    LastSample& last = (*last_samples)[ordinal];
    const bool is_stale = total_budget_of(device) != nullptr && now_ns() - last.time_ns > longest_gap_ns;
    if (last.used_bytes == used_bytes && !is_stale) continue;
    last = {device, used_bytes, now_ns()};
    sample_own_use(device);
  }
  for (const auto& [ordinal, last] : *last_samples) {
    if (TotalBudget* total = readings.contains(ordinal) ? nullptr : total_budget_of(last.device))
      total->forget_drivers_bytes();
  }
}

/// Where the driver's part of a total budget must be told from the whole card's use, it has to include
/// contexts.
void note_card_before_context(cu::Device ordinal) {
  std::size_t total_bytes = 0;
  const HiddenCalls hidden{tracker().api};
  if (real::device_total(&total_bytes, ordinal) != cu::success) return;
  const auto free_bytes = free_bytes_without_context(ordinal);
  const BudgetCounter* budget =
      BudgetCounter::of_card(card_of(ordinal), total_bytes, [&] { return free_bytes; });
  if (free_bytes && budget != nullptr && budget->total() != nullptr)
    budget->total()->note_free_bytes_at_start(*free_bytes);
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

/// From now on the driver's figures for the device are sampled.
Status begin_context(const Next& next, const cu::Handle* made, cu::Device ordinal) {
  const bool has_total = !run_settings().total_budget.empty();
  if (has_total && active_primary_context(ordinal) == nullptr) note_card_before_context(ordinal);
  const Status status = tracker().create_context(next, made, ordinal);
  if (status != cu::success) return status;
  // Later calls and their samples must not need the dynamic loader, which another thread may hold.
  PLIMSOLL_CUDA_IMPORTS(PLIMSOLL_FIND_NOW)
  start_nvml();
  load_run_heap();
  const TracedDevice device = tracker().device(ordinal);
  // A process that has only a context takes a part of the total too.
  TotalBudget* total = nullptr;
  if (has_total) {
    const InContext inside{*made};
    total = total_budget_of(device);
  }
  {
    const std::lock_guard lock{live_contexts().mutex};
    if (!live_contexts().devices.try_emplace(*made, device).second) return status;
  }
  if (const auto bytes = total != nullptr ? read_free_bytes(ordinal) : std::nullopt)
    total->note_free_bytes_at_start(*bytes);
  static std::once_flag has_probe;
  std::call_once(has_probe, add_probe, sample_devices);
  return status;
}

/// The forms of the call differ in the options that come before the device.
template <class... Options>
struct Creation {
  static Status handle(const Next& next, cu::Handle* made, Options... /*options*/, cu::Device device) {
    return begin_context(next, made, device);
  }
};

/// `primary_of` is the device whose primary context it is.
Status end_context(const Next& next, cu::Handle context, std::optional<cu::Device> primary_of,
                   const std::function<bool()>& has_ended) {
  pagers::Pause paused_pagers{primary_of};
  forget_kernels_and_timings();
  LiveContexts& contexts = live_contexts();
  const std::lock_guard lock{contexts.mutex};
  const auto paused = pending_frees::pause();
  return tracker().end_context(next, context, [&] {
    if (!has_ended()) return false;
    paused_pagers.drop_pagers();
    contexts.devices.erase(context);
    free_memory_of(context, primary_of);
    return true;
  });
}

/// A release ends the primary context only if it is the last.
template <bool AlwaysEnds>
Status end_primary(const Next& next, cu::Device device) {
  cu::Handle context = active_primary_context(device);
  if (context == nullptr) return next();
  // The pages of a heap that the program links would outlive the reset.
  if (AlwaysEnds && run_settings().manages_memory()) trim_linked_heaps(name_of_device(device));
  return end_context(next, context, device,
                     [&] { return AlwaysEnds || active_primary_context(device) == nullptr; });
}

constexpr auto* reset_primary = end_primary<true>;
constexpr auto* release_primary = end_primary<false>;

}  // namespace

PLIMSOLL_CUDA_HOOK(cuDevicePrimaryCtxRetain, , 7000, Creation<>::handle);
PLIMSOLL_CUDA_HOOK(cuDevicePrimaryCtxRelease, , 7000, release_primary);
PLIMSOLL_CUDA_HOOK(cuDevicePrimaryCtxRelease, _v2, 11000, release_primary);
PLIMSOLL_CUDA_HOOK(cuDevicePrimaryCtxReset, , 7000, reset_primary);
PLIMSOLL_CUDA_HOOK(cuDevicePrimaryCtxReset, _v2, 11000, reset_primary);
PLIMSOLL_CUDA_HOOK(cuCtxCreate, _v2, 3020, Creation<unsigned>::handle);
PLIMSOLL_CUDA_HOOK(cuCtxCreate, _v3, 11040, Creation<void*, int, unsigned>::handle);
PLIMSOLL_CUDA_HOOK(cuCtxCreate, _v4, 12050, Creation<void*, unsigned>::handle);
PLIMSOLL_CUDA_HOOK(cuCtxDestroy, _v2, 4000, [](const Next& next, cu::Handle context) {
  return end_context(next, context, std::nullopt, [] { return true; });
});
PLIMSOLL_CUDA_HOOK(cuCtxEnablePeerAccess, , 4000, enable_peer);

}  // namespace plimsoll::tracer::cuda
