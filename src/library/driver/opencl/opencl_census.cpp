#include "library/driver/opencl/opencl_census.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "library/driver/opencl/opencl_icd.hpp"
#include "support/abi/card.hpp"
#include "support/base/process.hpp"
#include "support/base/range.hpp"

namespace plimsoll::detail::ocl {
namespace {

/// Calls a function that lists handles, and takes the status `none` for an empty list.
template <class Signature, class... Args>
std::vector<Handle> handles(Int none, const Function<Signature>& function, Args... args) {
  Uint count = 0;
  const Int status = call(function, args..., 0U, nullptr, &count);
  if (status == none) return {};
  check(status, function.name);
  std::vector<Handle> found(count);
  if (count != 0) checked(function, args..., count, found.data(), nullptr);
  return found;
}

/// Zero where the device does not know the question.
template <class Value>
Value ask_if_known(Handle device, Uint what) {
  Value value{};
  return call(api().device_info, device, what, sizeof value, &value, nullptr) == success ? value : Value{};
}

void add_extensions(Facts& facts) {
  const std::string names = fmt::format(" {} ", ask_text(api().device_info, facts.device, device_extensions));
  const auto has = [&](const std::string& name) {
    return names.find(fmt::format(" {} ", name)) != std::string::npos;
  };
  if (has("cl_intel_unified_shared_memory")) {
    const auto allows = [&](Uint what) { return (ask_if_known<Bits>(facts.device, what) & usm_access) != 0; };
    facts.has_device_usm = allows(device_own_usm);
    facts.has_host_usm = allows(device_host_usm);
    facts.has_shared_usm = allows(device_shared_usm);
  }
  facts.has_buffer_addresses =
      has("cl_ext_buffer_device_address") && api().buffer_create_with.call != nullptr;
  if (!facts.is_gpu) return;
  if (ask_if_known<Uint>(facts.device, device_vendor_id) == amd_vendor_id) {
    if (!has("cl_khr_pci_bus_info")) return;
    const auto [domain, bus, slot, function] =
        ask<std::array<Uint, 4>>(api().device_info, facts.device, device_pci_address);
    facts.card = card_with_uuid(
        uuid_from_pci_address(fmt::format("{:04x}:{:02x}:{:02x}.{:x}", domain, bus, slot, function)));
  } else if (has("cl_khr_device_uuid")) {
    if (const auto uuid = ask_if_known<CardUuid>(facts.device, device_uuid); uuid != CardUuid{})
      facts.card = card_with_uuid(uuid);
  }
}

void examine(Facts& facts) {
  const Query& info = api().device_info;
  facts.product = ask_text(info, facts.device, device_name);
  if (ask<Uint>(info, facts.device, device_available) == 0) {
    fail(ErrorCode::driver_failure, "it says that it is not available");
  }
  const std::string version = ask_text(info, facts.device, device_version);
  if (version.starts_with("OpenCL 1.0") || version.starts_with("OpenCL 1.1")) {
    fail(ErrorCode::no_device, "it has {}, and 1.2 is needed", in_quotes(version));
  }
  const auto type = ask<Bits>(info, facts.device, device_type);
  facts.vendor = ask_text(info, facts.device, device_vendor);
  facts.is_gpu = (type & type_gpu) != 0;
  facts.shares_host_memory =
      (type & type_cpu) != 0 || ask_if_known<Uint>(facts.device, device_unified_memory) != 0;
  facts.total_bytes = ask<Bits>(info, facts.device, device_total_bytes);
  facts.most_bytes = ask<Bits>(info, facts.device, device_most_bytes);
  facts.sub_buffer_alignment = std::max(1U, ask<Uint>(info, facts.device, device_alignment_bits) / 8);
  if (api().svm_allocate.call != nullptr) facts.svm = ask_if_known<Bits>(facts.device, device_svm);
  add_extensions(facts);
}

bool may_be_gpu(Handle device) {
  const auto type = ask_if_known<Bits>(device, device_type);
  return type == 0 || (type & type_gpu) != 0;
}

void add_platform(Handle platform, Census& found) {
  std::string name;
  try {
    name = ask_text(api().platform_info, platform, platform_name);
    const auto devices = handles(device_not_found, api().devices, platform, type_all);
    if (devices.empty())
      found.problems.push_back(fmt::format("the platform {} has no device", in_quotes(name)));
    for (Handle device : devices) {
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

Census take_census() {
  const auto platforms = handles(platform_not_found, api().platforms);
  Census found;
  for (auto& [reason, is_gpu_fault] : broken_runtimes())
    (is_gpu_fault ? found.gpu_faults : found.problems).push_back(std::move(reason));
  for (Handle platform : platforms) add_platform(platform, found);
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

const Census& census() {
  const std::lock_guard lock{process_mutex()};
  static const Census* const taken = new Census{take_census()};  // Exit handlers may still ask.
  return *taken;
}

Facts facts_of_memory(const Facts& whole, Handle device) {
  const auto bytes_of = [](Handle part) { return ask<Bits>(api().device_info, part, device_total_bytes); };
  if (!whole.is_gpu || bytes_of(device) >= whole.total_bytes) return whole;
  // The parts of a tile share its memory.
  const auto parent_of = [](Handle part) { return ask<Handle>(api().device_info, part, device_parent); };
  while (bytes_of(parent_of(device)) == bytes_of(device)) device = parent_of(device);
  Facts tile{.platform = whole.platform, .device = device, .platform_name = whole.platform_name};
  examine(tile);
  tile.card = card_of_tile(tile.card, whole.card, address_of(device));
  return tile;
}

}  // namespace plimsoll::detail::ocl
