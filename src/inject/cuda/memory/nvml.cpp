#include "inject/cuda/memory/nvml.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <map>
#include <span>
#include <vector>

#include "inject/cuda/hooks.hpp"

namespace plimsoll::inject::cuda {
namespace {

/// nvmlProcessInfo_t.
struct NvmlProcess {
  unsigned id;
  std::uint64_t used_bytes;
  unsigned gpu_instance;
  unsigned compute_instance;
};

constexpr std::size_t most_nvml_processes = 1024;

constexpr std::array nvml_sonames{"libnvidia-ml.so.1"};
constinit Library nvml_library{nvml_sonames};
constinit Import<Status()> nvml_init{nvml_library, "nvmlInit_v2"};
constinit Import<Status(char*, unsigned)> nvml_version{nvml_library, "nvmlSystemGetDriverVersion"};
constinit Import<Status(const char*, void**)> nvml_device{nvml_library, "nvmlDeviceGetHandleByUUID"};
constinit Import<Status(void*, unsigned*, NvmlProcess*)> nvml_processes{
    nvml_library, "nvmlDeviceGetComputeRunningProcesses_v3"};

bool start_nvml() {
  if (dlopen(nvml_sonames.front(), RTLD_LAZY | RTLD_LOCAL) == nullptr || nvml_init() != 0) return false;
  std::array<char, 80> version{};
  if (nvml_version(version.data(), version.size()) == 0) record_fact("NVIDIA driver", version.data());
  return true;
}

/// NVML numbers the devices in another order, and knows nothing of CUDA_VISIBLE_DEVICES.
void* find_nvml_device(int ordinal) {
  static const bool has_nvml = start_nvml();
  cu::Uuid uuid{};
  if (!has_nvml || real::device_uuid(&uuid, ordinal) != cu::success) return nullptr;
  const auto part = [&](std::size_t start, std::size_t count) {
    return fmt::join(std::span{uuid}.subspan(start, count), "");
  };
  const std::string name = fmt::format("GPU-{:02x}-{:02x}-{:02x}-{:02x}-{:02x}", part(0, 4), part(4, 2),
                                       part(6, 2), part(8, 2), part(10, 6));
  void* device = nullptr;
  return nvml_device(name.c_str(), &device) == 0 ? device : nullptr;
}

}  // namespace

std::optional<std::size_t> bytes_of_this_process(int ordinal) {
  static auto* const devices = new std::map<int, void*>;
  const auto [entry, is_new] = devices->try_emplace(ordinal);
  if (is_new) entry->second = find_nvml_device(ordinal);
  if (entry->second == nullptr) return std::nullopt;

  std::vector<NvmlProcess> processes(most_nvml_processes);
  unsigned count = most_nvml_processes;
  if (nvml_processes(entry->second, &count, processes.data()) != 0) count = 0;
  for (const NvmlProcess& process : std::span{processes}.first(count)) {
    if (process.id == static_cast<unsigned>(getpid()) && process.used_bytes != UINT64_MAX)
      return process.used_bytes;
  }
  // It has a context, so it should have been there.
  entry->second = nullptr;
  return std::nullopt;
}

}  // namespace plimsoll::inject::cuda
