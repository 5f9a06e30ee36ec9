#include "driver/catalog.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "driver/cuda/cuda_devices.hpp"
#include "driver/host/host_driver.hpp"

namespace plimsoll::detail {
namespace {

struct Family {
  std::string_view name;
  /// Throws, with the reason, when there is no device.
  std::vector<DeviceInfo> (*list)();
  std::shared_ptr<Driver> (*open)(unsigned index, bool map_pages);
};

constexpr std::array families{Family{"cuda", list_cuda_devices, open_cuda_device},
                              Family{"host", list_host_devices, open_host_device}};
constexpr std::string_view host_name = "host:0";
constexpr unsigned most_host_devices = 1024;

const Family* family_of(std::string_view name) {
  const auto* found = std::ranges::find(families, name.substr(0, name.find(':')), &Family::name);
  return found == families.end() ? nullptr : found;
}

std::optional<std::uint64_t> index_of(std::string_view name) {
  const auto colon = name.find(':');
  return colon == std::string_view::npos ? 0 : to_unsigned(trimmed(name.substr(colon + 1)));
}

[[noreturn]] void refuse(std::string_view name, const DeviceList& list) {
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

}  // namespace

DeviceList list_devices() {
  DeviceList list;
  for (const Family& family : families) {
    try {
      std::ranges::move(family.list(), std::back_inserter(list.devices));
    } catch (const Error& error) {
      // A forked child must not fall back to the host without a word.
      if (error.code() == ErrorCode::forked) throw;
      list.unavailable.push_back({std::string{family.name}, error.what()});
    }
  }
  return list;
}

std::string resolve_device(std::string_view name) {
  std::string wanted = lowered(trimmed(name));
  if (wanted == "auto") wanted = lowered(trimmed(settings::device().value_or(wanted)));

  const Family* family = family_of(wanted);
  const auto index = index_of(wanted);
  if (family != nullptr && index && wanted.find(':') != std::string::npos) {
    wanted = fmt::format("{}:{}", family->name, *index);
  }
  if (family == family_of(host_name) && index && *index < most_host_devices) {
    return fmt::format("host:{}", *index);
  }

  const DeviceList list = list_devices();
  std::vector<std::string> matches;
  for (const DeviceInfo& device : list.devices) {
    const bool matched =
        wanted == "auto"    ? device.name != host_name
        : family != nullptr ? device.name == wanted || device.name.starts_with(wanted + ":")
                            : lowered(device.vendor + " " + device.product).find(wanted) != std::string::npos;
    if (matched && !wanted.empty()) matches.push_back(device.name);
  }
  if (!matches.empty()) return matches[settings::local_rank() % matches.size()];
  if (wanted == "auto") return std::string{host_name};
  refuse(wanted, list);
}

std::shared_ptr<Driver> open_driver(const std::string& name, bool map_pages) {
  return family_of(name)->open(static_cast<unsigned>(index_of(name).value_or(0)), map_pages);
}

}  // namespace plimsoll::detail
