#include "library/driver/catalog.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

#include "library/driver/host/host_driver.hpp"
#include "support/base/error.hpp"
#include "support/base/settings.hpp"
#include "support/base/text.hpp"

namespace plimsoll::detail {
namespace {

/// A card that several of them show is best used through the first.
constexpr std::array families{
    Family{"cuda", list_cuda_devices, open_cuda_device},
    // ROCm refuses a program's hipMemset across mappings, and makes hipMemMap wait for its streams.
    Family{"hip", list_hip_devices, open_hip_device, nullptr, false},
    Family{"sycl", list_sycl_devices, open_sycl_device, locate_sycl_queue},
    Family{"opencl", list_opencl_devices, open_opencl_device, locate_opencl_queue},
    Family{"host", list_host_devices, open_host_device},
};
constexpr unsigned most_host_devices = 1024;

const Family* family_of(std::string_view name) {
  const auto* found = std::ranges::find(families, name.substr(0, name.find(':')), &Family::name);
  return found == families.end() ? nullptr : found;
}

std::optional<std::uint64_t> index_of(std::string_view name) {
  const auto colon = name.find(':');
  return colon == std::string_view::npos ? 0 : to_unsigned(trimmed(name.substr(colon + 1)));
}

void refuse_if_left_out(const Family& family) {
  const auto allowed = settings::drivers();
  if (!allowed) return;
  for (const std::string& name : *allowed) {
    if (std::ranges::find(families, name, &Family::name) == families.end()) {
      fail(ErrorCode::invalid_argument, "PLIMSOLL_DRIVERS: there is no driver {}", in_quotes(name));
    }
  }
  if (family.name != "host" && std::ranges::find(*allowed, family.name) == allowed->end()) {
    fail(ErrorCode::no_device, "PLIMSOLL_DRIVERS leaves it out");
  }
}

/// Returns false if the driver of a GPU is broken. The last of the unavailable then has the reason.
bool add_devices(const Family& family, DeviceList& list) {
  try {
    refuse_if_left_out(family);
    family.list(list);
    return true;
  } catch (const Error& error) {
    // Neither a forked child nor a mistyped setting may fall back to the host without a word.
    if (error.code() == ErrorCode::forked || error.code() == ErrorCode::invalid_argument) throw;
    list.unavailable.push_back({std::string{family.name}, error.what()});
    return error.code() != ErrorCode::driver_failure;
  }
}

[[noreturn]] void refuse_name(std::string_view name, const DeviceList& list) {
  std::vector<std::string> notes;
  notes.reserve(list.devices.size() + list.unavailable.size());
  for (const DeviceInfo& device : list.devices) {
    notes.push_back(fmt::format("{} is {}", device.name, device.product));
  }
  for (const auto& [driver, reason] : list.unavailable) {
    notes.push_back(fmt::format("{} is unavailable: {}", driver, reason));
  }
  fail(ErrorCode::no_device, "there is no device {}; {}", in_quotes(name), fmt::join(notes, "; "));
}

bool answers_to(const DeviceInfo& device, const std::string& wanted) {
  if (wanted == "auto") return device.is_gpu && device.has_pointers;
  if (family_of(wanted) != nullptr) return device.name == wanted || device.name.starts_with(wanted + ":");
  return !wanted.empty() && lowered(device.vendor + " " + device.product).find(wanted) != std::string::npos;
}

}  // namespace

DeviceList list_devices() {
  DeviceList list;
  for (const Family& family : families) add_devices(family, list);
  return list;
}

std::string resolve_device(std::string_view name) {
  std::string wanted = lowered(trimmed(name));
  if (wanted == "auto") wanted = lowered(trimmed(settings::device().value_or(wanted)));
  if (wanted == system_name) return wanted;

  const Family* named = family_of(wanted);
  const auto index = index_of(wanted);
  if (named != nullptr && index && wanted.find(':') != std::string::npos) {
    wanted = fmt::format("{}:{}", named->name, *index);
  }
  if (named == family_of("host") && index && *index < most_host_devices)
    return fmt::format("host:{}", *index);

  DeviceList list;
  for (const Family& family : families) {
    if (named != nullptr && named != &family) continue;
    const bool is_sound = add_devices(family, list);
    std::vector<std::string> matches;
    for (const DeviceInfo& device : list.devices) {
      if (answers_to(device, wanted)) matches.push_back(device.name);
    }
    if (!matches.empty()) return matches[settings::local_rank() % matches.size()];
    if (!is_sound && wanted == "auto") {
      fail(ErrorCode::driver_failure,
           "the {} driver is installed but does not work: {}. To go on without it, name a device such as "
           "\"host\", or leave the driver out of PLIMSOLL_DRIVERS",
           family.name, list.unavailable.back().reason);
    }
  }
  if (wanted == "auto") return "host:0";
  refuse_name(wanted, list);
}

std::size_t ranks_on_device(const std::string& name) {
  const std::size_t ranks = settings::local_rank_count();
  const Family* family = family_of(name);
  if (family == nullptr) return ranks;
  if (const auto given = settings::ranks_per_device()) return *given;
  if (ranks == 1 || family->name == "host") return ranks;

  DeviceList list;
  add_devices(*family, list);
  // It is usual to show each rank only a GPU of its own.
  if (list.devices.size() == 1 && settings::hides_gpus()) return 1;
  // The ranks take turns among the devices that they choose from.
  for (const std::string& wanted : {lowered(trimmed(settings::device().value_or("auto"))),
                                    std::string{"auto"}, std::string{family->name}}) {
    auto choices = list.devices;
    std::erase_if(choices, [&](const DeviceInfo& device) { return !answers_to(device, wanted); });
    const auto place =
        static_cast<std::size_t>(std::ranges::find(choices, name, &DeviceInfo::name) - choices.begin());
    if (place != choices.size())
      return std::max<std::size_t>(1, (ranks / choices.size()) + (place < ranks % choices.size() ? 1 : 0));
  }
  return 1;
}

bool wants_mapped_pages(const std::string& name) {
  const Family* family = family_of(name);
  return settings::map_pages().value_or(family == nullptr || family->maps_pages_by_default);
}

std::shared_ptr<Driver> open_driver(const std::string& name, bool map_pages) {
  if (name == system_name) return open_system_device();
  return family_of(name)->open(static_cast<unsigned>(index_of(name).value_or(0)), map_pages);
}

QueueLocation locate_queue(std::string_view driver, void* queue) {
  const auto* family = std::ranges::find(families, driver, &Family::name);
  if (family == families.end() || family->locate == nullptr) {
    fail(ErrorCode::invalid_argument, "a queue names its device only on sycl and opencl, not on {}",
         in_quotes(driver));
  }
  if (queue == nullptr) fail(ErrorCode::invalid_argument, "the queue is null");
  return family->locate(queue);
}

}  // namespace plimsoll::detail
