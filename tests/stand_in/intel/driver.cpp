// A Level Zero driver in front of Intel's, which runs in its simulation mode. There no command executes, so
// this lets all work count as finished. It also counts allocations and can have faults. Level Zero's loader
// finds the tables that are not defined here in Intel's driver, on which this library depends.

#include <level_zero/ze_ddi.h>

#include <cstdint>
#include <string>

#include "simulation.hpp"

extern "C" {
[[gnu::visibility("default")]] plimsoll::test::IntelSimulation plimsoll_intel_simulation;
}

namespace {

plimsoll::test::IntelSimulation& state = plimsoll_intel_simulation;

/// oneMKL runs this kernel once. Without an answer it would take a slow path that real cards do not take.
constexpr const char* probe_kernel = "binary_test";
/// The next copy of one number fetches the answer. On an integrated card the kernel writes to the host
/// instead.
std::atomic<bool> awaits_answer{false};
std::atomic<ze_context_handle_t> last_context{nullptr};

/// Intel's own entries.
template <class Table>
Table intel{};

template <class Table, class Change>
ze_result_t get_table(const char* getter, ze_api_version_t version, Table* table, Change change) {
  auto* get = reinterpret_cast<ze_result_t (*)(ze_api_version_t, Table*)>(dlsym(RTLD_NEXT, getter));
  const ze_result_t result = get(version, table);
  intel<Table> = *table;
  change();
  return result;
}

template <class Handle>
ze_result_t query(Handle /*work*/) {
  return state.is_busy || state.is_hung ? ZE_RESULT_NOT_READY : ZE_RESULT_SUCCESS;
}

template <class Handle>
ze_result_t wait(Handle work, std::uint64_t timeout) {
  if (timeout == 0) return query(work);
  return state.is_hung ? ZE_RESULT_ERROR_DEVICE_LOST : ZE_RESULT_SUCCESS;
}

/// The simulation has no card to make memory resident on, and says so after it has done all else.
ze_result_t without_residency(ze_result_t result) {
  return result == ZE_RESULT_ERROR_UNINITIALIZED ? ZE_RESULT_SUCCESS : result;
}

ze_result_t counted(ze_result_t result, std::atomic<std::size_t>& calls, std::atomic<std::size_t>& total,
                    std::size_t bytes) {
  if (result != ZE_RESULT_SUCCESS) return result;
  ++calls;
  total += bytes;
  return result;
}

std::string name_of(ze_kernel_handle_t kernel) {
  std::size_t size = 0;
  intel<ze_kernel_dditable_t>.pfnGetName(kernel, &size, nullptr);
  std::string name(size, '\0');
  intel<ze_kernel_dditable_t>.pfnGetName(kernel, &size, name.data());
  return name;
}

/// It is given each argument of the probe that may be a pointer.
void answer_probe(int* argument) {
  ze_memory_allocation_properties_t memory{};
  intel<ze_mem_dditable_t>.pfnGetAllocProperties(last_context, argument, &memory, nullptr);
  if (memory.type == ZE_MEMORY_TYPE_HOST) *argument = 1;
  if (memory.type == ZE_MEMORY_TYPE_DEVICE) awaits_answer = true;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

ze_result_t zeGetEventProcAddrTable(ze_api_version_t version, ze_event_dditable_t* table) {
  return get_table(__func__, version, table, [=] {
    table->pfnQueryStatus = query;
    table->pfnHostSynchronize = wait;
  });
}

ze_result_t zeGetFenceProcAddrTable(ze_api_version_t version, ze_fence_dditable_t* table) {
  return get_table(__func__, version, table, [=] {
    table->pfnQueryStatus = query;
    table->pfnHostSynchronize = wait;
  });
}

ze_result_t zeGetCommandQueueProcAddrTable(ze_api_version_t version, ze_command_queue_dditable_t* table) {
  return get_table(__func__, version, table, [=] { table->pfnSynchronize = wait; });
}

ze_result_t zeGetCommandListProcAddrTable(ze_api_version_t version, ze_command_list_dditable_t* table) {
  using Table = ze_command_list_dditable_t;
  return get_table(__func__, version, table, [=] {
    table->pfnHostSynchronize = wait;
    table->pfnAppendLaunchKernel = [](auto... arguments) {
      ++state.kernel_launches;
      return intel<Table>.pfnAppendLaunchKernel(arguments...);
    };
    table->pfnAppendMemoryCopy = [](auto list, void* to, const void* from, std::size_t bytes, auto... rest) {
      if (bytes == sizeof(int) && awaits_answer.exchange(false)) *static_cast<int*>(to) = 1;
      return intel<Table>.pfnAppendMemoryCopy(list, to, from, bytes, rest...);
    };
  });
}

ze_result_t zeGetKernelProcAddrTable(ze_api_version_t version, ze_kernel_dditable_t* table) {
  return get_table(__func__, version, table, [=] {
    table->pfnSetArgumentValue = [](auto kernel, auto index, std::size_t bytes, const void* value) {
      if (bytes == sizeof(void*) && value != nullptr && name_of(kernel).starts_with(probe_kernel))
        answer_probe(*static_cast<int* const*>(value));
      return intel<ze_kernel_dditable_t>.pfnSetArgumentValue(kernel, index, bytes, value);
    };
  });
}

ze_result_t zeGetDeviceProcAddrTable(ze_api_version_t version, ze_device_dditable_t* table) {
  return get_table(__func__, version, table, [=] {
    table->pfnGetStatus = [](ze_device_handle_t /*device*/) {
      return state.is_hung ? ZE_RESULT_ERROR_DEVICE_LOST : ZE_RESULT_SUCCESS;
    };
  });
}

ze_result_t zeGetContextProcAddrTable(ze_api_version_t version, ze_context_dditable_t* table) {
  return get_table(__func__, version, table, [=] {
    table->pfnMakeMemoryResident = [](auto... arguments) {
      return without_residency(intel<ze_context_dditable_t>.pfnMakeMemoryResident(arguments...));
    };
  });
}

ze_result_t zeGetMemProcAddrTable(ze_api_version_t version, ze_mem_dditable_t* table) {
  using Table = ze_mem_dditable_t;
  return get_table(__func__, version, table, [=] {
    table->pfnAllocDevice = [](auto context, auto kind, std::size_t bytes, auto... rest) {
      last_context = context;
      return counted(intel<Table>.pfnAllocDevice(context, kind, bytes, rest...), state.device_allocations,
                     state.device_bytes, bytes);
    };
    table->pfnAllocShared = [](auto context, auto kind, auto host_kind, std::size_t bytes, auto... rest) {
      return counted(intel<Table>.pfnAllocShared(context, kind, host_kind, bytes, rest...),
                     state.device_allocations, state.device_bytes, bytes);
    };
    table->pfnAllocHost = [](auto context, auto kind, std::size_t bytes, auto... rest) {
      last_context = context;
      return counted(intel<Table>.pfnAllocHost(context, kind, bytes, rest...), state.host_allocations,
                     state.host_bytes, bytes);
    };
  });
}

ze_result_t zeGetPhysicalMemProcAddrTable(ze_api_version_t version, ze_physical_mem_dditable_t* table) {
  return get_table(__func__, version, table, [=] {
    table->pfnCreate = [](auto context, auto device, ze_physical_mem_desc_t* kind, auto page) {
      return counted(intel<ze_physical_mem_dditable_t>.pfnCreate(context, device, kind, page), state.pages,
                     state.page_bytes, kind->size);
    };
  });
}

ze_result_t zeGetVirtualMemProcAddrTable(ze_api_version_t version, ze_virtual_mem_dditable_t* table) {
  using Table = ze_virtual_mem_dditable_t;
  return get_table(__func__, version, table, [=] {
    table->pfnReserve = [](auto context, const void* start, std::size_t bytes, void** reserved) {
      // That is the real driver's word for a lack of addresses.
      if (bytes > state.largest_reservation_bytes) return ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
      return intel<Table>.pfnReserve(context, start, bytes, reserved);
    };
    table->pfnMap = [](auto... arguments) { return without_residency(intel<Table>.pfnMap(arguments...)); };
  });
}

// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
