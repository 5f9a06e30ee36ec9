#include "tracer/hooks/opencl/layer.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>

#include "support/abi/card.hpp"
#include "support/base/error.hpp"

namespace plimsoll::inject::opencl {
namespace {

using mirror::Question;

constinit std::atomic<bool> is_layer_started{false};

/// The order, and those that are left out, are the census's of the driver.
std::vector<Handle> list_opencl_devices() {
  using Uuid = detail::CardUuid;
  const auto ask = [](Uint what) { return Question{next.device_info.call, what}; };
  std::multimap<std::tuple<bool, std::string, std::string, Uuid>, Handle> ranked;
  for (Handle platform : list_handles(next.platforms)) {
    const std::string platform_name = Question{next.platform_info.call, ocl::platform_name}.text(platform);
    for (Handle device : list_handles(next.devices, platform, ocl::type_all)) {
      const std::string version = ask(ocl::device_version).text(device);
      if (version.starts_with("OpenCL 1.0") || version.starts_with("OpenCL 1.1")) continue;
      if (ask(ocl::device_available).value<Uint>(device) == 0) continue;
      const bool is_gpu = (ask(ocl::device_type).value<Bits>(device) & ocl::type_gpu) != 0;
      const Uuid uuid = is_gpu ? ask(ocl::device_uuid).value<Uuid>(device) : Uuid{};
      ranked.emplace(std::tuple{!is_gpu, platform_name, ask(ocl::device_name).text(device), uuid}, device);
    }
  }
  return mirror::in_order_of_rank(ranked);
}

mirror::Progress progress_of_opencl_event(Handle event) {
  const Int status = Question{next.event_info.call, ocl::event_status}.value<Int>(event);
  if (status > ocl::complete) return mirror::Progress::unfinished;
  return is_out_of_memory(status) ? mirror::Progress::out_of_memory : mirror::Progress::finished;
}

constinit mirror::Runtime opencl_runtime{};

void describe_opencl_runtime() {
  const auto of_device = [](Uint what) { return Question{next.device_info.call, what}; };
  opencl_runtime = {.family = "opencl",
                    .platform_name = {next.platform_info.call, ocl::platform_name},
                    .platform_version = {next.platform_info.call, ocl::platform_version},
                    .device_name = of_device(ocl::device_name),
                    .device_version = of_device(ocl::device_version),
                    .driver_version = of_device(ocl::driver_version),
                    .device_platform = of_device(ocl::device_platform),
                    .device_parent = of_device(ocl::device_parent),
                    .device_total_bytes = of_device(ocl::device_total_bytes),
                    .context_devices = {next.context_info.call, ocl::context_devices},
                    .queue_context = {next.queue_info.call, ocl::queue_context},
                    .queue_device = {next.queue_info.call, ocl::queue_device},
                    .kernel_name = {next.kernel_info.call, ocl::kernel_name},
                    .image_element_bytes = {next.image_info.call, ocl::image_element_bytes},
                    .queue_flags = {next.queue_info.call, ocl::queue_properties},
                    .list_devices = list_opencl_devices,
                    .card_of = card_of,
                    .progress_of = progress_of_opencl_event,
                    .retain_event = next.event_retain.call,
                    .release_event = next.event_release.call,
                    .wait = next.event_wait.call,
                    .flush = next.flush.call};
}

/// What the program gets in place of a platform's `function`.
void* hook_for_extension(const char* name, void* function) noexcept {
  if (function == nullptr) return nullptr;
  if (std::string_view{name} == "clEnqueueCommandBufferKHR")
    notify_once(Event::Notice::blind, "the program may use OpenCL's command buffers, whose work is not seen",
                false);
#define PLIMSOLL_LIST(member, symbol, result, parameters) &next.member,
  for (AnyExtension* extension : std::initializer_list<AnyExtension*>{PLIMSOLL_OPENCL_EXTENSION_FUNCTIONS(
           PLIMSOLL_LIST) PLIMSOLL_OPENCL_LAYER_EXTENSION_FUNCTIONS(PLIMSOLL_LIST)}) {
#undef PLIMSOLL_LIST
    if (extension->hook == nullptr || std::string_view{extension->name} != name) continue;
    extension->offer(function);
    return extension->hook;
  }
  return function;
}

}  // namespace

void* keep_library_at(const void* address) noexcept {
  Dl_info found{};
  if (dladdr(address, &found) == 0) return nullptr;
  return dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

Int start_layer(Uint count, void* const* target, const void* loader) {
  const auto entry_at = [&](ocl::Slot slot) {
    return number_of(slot) < count ? target[number_of(slot)] : nullptr;
  };
  // A layer that is named twice would call itself.
  const void* const next_finish = entry_at(ocl::Slot::clFinish);
  if (next_finish == nullptr || next_finish == hooks.at(number_of(ocl::Slot::clFinish)))
    return ocl::invalid_value;
#define PLIMSOLL_TAKE(member, symbol, result, parameters) \
  next.member.call = reinterpret_cast<decltype(next.member.call)>(entry_at(ocl::Slot::symbol));
  PLIMSOLL_OPENCL_DISPATCHED_FUNCTIONS(PLIMSOLL_TAKE)
#undef PLIMSOLL_TAKE
  describe_opencl_runtime();
  is_layer_started = true;
  if (!is_traced()) return ocl::success;

  // The sampler calls through the loader until the process ends, even if the program has closed it.
  keep_library_at(loader);
  state();
  hook_memory();
  hook_objects();
  hook_commands();
  install(next.find_extension, [](Handle platform, const char* name) {
    return hook_for_extension(name, next.find_extension(platform, name));
  });
  install(next.find_any_extension,
          [](const char* name) { return hook_for_extension(name, next.find_any_extension(name)); });
  return ocl::success;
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
        function = next.find_extension(opencl_runtime.device_platform.value<Handle>(device), name);
    });
  }
  return function != nullptr ? function : first_offered_.load();
}

