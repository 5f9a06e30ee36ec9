#include "tracer/hooks/opencl/layer.hpp"

#include <algorithm>
#include <cstring>

#include "support/abi/card.hpp"
#include "support/base/error.hpp"

namespace plimsoll::tracer::opencl {
namespace {

constinit std::atomic<bool> is_layer_started{false};

/// The order, and the devices that are left out, are the same as in the library's driver.
std::vector<Handle> list_opencl_devices() {
  using Uuid = detail::CardUuid;
  const auto ask = [](cl_uint what) { return info_query(next.clGetDeviceInfo, what); };
  std::multimap<std::tuple<bool, std::string, std::string, Uuid>, Handle> ranked;
  for (cl_platform_id platform : list_handles<cl_platform_id>(next.clGetPlatformIDs)) {
    const std::string platform_name = info_query(next.clGetPlatformInfo, CL_PLATFORM_NAME).text(platform);
    for (cl_device_id device :
         list_handles<cl_device_id>(next.clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL)) {
      const std::string version = ask(CL_DEVICE_VERSION).text(device);
      if (version.starts_with("OpenCL 1.0") || version.starts_with("OpenCL 1.1")) continue;
      if (ask(CL_DEVICE_AVAILABLE).value<cl_uint>(device) == 0) continue;
      const bool is_gpu = (ask(CL_DEVICE_TYPE).value<cl_bitfield>(device) & CL_DEVICE_TYPE_GPU) != 0;
      const Uuid uuid = is_gpu ? ask(CL_DEVICE_UUID_KHR).value<Uuid>(device) : Uuid{};
      ranked.emplace(std::tuple{!is_gpu, platform_name, ask(CL_DEVICE_NAME).text(device), uuid}, device);
    }
  }
  return queues::in_order_of_rank(ranked);
}

queues::Progress progress_of_opencl_event(Handle event) {
  const auto status = info_query(next.clGetEventInfo, CL_EVENT_COMMAND_EXECUTION_STATUS).value<cl_int>(event);
  if (status > CL_COMPLETE) return queues::Progress::unfinished;
  return is_out_of_memory(status) ? queues::Progress::out_of_memory : queues::Progress::finished;
}

constinit queues::Runtime opencl_runtime{};

void describe_opencl_runtime() {
  const auto of_device = [](cl_uint what) { return info_query(next.clGetDeviceInfo, what); };
  opencl_runtime = {.family = "opencl",
                    .platform_name = info_query(next.clGetPlatformInfo, CL_PLATFORM_NAME),
                    .platform_version = info_query(next.clGetPlatformInfo, CL_PLATFORM_VERSION),
                    .device_name = of_device(CL_DEVICE_NAME),
                    .device_version = of_device(CL_DEVICE_VERSION),
                    .driver_version = of_device(CL_DRIVER_VERSION),
                    .device_platform = of_device(CL_DEVICE_PLATFORM),
                    .device_parent = of_device(CL_DEVICE_PARENT_DEVICE),
                    .device_total_bytes = of_device(CL_DEVICE_GLOBAL_MEM_SIZE),
                    .context_devices = info_query(next.clGetContextInfo, CL_CONTEXT_DEVICES),
                    .queue_context = info_query(next.clGetCommandQueueInfo, CL_QUEUE_CONTEXT),
                    .queue_device = info_query(next.clGetCommandQueueInfo, CL_QUEUE_DEVICE),
                    .kernel_name = info_query(next.clGetKernelInfo, CL_KERNEL_FUNCTION_NAME),
                    .image_element_bytes = info_query(next.clGetImageInfo, CL_IMAGE_ELEMENT_SIZE),
                    .queue_flags = info_query(next.clGetCommandQueueInfo, CL_QUEUE_PROPERTIES),
                    .list_devices = list_opencl_devices,
                    .card_of = card_of,
                    .progress_of = progress_of_opencl_event,
                    .retain_event = reinterpret_cast<cl_int (*)(Handle)>(next.clRetainEvent.call),
                    .release_event = reinterpret_cast<cl_int (*)(Handle)>(next.clReleaseEvent.call),
                    .wait = reinterpret_cast<cl_int (*)(cl_uint, const Handle*)>(next.clWaitForEvents.call),
                    .flush = reinterpret_cast<cl_int (*)(Handle)>(next.clFlush.call)};
}

/// What the program gets in place of a platform's `function`.
void* hook_for_extension(const char* name, void* function) noexcept {
  if (function == nullptr) return nullptr;
  if (std::string_view{name} == "clEnqueueCommandBufferKHR")
    notify_once(Event::Notice::blind, "the program may use OpenCL's command buffers, whose work is not seen",
                false);
#define PLIMSOLL_LIST(symbol) &next.symbol,
  for (AnyExtension* extension :
       std::initializer_list<AnyExtension*>{PLIMSOLL_OPENCL_EXTENSION_FUNCTIONS(PLIMSOLL_LIST)}) {
#undef PLIMSOLL_LIST
    if (extension->hook == nullptr || std::string_view{extension->name} != name) continue;
    extension->offer(function);
    return extension->hook;
  }
  return function;
}

}  // namespace

os::Library keep_library_at(const void* address) {
  const auto binary = os::binary_at(address);
  return binary ? os::Library::if_loaded(binary->path.c_str()) : os::Library{};
}

cl_int start_layer(cl_uint count, void* const* target, const void* loader) {
  const auto entry_at = [&](cl_uint slot) { return slot < count ? target[slot] : nullptr; };
  // A layer that is named twice would call itself.
  const void* const next_finish = entry_at(next.clFinish.slot);
  if (next_finish == nullptr || next_finish == hooks.at(next.clFinish.slot)) return CL_INVALID_VALUE;
#define PLIMSOLL_TAKE(symbol) \
  next.symbol.call = reinterpret_cast<decltype(next.symbol.call)>(entry_at(next.symbol.slot));
  PLIMSOLL_OPENCL_FUNCTIONS(PLIMSOLL_TAKE)
#undef PLIMSOLL_TAKE
  describe_opencl_runtime();
  is_layer_started = true;
  if (!is_traced()) return CL_SUCCESS;

  // The sampler calls through the loader until the process ends, even if the program has closed it.
  keep_library_at(loader);
  state();
  hook_memory();
  hook_objects();
  hook_commands();
  install(next.clGetExtensionFunctionAddressForPlatform, [](cl_platform_id platform, const char* name) {
    return hook_for_extension(name, next.clGetExtensionFunctionAddressForPlatform(platform, name));
  });
  install(next.clGetExtensionFunctionAddress, [](const char* name) {
    return hook_for_extension(name, next.clGetExtensionFunctionAddress(name));
  });
  return CL_SUCCESS;
}

void AnyExtension::offer(void* function) noexcept {
  void* first = nullptr;
  if (!first_offered_.compare_exchange_strong(first, function) && first != function) has_several_ = true;
}

void* AnyExtension::function_for(Handle first) const noexcept {
  void* function = nullptr;
  if (has_several_) {
    detail::attempt([&] {
      Handle device = std::string_view{name}.starts_with("clEnqueue")
                          ? opencl_runtime.queue_device.value<Handle>(first)
                          : opencl_runtime.context_devices.first_handle(first);
      if (device != nullptr)
        function = next.clGetExtensionFunctionAddressForPlatform(
            static_cast<cl_platform_id>(opencl_runtime.device_platform.value<Handle>(device)), name);
    });
  }
  return function != nullptr ? function : first_offered_.load();
}

queues::RuntimeState& state() {
  static auto* const instance = new queues::RuntimeState{opencl_runtime};
  return *instance;
}

std::string card_of(Handle device) {
  const auto ask = [](cl_uint what) { return info_query(next.clGetDeviceInfo, what); };
  detail::CardUuid uuid{};
  if (ask(CL_DEVICE_VENDOR_ID).value<cl_uint>(device) == detail::amd_vendor_id) {
    const auto [domain, bus, slot, function] =
        ask(CL_DEVICE_PCI_BUS_INFO_KHR).value<cl_device_pci_bus_info_khr>(device);
    if (bus != 0)
      uuid = detail::uuid_from_pci_address(
          fmt::format("{:04x}:{:02x}:{:02x}.{:x}", domain, bus, slot, function));
  } else if ((ask(CL_DEVICE_TYPE).value<cl_bitfield>(device) & CL_DEVICE_TYPE_GPU) != 0) {
    uuid = ask(CL_DEVICE_UUID_KHR).value<detail::CardUuid>(device);
  }
  if (uuid != detail::CardUuid{}) return detail::card_with_uuid(uuid);
  // SYCL may have the same device under another name, and another process under another handle.
  const std::vector<Handle> listed = list_opencl_devices();
  const auto place = std::ranges::find(listed, device);
  if (place == listed.end()) return fmt::format("opencl {}", device);
  const std::string name = ask(CL_DEVICE_NAME).text(device);
  const auto has_name = [&](Handle other) { return ask(CL_DEVICE_NAME).text(other) == name; };
  return fmt::format("opencl {} {}", name, std::count_if(listed.begin(), place, has_name));
}

bool has_started() noexcept { return is_layer_started; }

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] cl_int clGetLayerInfo(cl_uint what, std::size_t room, void* answer,
                                                                std::size_t* answer_bytes) {
  static constexpr auto name = std::to_array("Plimsoll");
  static constexpr cl_layer_api_version version = CL_LAYER_API_VERSION_100;
  if (what != CL_LAYER_API_VERSION && what != CL_LAYER_NAME) return CL_INVALID_VALUE;
  const bool is_name = what == CL_LAYER_NAME;
  const std::size_t bytes = is_name ? sizeof name : sizeof version;
  if (answer != nullptr && room < bytes) return CL_INVALID_VALUE;
  if (answer != nullptr) {
    std::memcpy(answer, is_name ? static_cast<const void*>(name.data()) : &version, bytes);
  }
  if (answer_bytes != nullptr) *answer_bytes = bytes;
  return CL_SUCCESS;
}

extern "C" [[gnu::visibility("default")]] cl_int clInitLayer(cl_uint count, const cl_icd_dispatch* target,
                                                             cl_uint* own_count,
                                                             const cl_icd_dispatch** own_table) {
  if (target == nullptr || own_count == nullptr || own_table == nullptr) return CL_INVALID_VALUE;
  // The calls of this loader reach the hooks already.
  if (is_in_vendor_tables) return CL_INVALID_VALUE;
  *own_count = std::min(count, slot_count);
  *own_table = reinterpret_cast<const cl_icd_dispatch*>(hooks.data());
  cl_int status = CL_OUT_OF_HOST_MEMORY;
  // The table may be another layer's, so only the caller tells where the loader is.
  const void* const loader = __builtin_return_address(0);
  detail::attempt([&] { status = start_layer(count, reinterpret_cast<void* const*>(target), loader); });
  return status;
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

}  // namespace plimsoll::tracer::opencl
