#include "tracer/work/queues/devices.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "tracer/record/recording.hpp"

namespace plimsoll::tracer::queues {

const Device* Devices::find(Handle device) {
  if (device == nullptr) return nullptr;
  {
    const std::lock_guard lock{mutex_};
    if (const auto known = known_.find(device); known != known_.end()) return &known->second;
  }
  if (runtime_.device_platform.value<Handle>(device) == nullptr) return nullptr;
  // The handles of parts are not remembered, as they may be released and issued again.
  auto* const parent = runtime_.device_parent.value<Handle>(device);
  if (parent != nullptr && parent != device) return find(parent);

  const Device described = describe(device);
  const std::lock_guard lock{mutex_};
  return &known_.try_emplace(device, described).first->second;
}

std::vector<BudgetedDevice> Devices::all_of_context(Handle context) {
  std::vector<BudgetedDevice> all;
  for (Handle handle : runtime_.context_devices.handles(context)) {
    if (const Device* const device = find(handle)) all.push_back(*device);
  }
  return all;
}

Device Devices::describe(Handle device) {
  const std::vector<Handle> listed = runtime_.list_devices();
  auto index = static_cast<std::size_t>(std::ranges::find(listed, device) - listed.begin());
  if (index == listed.size()) {
    const std::lock_guard lock{mutex_};
    index += unlisted_count_++;
  }
  const std::string name = fmt::format("{}:{}", runtime_.family, index);
  const auto total_bytes = runtime_.device_total_bytes.value<std::size_t>(device);
  const std::uint64_t number =
      device_number(name, runtime_.device_name.text(device), total_bytes, detail::device_traits::recorded);

  auto* const platform = runtime_.device_platform.value<Handle>(device);
  record_fact(fmt::format("{} platform", name), fmt::format("{}, {}", runtime_.platform_name.text(platform),
                                                            runtime_.platform_version.text(platform)));
  record_fact(fmt::format("{} version", name), runtime_.device_version.text(device));
  record_fact(fmt::format("{} driver", name), runtime_.driver_version.text(device));
  if (runtime_.is_processor != nullptr && runtime_.is_processor(device)) record_fact(name + " type", "CPU");

  const auto free_bytes = runtime_.device_free_bytes.value<std::size_t>(device, SIZE_MAX);
  BudgetCounter& budget = BudgetCounter::of_device(number, runtime_.card_of(device), total_bytes,
                                                   std::min(free_bytes, total_bytes));
  return {{number, static_cast<int>(index), &budget}, device, total_bytes, free_bytes != SIZE_MAX};
}

std::optional<std::size_t> Devices::ceiling(Handle device, Capacity capacity) {
  if (!run_settings().has_budget()) return std::nullopt;
  // A program that checks the cap first would refuse a block that host memory could have served.
  if (capacity == Capacity::largest_block && run_settings().overflows) return std::nullopt;
  const Device* const found = find(device);
  if (found == nullptr) return std::nullopt;
  return capacity == Capacity::free ? found->budget->free_bytes() : found->budget->limit_bytes();
}

}  // namespace plimsoll::tracer::queues
