#include "library/driver/opencl/opencl_devices.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "library/driver/opencl/opencl_driver.hpp"
#include "support/base/process.hpp"

namespace plimsoll::detail {
namespace ocl {
namespace {

/// What all drivers of one device share. It lasts as long as the process, like CUDA's primary context, so
/// that the caller's programs stay valid when the device is opened again.
struct Common {
  // The process's mutex guards these.
  Owned context;
  /// By Facts::card, as each tile has its own.
  std::map<std::string, Ledger> ledgers;
};

Common& common_of(unsigned index) {
  const std::lock_guard lock{process_mutex()};
  static auto* const all = new std::vector<Common>(census().devices.size());
  return all->at(index);
}

Handle default_context(unsigned index) {
  const std::lock_guard lock{process_mutex()};
  Owned& context = common_of(index).context;
  if (!context) {
    const Facts& facts = census().devices[index];
    const std::array<std::intptr_t, 3> properties{context_platform,
                                                  reinterpret_cast<std::intptr_t>(facts.platform), 0};
    context = own(create(api().context_create, properties.data(), 1U, &facts.device, nullptr, nullptr),
                  api().context_release);
    watch_exit();
  }
  return context.get();
}

unsigned index_of_whole(Handle device) {
  const auto& devices = census().devices;
  for (; device != nullptr; device = ask<Handle>(api().device_info, device, device_parent)) {
    const auto found = std::ranges::find(devices, device, &Facts::device);
    if (found != devices.end()) return static_cast<unsigned>(found - devices.begin());
  }
  fail(ErrorCode::no_device, "the queue's device cannot be used: `plimsoll devices` says why");
}

std::shared_ptr<Driver> open_in(Handle context, Handle device, unsigned index) {
  Facts facts = facts_of_memory(census().devices[index], device);
  // An allocation must suit every device of its context.
  for (Handle member : ask_list<Handle>(api().context_info, context, context_devices)) {
    facts.most_bytes = std::min(facts.most_bytes, ask<Bits>(api().device_info, member, device_most_bytes));
  }
  const std::lock_guard lock{process_mutex()};
  return make_driver(describe(facts, index, forced_model()), context, device,
                     common_of(index).ledgers[facts.card]);
}

}  // namespace
}  // namespace ocl

void list_opencl_devices(DeviceList& list) {
  const auto forced = ocl::forced_model();
  const auto& [devices, problems, gpu_faults] = ocl::census();
  for (unsigned index = 0; index < devices.size(); ++index) {
    try {
      list.devices.push_back(ocl::describe(devices[index], index, forced).info);
    } catch (const Error& error) {
      // It keeps its number, so that a name means one device whatever the setting.
      list.unavailable.push_back({fmt::format("opencl:{}", index), error.what()});
    }
  }
  for (const std::string& problem : problems) list.unavailable.push_back({"opencl", problem});
  if (!gpu_faults.empty()) fail(ErrorCode::driver_failure, "{}", fmt::join(gpu_faults, "; "));
}

std::shared_ptr<Driver> open_opencl_device(unsigned index, bool /*map_pages*/) {
  const auto& devices = ocl::census().devices;
  if (index >= devices.size()) fail(ErrorCode::no_device, "there is no device opencl:{}", index);
  return ocl::open_in(ocl::default_context(index), devices[index].device, index);
}

QueueHome home_of_opencl_queue(void* queue) {
  const std::lock_guard lock{process_mutex()};
  auto* context = ocl::ask<ocl::Handle>(ocl::api().queue_info, queue, ocl::queue_context);
  auto* device = ocl::ask<ocl::Handle>(ocl::api().queue_info, queue, ocl::queue_device);
  const unsigned index = ocl::index_of_whole(device);
  const bool is_default =
      context == ocl::common_of(index).context.get() && device == ocl::census().devices[index].device;
  // A driver retains both handles, so their values are not issued again while it lives.
  return {index, is_default ? "" : fmt::format("{}/{}", context, device),
          [=](bool /*map_pages*/) { return ocl::open_in(context, device, index); }};
}

}  // namespace plimsoll::detail