mirror::Mirror& state() {
  static auto* const mirror = new mirror::Mirror{opencl_runtime};
  return *mirror;
}

std::string card_of(Handle device) {
  const auto ask = [](Uint what) { return Question{next.device_info.call, what}; };
  detail::CardUuid uuid{};
  if (ask(ocl::device_vendor_id).value<Uint>(device) == detail::amd_vendor_id) {
    const auto [domain, bus, slot, function] =
        ask(ocl::device_pci_address).value<std::array<Uint, 4>>(device);
    if (bus != 0)
      uuid = detail::uuid_from_pci_address(
          fmt::format("{:04x}:{:02x}:{:02x}.{:x}", domain, bus, slot, function));
  } else if ((ask(ocl::device_type).value<Bits>(device) & ocl::type_gpu) != 0) {
    uuid = ask(ocl::device_uuid).value<detail::CardUuid>(device);
  }
  // SYCL may have the same device under another name.
  return uuid != detail::CardUuid{} ? detail::card_with_uuid(uuid) : fmt::format("opencl {}", device);
}

bool has_started() noexcept { return is_layer_started; }

// NOLINTBEGIN(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] Int clGetLayerInfo(Uint what, Size room, void* answer,
                                                             Size* answer_bytes) {
  static constexpr auto name = std::to_array("Plimsoll");
  if (what != ocl::layer_api_version && what != ocl::layer_name) return ocl::invalid_value;
  const bool is_name = what == ocl::layer_name;
  const Size bytes = is_name ? sizeof name : sizeof ocl::layer_api_version_100;
  if (answer != nullptr && room < bytes) return ocl::invalid_value;
  if (answer != nullptr) {
    std::memcpy(answer, is_name ? static_cast<const void*>(name.data()) : &ocl::layer_api_version_100, bytes);
  }
  if (answer_bytes != nullptr) *answer_bytes = bytes;
  return ocl::success;
}

extern "C" [[gnu::visibility("default")]] Int clInitLayer(Uint count, void* const* target, Uint* own_count,
                                                          void* const** own_table) {
  if (target == nullptr || own_count == nullptr || own_table == nullptr) return ocl::invalid_value;
  // The calls of this loader reach the hooks already.
  if (is_in_vendor_tables) return ocl::invalid_value;
  *own_count = std::min(count, ocl::slot_count);
  *own_table = hooks.data();
  Int status = ocl::out_of_host_memory;
  // The table may be another layer's, so only the caller tells where the loader is.
  const void* const loader = __builtin_return_address(0);
  detail::attempt([&] { status = start_layer(count, target, loader); });
  return status;
}
// NOLINTEND(readability-identifier-naming)

}  // namespace plimsoll::inject::opencl
