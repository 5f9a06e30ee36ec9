#include "tracer/hooks/cuda/memory/nvml.hpp"

#include <algorithm>
#include <map>
#include <span>
#include <vector>

#include "support/os/library.hpp"
#include "tracer/hooks/cuda/memory/device_memory.hpp"

namespace plimsoll::tracer::cuda {
namespace {

/// nvmlProcessInfo_t.
struct NvmlProcess {
  unsigned id;
  std::uint64_t used_bytes;
  unsigned gpu_instance;
  unsigned compute_instance;
};

/// nvmlMemory_t.
struct NvmlMemory {
  std::size_t total_bytes;
  std::size_t free_bytes;
  std::size_t used_bytes;
};

/// nvmlMemory_v2_t.
struct NvmlMemoryWithReserve {
  unsigned version;
  std::size_t total_bytes;
  std::size_t reserved_bytes;
  std::size_t free_bytes;
  std::size_t used_bytes;
};

constexpr std::size_t most_nvml_processes = 1024;

constexpr std::array nvml_sonames{"libnvidia-ml.so.1"};
constinit VendorLibrary nvml_library{nvml_sonames};
constinit Import<Status()> nvml_init{nvml_library, "nvmlInit_v2"};
constinit Import<Status(char*, unsigned)> nvml_version{nvml_library, "nvmlSystemGetDriverVersion"};
constinit Import<Status(const char*, void**)> nvml_device{nvml_library, "nvmlDeviceGetHandleByUUID"};
constinit Import<Status(void*, char*, unsigned)> nvml_uuid{nvml_library, "nvmlDeviceGetUUID"};
constinit Import<Status(void*, NvmlMemory*)> nvml_memory{nvml_library, "nvmlDeviceGetMemoryInfo"};
constinit Import<Status(void*, unsigned*, NvmlProcess*)> nvml_processes{
    nvml_library, "nvmlDeviceGetComputeRunningProcesses_v3"};

bool load_nvml() {
  os::LoadFailure failure;
  if (!os::Library::load(nvml_sonames.front(), failure, os::Library::Binding::on_first_call) ||
      nvml_init() != 0)
    return false;
  nvml_device.find();
  nvml_memory.find();
  nvml_processes.find();
  std::array<char, 80> version{};
  if (nvml_version(version.data(), version.size()) == 0) record_fact("NVIDIA driver", version.data());
  return true;
}

/// NVML numbers the devices in another order, and knows nothing of CUDA_VISIBLE_DEVICES.
void* find_nvml_device(int ordinal) {
  std::string name = card_of(ordinal);
  for (const std::size_t dash : {20U, 16U, 12U, 8U}) name.insert(std::min(dash, name.size()), 1, '-');
  void* device = nullptr;
  return start_nvml() && nvml_device(("GPU-" + name).c_str(), &device) == 0 ? device : nullptr;
}

/// Programs size themselves by NVML where they must not start CUDA yet.
template <class Memory>
Status answer_from_budget(const Next& next, void* device, Memory* memory) {
  const Status status = next();
  std::array<char, 96> uuid{};
  if (status != 0 || !run_settings().has_budget() || nvml_uuid(device, uuid.data(), uuid.size()) != 0)
    return status;
  std::string card = uuid.data();
  card.erase(0, card.find('-'));
  std::erase(card, '-');
  const BudgetCounter* budget =
      BudgetCounter::of_card(card, memory->total_bytes, [&] { return memory->free_bytes; });
  budget->correct(&memory->free_bytes, &memory->total_bytes);
  memory->used_bytes = detail::excess(memory->total_bytes, memory->free_bytes);
  if constexpr (requires { memory->reserved_bytes; }) memory->reserved_bytes = 0;
  return status;
}

}  // namespace

bool start_nvml() {
  enum class State : std::uint8_t { untried, missing, started };
  // No thread waits for another here, as that one may be waiting for the dynamic loader.
  static constinit std::atomic<State> state{State::untried};
  if (state == State::untried) state = load_nvml() ? State::started : State::missing;
  return state == State::started;
}

std::optional<std::size_t> free_bytes_without_context(int ordinal) {
  void* device = find_nvml_device(ordinal);
  NvmlMemory memory{};
  if (device == nullptr || nvml_memory(device, &memory) != 0) return std::nullopt;
  return memory.free_bytes;
}

std::optional<std::size_t> bytes_of_this_process(int ordinal) {
  struct Known {
    void* device = nullptr;
    bool was_listed = false;
  };
  static auto* const devices = new std::map<int, Known>;
  const auto [entry, is_new] = devices->try_emplace(ordinal);
  Known& known = entry->second;
  if (is_new) known.device = find_nvml_device(ordinal);
  if (known.device == nullptr) return std::nullopt;

  std::vector<NvmlProcess> processes(most_nvml_processes);
  unsigned count = most_nvml_processes;
  if (nvml_processes(known.device, &count, processes.data()) != 0) count = 0;
  for (const NvmlProcess& process : std::span{processes}.first(count)) {
    if (process.id != os::process_id() || process.used_bytes == UINT64_MAX) continue;
    known.was_listed = true;
    return process.used_bytes;
  }
  // It has a context, so it should have been there. In a container it never will be.
  if (!known.was_listed) known.device = nullptr;
  return std::nullopt;
}

PLIMSOLL_HOOK(nvml_library, nvmlDeviceGetMemoryInfo, "", 0, false, answer_from_budget<NvmlMemory>);
PLIMSOLL_HOOK(nvml_library, nvmlDeviceGetMemoryInfo_v2, "", 0, false,
              answer_from_budget<NvmlMemoryWithReserve>);

}  // namespace plimsoll::tracer::cuda
