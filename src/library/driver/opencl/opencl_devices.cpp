#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "library/driver/family.hpp"
#include "library/driver/opencl/opencl_driver.hpp"
#include "support/os/fork.hpp"

namespace plimsoll::detail {
namespace ocl {
namespace {

/// What all drivers of one device share. It lasts as long as the process, like CUDA's primary context, so
/// that the caller's programs stay valid when the device is opened again.
struct SharedState {
  // The process's mutex guards these.
  Owned<cl_context> context;
  /// By Facts::card, as each tile has its own.
  std::map<std::string, HeldBytes> held_bytes;
};

SharedState& shared_state_of(unsigned index) {
  const std::lock_guard lock{process_mutex()};
  static auto* const all = new std::vector<SharedState>(discovery().devices.size());
  return all->at(index);
}

cl_context default_context(unsigned index) {
  const std::lock_guard lock{process_mutex()};
  Owned<cl_context>& context = shared_state_of(index).context;
  if (!context) {
    const Facts& facts = discovery().devices[index];
    const std::array<cl_context_properties, 3> properties{
        CL_CONTEXT_PLATFORM, reinterpret_cast<cl_context_properties>(facts.platform), 0};
    context = own(create(api().clCreateContext, properties.data(), 1U, &facts.device, nullptr, nullptr),
                  api().clReleaseContext);
    watch_exit();
  }
  return context.get();
}

unsigned index_of_whole(cl_device_id device) {
  const auto& devices = discovery().devices;
  for (; device != nullptr;
       device = ask<cl_device_id>(api().clGetDeviceInfo, device, CL_DEVICE_PARENT_DEVICE)) {
    const auto found = std::ranges::find(devices, device, &Facts::device);
    if (found != devices.end()) return static_cast<unsigned>(found - devices.begin());
  }
  fail(ErrorCode::no_device, "the queue's device cannot be used: `plimsoll devices` says why");
}

std::shared_ptr<Driver> open_in(cl_context context, cl_device_id device, unsigned index) {
  Facts facts = facts_of_memory(discovery().devices[index], device);
  // An allocation must suit every device of its context.
  for (cl_device_id member : ask_list<cl_device_id>(api().clGetContextInfo, context, CL_CONTEXT_DEVICES)) {
    facts.most_bytes = std::min(
        facts.most_bytes, ask<cl_bitfield>(api().clGetDeviceInfo, member, CL_DEVICE_MAX_MEM_ALLOC_SIZE));
  }
  const std::lock_guard lock{process_mutex()};
  return make_driver(describe(facts, index, forced_model()), context, device,
                     shared_state_of(index).held_bytes[facts.card]);
}

}  // namespace
}  // namespace ocl

void list_opencl_devices(DeviceList& list) {
  const auto forced = ocl::forced_model();
  const auto& [devices, problems, gpu_faults] = ocl::discovery();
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
  const auto& devices = ocl::discovery().devices;
  if (index >= devices.size()) fail(ErrorCode::no_device, "there is no device opencl:{}", index);
  return ocl::open_in(ocl::default_context(index), devices[index].device, index);
}

QueueLocation locate_opencl_queue(void* queue) {
  const std::lock_guard lock{process_mutex()};
  const auto& info = ocl::api().clGetCommandQueueInfo;
  auto* context = ocl::ask<cl_context>(info, ocl::as_queue(queue), CL_QUEUE_CONTEXT);
  auto* device = ocl::ask<cl_device_id>(info, ocl::as_queue(queue), CL_QUEUE_DEVICE);
  const unsigned index = ocl::index_of_whole(device);
  const bool is_default = context == ocl::shared_state_of(index).context.get() &&
                          device == ocl::discovery().devices[index].device;
  // A driver retains both handles, so their values are not issued again while it lives.
  return {index, is_default ? "" : fmt::format("{}/{}", fmt::ptr(context), fmt::ptr(device)),
          [=](bool /*map_pages*/) { return ocl::open_in(context, device, index); }};
}

}  // namespace plimsoll::detail
