// Makes HIP look like CUDA's driver, so that CudaDriver serves both.

#include <algorithm>
#include <cstring>
#include <tuple>

#include "library/driver/cuda/cuda_devices.hpp"
#include "library/driver/family.hpp"
#include "library/driver/hip/hip_library.hpp"
#include "library/driver/hip/hip_pages.hpp"
#include "library/driver/hip/hip_streams.hpp"
#include "library/driver/polling.hpp"
#include "support/abi/card.hpp"
#include "support/base/settings.hpp"
#include "support/os/file.hpp"

namespace plimsoll::detail {
namespace {

const HipLibrary& hip() { return HipLibrary::get(); }

bool is_before(int major, int minor) {
  static const int version = [] {
    int value = 0;
    hip().call(hip().runtime_version, &value);
    return value;
  }();
  return version < rocm::version_of(major, minor);
}

template <auto Member, int StreamAt, class... Args>
cu::Result pass_on(Args... args) {
  std::tuple all{args...};
  if constexpr (StreamAt >= 0) std::get<StreamAt>(all) = HipLibrary::native(std::get<StreamAt>(all));
  return hip().without_trace(std::apply((hip().alike.*Member).call, all));
}

// HIP has a current device where CUDA has a stack of contexts. A context is the device's number plus one.
cu::Handle context_for(int device) { return pointer_to(static_cast<Address>(device) + 1); }
int device_in(cu::Handle context) { return static_cast<int>(address_of(context)) - 1; }
/// Plimsoll never pushes twice without a pop.
thread_local int callers_device = 0;

void adapt_contexts(CudaFunctions& api) {
  api.context_retain.call = [](cu::Handle* context, cu::Device device) {
    *context = context_for(device);
    return cu::success;
  };
  api.context_id.call = [](cu::Handle context, std::uint64_t* id) {
    *id = address_of(context);
    return cu::success;
  };
  api.context_current = {[](cu::Handle* context) {
                           int device = 0;
                           const cu::Result result = hip().call(hip().get_device, &device);
                           *context = context_for(device);
                           return result;
                         },
                         hip().get_device.name};
  api.context_push = {[](cu::Handle context) {
                        const cu::Result result = hip().call(hip().get_device, &callers_device);
                        return result != cu::success ? result
                                                     : hip().call(hip().set_device, device_in(context));
                      },
                      hip().set_device.name};
  api.context_pop.call = [](cu::Handle* /*context*/) { return hip().call(hip().set_device, callers_device); };
  api.enable_peer = {
      [](cu::Handle peer, unsigned flags) { return hip().call(hip().enable_peer, device_in(peer), flags); },
      hip().enable_peer.name};
}

/// The layout changed at some point during HIP 5. Each is invalid when it is read as the other.
bool takes_early_properties() {
  static const bool takes = [] {
    const cu::AllocationProperties later{.location = {cu::location_device, 0}};
    std::size_t bytes = 0;
    return is_before(5, 3) || (is_before(6, 0) && hip().call(hip().alike.granularity, &bytes, &later,
                                                             cu::granularity_minimum) != cu::success);
  }();
  return takes;
}

template <class Call>
cu::Result with_properties(const cu::AllocationProperties* ours, Call call) {
  const rocm::EarlyAllocationProperties early{.location = ours->location, .handle_types = ours->handle_types};
  return call(takes_early_properties() ? reinterpret_cast<const cu::AllocationProperties*>(&early) : ours);
}

/// For releases that have the calls, working or not, and no attribute that tells.
bool reserves_addresses() {
  constexpr std::size_t bytes = std::size_t{2} << 20U;
  cu::Pointer address = 0;
  if (hip().call(hip().alike.address_reserve, &address, bytes, 0U, 0U, 0U) != cu::success || address == 0)
    return false;
  hip().call(hip().alike.address_free, address, bytes);
  return true;
}

cu::Result get_attribute(int* value, int which, cu::Device device) {
  constexpr std::array twins{
      std::pair{cu::attribute_maps_host_memory, rocm::attribute_maps_host_memory},
      std::pair{cu::attribute_concurrent_managed_access, rocm::attribute_concurrent_managed_access},
      std::pair{cu::attribute_integrated, rocm::attribute_integrated},
      std::pair{cu::attribute_managed_memory, rocm::attribute_managed_memory},
      std::pair{cu::attribute_max_pitch, rocm::attribute_max_pitch},
      std::pair{cu::attribute_pageable_access, rocm::attribute_pageable_access},
      std::pair{cu::attribute_host_page_tables, rocm::attribute_host_page_tables},
      std::pair{cu::attribute_virtual_memory, rocm::attribute_virtual_memory},
  };
  const auto* twin = std::ranges::find(twins, which, &std::pair<int, int>::first);
  if (twin == twins.end()) return cu::invalid_value;
  const cu::Result result = hip().call(hip().alike.device_attribute, value, twin->second, device);
  if (result == cu::success || which != cu::attribute_virtual_memory) return result;
  *value = reserves_addresses() ? 1 : 0;
  return cu::success;
}

// NOLINTNEXTLINE(readability-non-const-parameter): CUDA's signature.
cu::Result describe_pointer(unsigned count, int* which, void** answers, cu::Pointer address) {
  rocm::PointerAttributes found;
  const cu::Result result = hip().call(hip().pointer_attributes, &found, address);
  if (result != cu::success) return result;
  if (is_before(6, 0)) {
    const int on_device = found.memory_type == rocm::early_memory_type_device ? cu::memory_type_device : 0;
    found.memory_type = found.memory_type == rocm::early_memory_type_host ? cu::memory_type_host : on_device;
  }
  for (unsigned index = 0; index < count; ++index) {
    const auto answer = [&](auto value) { std::memcpy(answers[index], &value, sizeof value); };
    switch (which[index]) {
      case cu::pointer_memory_type: answer(found.memory_type); break;
      case cu::pointer_on_device: answer(found.on_device); break;
      case cu::pointer_on_host: answer(found.on_host); break;
      case cu::pointer_is_managed: answer(found.is_managed); break;
      case cu::pointer_device_ordinal: answer(found.device); break;
      default: return cu::invalid_value;
    }
  }
  return cu::success;
}

cu::Result identify_by_pci_address(cu::Uuid* uuid, cu::Device device) {
  if (!hip().pci_address) return cu::invalid_value;
  std::array<char, 32> text{};
  const cu::Result result =
      hip().call(hip().pci_address, text.data(), static_cast<int>(text.size()) - 1, device);
  *uuid = uuid_from_pci_address(text.data());
  return result;
}

void adapt_pages(CudaFunctions& api) {
  api.granularity.call = [](std::size_t* bytes, const cu::AllocationProperties* ours, int option) {
    return with_properties(
        ours, [&](auto* theirs) { return hip().call(hip().alike.granularity, bytes, theirs, option); });
  };
  api.page_create.call = [](std::uint64_t* page, std::size_t bytes, const cu::AllocationProperties* ours,
                            std::uint64_t /*flags*/) {
    return with_properties(
        ours, [&](auto* theirs) { return HipPages::get().create(page, bytes, ours->location.id, theirs); });
  };
  api.page_release.call = [](std::uint64_t page) { return HipPages::get().release(page); };
  api.address_reserve.call = [](cu::Pointer* address, std::size_t bytes, std::size_t alignment,
                                cu::Pointer /*hint*/, std::uint64_t /*flags*/) {
    return HipPages::get().reserve(address, bytes, alignment);
  };
  api.address_free.call = [](cu::Pointer address, std::size_t /*bytes*/) {
    return HipPages::get().unreserve(address);
  };
  api.map.call = [](cu::Pointer address, std::size_t /*bytes*/, std::size_t /*offset*/, std::uint64_t page,
                    std::uint64_t /*flags*/) { return HipPages::get().map(address, page); };
  api.unmap.call = [](cu::Pointer address, std::size_t bytes) {
    return HipPages::get().unmap({address, bytes});
  };
  api.set_access.call = [](cu::Pointer address, std::size_t bytes, const cu::AccessDescription* users,
                           std::size_t count) {
    return HipPages::get().set_access({address, bytes}, users, count);
  };
  api.memory_info.call = [](std::size_t* free_bytes, std::size_t* total_bytes) {
    int device = 0;
    hip().call(hip().get_device, &device);
    const cu::Result result = hip().call(hip().alike.memory_info, free_bytes, total_bytes);
    *free_bytes = std::min(*total_bytes, *free_bytes + HipPages::get().spare_bytes(device));
    return result;
  };
}

void adapt_memory(CudaFunctions& api) {
  api.device_attribute.call = get_attribute;
  api.device_uuid = {identify_by_pci_address, hip().pci_address.name};
  api.pointer_attributes = {describe_pointer, hip().pointer_attributes.name};
  api.ipc_open.call = [](cu::Pointer* address, cu::IpcHandle handle, unsigned flags) {
    const cu::Result result = hip().call(hip().alike.ipc_open, address, handle, flags);
    if (result != cu::invalid_value || !is_before(6, 0)) return result;
    return hip().call(hip().alike.ipc_open, address, handle, rocm::early_ipc_lazy_peer_access);
  };
}

/// Calls `step(to, from, bytes)` for parts that each stay within one mapping, at both ends.
template <class Step>
cu::Result within_mappings(cu::Pointer to, cu::Pointer from, std::size_t bytes, Step step) {
  HipPages& pages = HipPages::get();
  cu::Result result = cu::success;
  for (std::size_t done = 0, part = 0; done < bytes && result == cu::success; done += part) {
    part = pages.bytes_in_mapping(to + done, pages.bytes_in_mapping(from + done, bytes - done));
    result = step(to + done, from + done, part);
  }
  return result;
}

cu::Result copy_rows_at_once(const cu::Copy2D* rows, cu::Handle stream) {
  for (const auto& end : {rows->to, rows->from}) {
    const std::size_t bytes = end.pitch * rows->height;
    // The driver then copies row by row.
    if (HipPages::get().bytes_in_mapping(end.device, bytes) != bytes) return cu::invalid_value;
  }
  return hip().call(hip().copy_2d, rows->to.device, rows->to.pitch, rows->from.device, rows->from.pitch,
                    rows->width_bytes, rows->height, rocm::copy_by_address, HipLibrary::native(stream));
}

void adapt_copies(CudaFunctions& api) {
  api.fill.call = [](cu::Pointer start, unsigned char value, std::size_t total_bytes, cu::Handle stream) {
    return within_mappings(
        start, start, total_bytes, [&](cu::Pointer to, cu::Pointer /*from*/, std::size_t bytes) {
          return hip().call(hip().alike.fill, to, value, bytes, HipLibrary::native(stream));
        });
  };
  api.copy.name = hip().copy.name;
  api.copy.call = [](cu::Pointer target, cu::Pointer source, std::size_t total_bytes, cu::Handle stream) {
    return within_mappings(
        target, source, total_bytes, [&](cu::Pointer to, cu::Pointer from, std::size_t bytes) {
          return hip().call(hip().copy, to, from, bytes, rocm::copy_by_address, HipLibrary::native(stream));
        });
  };
  api.copy_2d = {copy_rows_at_once, hip().copy_2d.name};
  api.copy_peer.name = hip().copy_peer.name;
  api.copy_peer.call = [](cu::Pointer target, cu::Handle target_context, cu::Pointer source,
                          cu::Handle source_context, std::size_t total_bytes, cu::Handle stream) {
    return within_mappings(target, source, total_bytes,
                           [&](cu::Pointer to, cu::Pointer from, std::size_t bytes) {
                             return hip().call(hip().copy_peer, to, device_in(target_context), from,
                                               device_in(source_context), bytes, HipLibrary::native(stream));
                           });
  };
}

cu::Result launch_as_callback(cu::Handle stream, cu::HostFunction function, void* data) {
  using Launch = std::pair<cu::HostFunction, void*>;
  const rocm::StreamCallback run = [](cu::Handle /*stream*/, cu::Result /*status*/, void* owned) {
    const std::unique_ptr<Launch> launch{static_cast<Launch*>(owned)};
    launch->first(launch->second);
  };
  auto launch = std::make_unique<Launch>(function, data);
  const cu::Result result = hip().call(hip().add_callback, HipLibrary::native(stream), run, launch.get(), 0U);
  if (result == cu::success) static_cast<void>(launch.release());
  return result;
}

void adapt_streams(CudaFunctions& api) {
  api.stream_create.call = [](cu::Handle* stream, unsigned flags) {
    return HipStreams::get().create(stream, flags);
  };
  api.stream_destroy.call = [](cu::Handle stream) { return HipStreams::get().destroy(stream); };
  api.stream_id = {
      [](cu::Handle stream, std::uint64_t* id) { return HipStreams::get().identify(stream, id); },
      hip().get_device.name};
  api.stream_context = {[](cu::Handle stream, cu::Handle* context) {
                          const int device = hip().stream_device.call(HipLibrary::native(stream));
                          if (device < 0) hip().take_error.call();
                          *context = device < 0 ? nullptr : context_for(device);
                          return cu::success;
                        },
                        hip().stream_device.name};
  // A callback that waits for another vendor would block the one thread that runs those of all streams.
  if (hip().wait_value) {
    api.stream_wait_value.name = hip().wait_value.name;
    api.stream_wait_value.call = [](cu::Handle stream, cu::Pointer word, std::uint32_t value,
                                    unsigned flags) {
      return hip().call(hip().wait_value, HipLibrary::native(stream), word, value, flags, UINT32_MAX);
    };
  }
  if (!api.launch_host_function) api.launch_host_function = {launch_as_callback, hip().add_callback.name};
}

/// The time from an event to itself is known once it has happened, and this call looks at no stream.
cu::Result query_event(cu::Handle event) {
  float milliseconds = 0;
  const cu::Result result = hip().call(hip().event_elapsed, &milliseconds, event, event);
  return result == rocm::never_recorded ? cu::success : result;
}

cu::Result poll_event(cu::Handle event) {
  cu::Result result = cu::success;
  poll_until([&] { return (result = query_event(event)) != cu::not_ready; });
  return result;
}

cu::Result order_after_event(cu::Handle stream, cu::Handle event, unsigned flags) {
  const cu::Result result = hip().call(hip().alike.stream_wait, HipLibrary::native(stream), event, flags);
  // This refusal does the capture no harm. The event's work was queued before it began, so the host can wait.
  return result == rocm::capture_isolation ? poll_event(event) : result;
}

/// Makes the table's events leave graph captures alone, as CUDA's do.
///
/// ROCm remembers on which stream an event was last recorded. In release 6.3, hipEventQuery and
/// hipEventSynchronize ruin a capture that this stream has begun since, and hipStreamWaitEvent fails. Any
/// thread may begin a capture at any time, so to ask the stream first would not be enough.
void adapt_events(CudaFunctions& api) {
  if (!hip().event_elapsed) return;
  api.event_create.call = [](cu::Handle* event, unsigned flags) {
    return hip().call(hip().alike.event_create, event, flags & ~cu::event_disable_timing);
  };
  api.event_query = {query_event, hip().event_elapsed.name};
  api.event_synchronize = {poll_event, hip().event_elapsed.name};
  api.stream_wait.call = order_after_event;
}

/// Before 6.2 an executable graph does not inherit the user objects of its graph, so their end says nothing
/// about launches to come. There they never end, and what a capture has allocated stays with it.
void adapt_user_objects(CudaFunctions& api) {
  if (!is_before(6, 2)) return;
  api.user_object_create.call = [](cu::Handle* object, void* data, cu::HostFunction /*destroy*/,
                                   unsigned /*references*/, unsigned /*flags*/) {
    static std::mutex mutex;
    static auto* const kept = new std::vector<void*>;
    const std::lock_guard lock{mutex};
    *object = kept->emplace_back(data);
    return cu::success;
  };
  api.graph_retain.call = [](cu::Handle /*graph*/, cu::Handle /*object*/, unsigned /*references*/,
                             unsigned /*flags*/) { return cu::success; };
}

CudaApi load_hip() {
  if (const cu::Result result = hip().call(hip().alike.init, 0U);
      result == rocm::no_device || result == rocm::invalid_device) {
    // The runtime says the same to a user who is not in the group that owns the GPUs.
    if (os::check_permission("/dev/kfd", os::Permission::read_and_write) == std::errc::permission_denied)
      fail(ErrorCode::driver_failure,
           "this user may not open /dev/kfd, through which HIP reaches AMD's GPUs");
    fail(ErrorCode::no_device, "the HIP runtime finds no AMD GPU ({})", hip().error_name.call(result));
  }
  CudaFunctions api;
#define PLIMSOLL_PASS_ON(member, symbol, stream) \
  if (hip().alike.member) api.member = {pass_on<&CudaFunctions::member, (stream)>, #symbol};
  PLIMSOLL_HIP_ALIKE_FUNCTIONS(PLIMSOLL_PASS_ON)
  PLIMSOLL_HIP_LATER_FUNCTIONS(PLIMSOLL_PASS_ON)
#undef PLIMSOLL_PASS_ON
  api.error_name.call = [](cu::Result result, const char** name) {
    *name = hip().error_name.call(result);
    return cu::success;
  };
  api.error_string.call = [](cu::Result result, const char** text) {
    *text = hip().error_string.call(result);
    return cu::success;
  };
  adapt_contexts(api);
  adapt_pages(api);
  adapt_memory(api);
  adapt_copies(api);
  adapt_streams(api);
  adapt_events(api);
  adapt_user_objects(api);
  return {api,
          {.family = "hip",
           .title = "HIP",
           .vendor = "AMD",
           .adopt_stream = [](cu::Handle stream) { HipStreams::get().adopt(stream); },
           .release_stream = [](cu::Handle stream) noexcept { HipStreams::get().release(stream); }}};
}

}  // namespace

void list_hip_devices(DeviceList& list) {
  list_devices_of(CudaApi::get<load_hip>(), list, settings::map_pages().value_or(false));
}

std::shared_ptr<Driver> open_hip_device(unsigned index, bool map_pages) {
  return open_device_of(CudaApi::get<load_hip>(), index, map_pages);
}

}  // namespace plimsoll::detail
