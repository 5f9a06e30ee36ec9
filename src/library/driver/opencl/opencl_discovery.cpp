#include "library/driver/opencl/opencl_discovery.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <tuple>

#include "support/abi/card.hpp"
#include "support/base/range.hpp"
#include "support/base/text.hpp"
#include "support/os/fork.hpp"
#include "support/os/library.hpp"

namespace plimsoll::detail::ocl {
namespace {

/// Calls a function that lists handles, and takes the status `none` for an empty list.
template <class Handle, class Signature, class... Args>
std::vector<Handle> handles(cl_int none, const Function<Signature>& function, Args... args) {
  cl_uint count = 0;
  const cl_int status = call(function, args..., 0U, nullptr, &count);
  if (status == none) return {};
  check(status, function.name);
  std::vector<Handle> found(count);
  if (count != 0) checked(function, args..., count, found.data(), nullptr);
  return found;
}

/// Zero where the device does not know the question.
template <class Value>
Value ask_if_known(cl_device_id device, cl_uint what) {
  Value value{};
  return call(api().clGetDeviceInfo, device, what, sizeof value, &value, nullptr) == CL_SUCCESS ? value
                                                                                                : Value{};
}

void add_extensions(Facts& facts) {
  const std::string names =
      fmt::format(" {} ", ask_text(api().clGetDeviceInfo, facts.device, CL_DEVICE_EXTENSIONS));
  const auto has = [&](const std::string& name) {
    return names.find(fmt::format(" {} ", name)) != std::string::npos;
  };
  if (has("cl_intel_unified_shared_memory")) {
    const auto allows = [&](cl_uint what) {
      return (ask_if_known<cl_bitfield>(facts.device, what) & CL_UNIFIED_SHARED_MEMORY_ACCESS_INTEL) != 0;
    };
    facts.has_device_usm = allows(CL_DEVICE_DEVICE_MEM_CAPABILITIES_INTEL);
    facts.has_host_usm = allows(CL_DEVICE_HOST_MEM_CAPABILITIES_INTEL);
    facts.has_shared_usm = allows(CL_DEVICE_SINGLE_DEVICE_SHARED_MEM_CAPABILITIES_INTEL);
  }
  facts.has_buffer_addresses =
      has("cl_ext_buffer_device_address") && api().clCreateBufferWithProperties.call != nullptr;
  if (!facts.is_gpu) return;
  if (ask_if_known<cl_uint>(facts.device, CL_DEVICE_VENDOR_ID) == amd_vendor_id) {
    if (!has("cl_khr_pci_bus_info")) return;
    const auto [domain, bus, slot, function] =
        ask<cl_device_pci_bus_info_khr>(api().clGetDeviceInfo, facts.device, CL_DEVICE_PCI_BUS_INFO_KHR);
    facts.card = card_with_uuid(
        uuid_from_pci_address(fmt::format("{:04x}:{:02x}:{:02x}.{:x}", domain, bus, slot, function)));
  } else if (has("cl_khr_device_uuid")) {
    if (const auto uuid = ask_if_known<CardUuid>(facts.device, CL_DEVICE_UUID_KHR); uuid != CardUuid{})
      facts.card = card_with_uuid(uuid);
  }
}

void examine(Facts& facts) {
  const auto& info = api().clGetDeviceInfo;
  facts.product = ask_text(info, facts.device, CL_DEVICE_NAME);
  if (ask<cl_uint>(info, facts.device, CL_DEVICE_AVAILABLE) == 0) {
    fail(ErrorCode::driver_failure, "it says that it is not available");
  }
  const std::string version = ask_text(info, facts.device, CL_DEVICE_VERSION);
  if (version.starts_with("OpenCL 1.0") || version.starts_with("OpenCL 1.1")) {
    fail(ErrorCode::no_device, "it has {}, and 1.2 is needed", in_quotes(version));
  }
  const auto type = ask<cl_bitfield>(info, facts.device, CL_DEVICE_TYPE);
  facts.vendor = ask_text(info, facts.device, CL_DEVICE_VENDOR);
  facts.is_gpu = (type & CL_DEVICE_TYPE_GPU) != 0;
  facts.shares_host_memory = (type & CL_DEVICE_TYPE_CPU) != 0 ||
                             ask_if_known<cl_uint>(facts.device, CL_DEVICE_HOST_UNIFIED_MEMORY) != 0;
  facts.total_bytes = ask<cl_bitfield>(info, facts.device, CL_DEVICE_GLOBAL_MEM_SIZE);
  facts.most_bytes = ask<cl_bitfield>(info, facts.device, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  facts.sub_buffer_alignment =
      std::max(1U, ask<cl_uint>(info, facts.device, CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8);
  if (api().clSVMAlloc.call != nullptr)
    facts.svm = ask_if_known<cl_bitfield>(facts.device, CL_DEVICE_SVM_CAPABILITIES);
  add_extensions(facts);
}

bool may_be_gpu(cl_device_id device) {
  const auto type = ask_if_known<cl_bitfield>(device, CL_DEVICE_TYPE);
  return type == 0 || (type & CL_DEVICE_TYPE_GPU) != 0;
}

void add_platform(cl_platform_id platform, Discovery& found) {
  std::string name;
  try {
    name = ask_text(api().clGetPlatformInfo, platform, CL_PLATFORM_NAME);
    const auto devices =
        handles<cl_device_id>(CL_DEVICE_NOT_FOUND, api().clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL);
    if (devices.empty())
      found.problems.push_back(fmt::format("the platform {} has no device", in_quotes(name)));
    for (cl_device_id device : devices) {
      Facts facts{.platform = platform, .device = device, .platform_name = name};
      try {
        examine(facts);
        found.devices.push_back(facts);
      } catch (const Error& error) {
        const bool is_gpu_fault = error.code() == ErrorCode::driver_failure && may_be_gpu(device);
        (is_gpu_fault ? found.gpu_faults : found.problems)
            .push_back(fmt::format("the device {} of the platform {} is left out: {}",
                                   in_quotes(facts.product), in_quotes(name), error.what()));
      }
    }
  } catch (const Error& error) {
    found.gpu_faults.push_back(fmt::format("the platform {} is left out: {}", in_quotes(name), error.what()));
  }
}

namespace fs = std::filesystem;

struct BrokenRuntime {
  std::string reason;
  /// The library is there, and is that of a GPU.
  bool is_gpu_fault = false;
};

fs::path path_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

fs::path default_vendor_folder() {
  if (fs::path chosen = path_in("OPENCL_VENDOR_PATH"); !chosen.empty()) return chosen;
  // A loader in a prefix of its own, such as conda's, looks there and not in the system's folder.
  if (const auto loader = os::binary_at(reinterpret_cast<void*>(api().clGetPlatformIDs.call))) {
    fs::path beside = fs::path{loader->path}.parent_path() / "../etc/OpenCL/vendors";
    if (std::error_code ignored; fs::is_directory(beside, ignored)) return beside;
  }
  return "/etc/OpenCL/vendors";
}

/// A library that does not load cannot be asked, so its name must tell.
bool is_for_gpus(const std::string& name) {
  const std::string file = lowered(fs::path{name}.filename().string());
  return std::ranges::any_of(std::array{"nvidia", "amdocl", "igdrcl"},
                             [&](const char* word) { return file.find(word) != std::string::npos; });
}

std::optional<BrokenRuntime> problem_of_library(const std::string& name) {
  os::LoadFailure failure;
  const auto library = os::Library::load(name, failure, os::Library::Binding::on_first_call);
  if (!library) {
    // Images of containers name NVIDIA's runtime also where they run without it.
    return {{fmt::format("does not load ({})", failure.reason), is_for_gpus(name) && failure.is_installed}};
  }
  if (library.find("clGetExtensionFunctionAddress") == nullptr) return {{"is not an OpenCL runtime"}};
  return std::nullopt;
}

std::optional<BrokenRuntime> problem_of_file(const fs::path& file) {
  std::string line;
  std::getline(std::ifstream{file}, line);
  const std::string name{trimmed(line)};
  if (name.empty()) return {{fmt::format("{} cannot be read or names no library", file.string())}};
  auto problem = problem_of_library(name);
  if (problem)
    problem->reason = fmt::format("{} names {}, which {}", file.string(), in_quotes(name), problem->reason);
  return problem;
}

/// Why runtimes that .icd files name do not load. The loader skips them without a word. Call it after the
/// loader has started, so that it has chosen the order in which libraries load.
std::vector<BrokenRuntime> broken_runtimes() {
  // The variable holds a folder, one .icd file or a library.
  fs::path vendors = path_in("OCL_ICD_VENDORS");
  const bool is_chosen = !vendors.empty();
  if (!is_chosen) vendors = default_vendor_folder();

  std::vector<BrokenRuntime> problems;
  const auto examine_file = [&](const fs::path& file) {
    if (auto problem = problem_of_file(file)) problems.push_back(std::move(*problem));
  };
  std::error_code error;
  if (fs::is_directory(vendors, error)) {
    for (fs::directory_iterator entry{vendors, error}, end; entry != end; entry.increment(error)) {
      if (entry->path().extension() == ".icd") examine_file(entry->path());
    }
  } else if (vendors.extension() == ".icd") {
    const fs::path installed = default_vendor_folder() / vendors;
    examine_file(!vendors.has_parent_path() && fs::exists(installed, error) ? installed : vendors);
  } else if (const auto problem = is_chosen ? problem_of_library(vendors) : std::nullopt) {
    problems.push_back(
        {fmt::format("OCL_ICD_VENDORS names no folder, and as a library it {}", problem->reason),
         problem->is_gpu_fault});
  }
  return problems;
}

Discovery discover() {
  const auto platforms = handles<cl_platform_id>(CL_PLATFORM_NOT_FOUND_KHR, api().clGetPlatformIDs);
  Discovery found;
  for (auto& [reason, is_gpu_fault] : broken_runtimes())
    (is_gpu_fault ? found.gpu_faults : found.problems).push_back(std::move(reason));
  for (cl_platform_id platform : platforms) add_platform(platform, found);
  watch_exit();
  if (platforms.empty() && found.problems.empty() && found.gpu_faults.empty())
    found.problems.emplace_back("no platform is installed");
  std::ranges::stable_sort(found.devices, {}, [](const Facts& facts) {
    return std::tuple{!facts.is_gpu, facts.platform_name, facts.product, facts.card};
  });
  std::ranges::sort(found.problems);
  std::ranges::sort(found.gpu_faults);
  return found;
}

}  // namespace

const Discovery& discovery() {
  const std::lock_guard lock{process_mutex()};
  static const Discovery* const taken = new Discovery{discover()};  // Exit handlers may still ask.
  return *taken;
}

Facts facts_of_memory(const Facts& whole, cl_device_id device) {
  const auto bytes_of = [](cl_device_id part) {
    return ask<cl_bitfield>(api().clGetDeviceInfo, part, CL_DEVICE_GLOBAL_MEM_SIZE);
  };
  if (!whole.is_gpu || bytes_of(device) >= whole.total_bytes) return whole;
  // The parts of a tile share its memory.
  const auto parent_of = [](cl_device_id part) {
    return ask<cl_device_id>(api().clGetDeviceInfo, part, CL_DEVICE_PARENT_DEVICE);
  };
  while (bytes_of(parent_of(device)) == bytes_of(device)) device = parent_of(device);
  Facts tile{.platform = whole.platform, .device = device, .platform_name = whole.platform_name};
  examine(tile);
  tile.card = card_of_tile(tile.card, whole.card, address_of(device));
  return tile;
}

}  // namespace plimsoll::detail::ocl
