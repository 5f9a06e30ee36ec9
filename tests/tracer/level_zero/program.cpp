// Usage: run_level_zero_program SCENE
// A Level Zero program for `plimsoll run`, on Intel's simulated GPU. With PLIMSOLL_TEST_LISTS=recorded, each
// command is recorded in a list and executed on a queue. Otherwise it goes into an immediate list.

#include <level_zero/ze_api.h>

#include <array>
#include <cstring>

#include "../queues/scenes.hpp"
#include "stand_in/intel/simulation.hpp"

namespace {

using plimsoll::test::intel_simulation;
using scenes::mib;

constexpr std::uint64_t for_ever = UINT64_MAX;

void check(ze_result_t result) {
  if (result != ZE_RESULT_SUCCESS) throw std::runtime_error{"Level Zero answered " + std::to_string(result)};
}

/// SPIR-V of `kernel void advance() {}`, with one instruction in each line.
// clang-format off
constexpr auto empty_kernel = std::to_array<std::uint32_t>({
    0x07230203, 0x10000, 0, 5, 0,
    0x20011, 4,
    0x20011, 6,
    0x3000e, 2, 2,
    0x5000f, 6, 1, 0x61766461, 0x65636e,
    0x20013, 2,
    0x30021, 3, 2,
    0x50036, 2, 1, 0, 3,
    0x200f8, 4,
    0x100fd,
    0x10038});
// clang-format on

struct LevelZero final : scenes::Backend {
  LevelZero() {
    std::uint32_t one = 1;
    ze_driver_handle_t driver = nullptr;
    check(zeInit(0));
    check(zeDriverGet(&one, &driver));
    check(zeDeviceGet(driver, &one, &device));
    const ze_context_desc_t plain{ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    check(zeContextCreate(driver, &plain, &context));
    const ze_command_queue_desc_t asynchronous{.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                               .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
    const char* lists = std::getenv("PLIMSOLL_TEST_LISTS");
    if (lists != nullptr && std::strcmp(lists, "recorded") == 0) {
      const ze_command_list_desc_t recorded{ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC};
      check(zeCommandQueueCreate(context, device, &asynchronous, &queue));
      check(zeCommandListCreate(context, device, &recorded, &list));
    } else {
      check(zeCommandListCreateImmediate(context, device, &asynchronous, &list));
    }
  }
  LevelZero(const LevelZero&) = delete;
  LevelZero& operator=(const LevelZero&) = delete;
  ~LevelZero() override {
    zeCommandListDestroy(list);
    if (queue != nullptr) zeCommandQueueDestroy(queue);
    if (kernel != nullptr) zeKernelDestroy(kernel);
    if (module != nullptr) zeModuleDestroy(module);
  }

  void* allocate(std::size_t bytes) override {
    void* block = nullptr;
    const ze_result_t result = zeMemAllocDevice(context, &on_device, bytes, 0, device, &block);
    if (result != ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY && result != ZE_RESULT_ERROR_UNSUPPORTED_SIZE)
      check(result);
    return block;
  }
  void release(void* block) override { check(zeMemFree(context, block)); }
  void upload(void* block, std::size_t offset, const void* host, std::size_t bytes) override {
    if (offset == 0) std::memcpy(&first_ints[block], host, sizeof(int));
    append_copy(static_cast<char*>(block) + offset, host, bytes);
  }
  void download(void* host, void* block, std::size_t bytes) override {
    append_copy(host, block, bytes);
    wait();
    std::memcpy(host, &first_ints[block], sizeof(int));
  }
  void copy(void* to, void* from, std::size_t bytes) override { append_copy(to, from, bytes); }
  void advance(void* /*block*/, int /*delay*/) override { launch(nullptr); }
  void wait() override {
    check(queue != nullptr ? zeCommandQueueSynchronize(queue, for_ever)
                           : zeCommandListHostSynchronize(list, for_ever));
  }
  void close_gate() override { intel_simulation().is_busy = true; }
  void open_gate() override { intel_simulation().is_busy = false; }
  std::size_t total_bytes() override {
    std::uint32_t one = 1;
    ze_device_memory_properties_t memory{ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES};
    check(zeDeviceGetMemoryProperties(device, &one, &memory));
    return memory.totalSize;
  }
  std::size_t largest_bytes() override {
    ze_device_properties_t properties{ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES};
    check(zeDeviceGetProperties(device, &properties));
    return properties.maxMemAllocSize;
  }

  void launch(ze_event_handle_t signal) {
    if (kernel == nullptr) {
      const ze_module_desc_t code{ZE_STRUCTURE_TYPE_MODULE_DESC, nullptr, ZE_MODULE_FORMAT_IL_SPIRV,
                                  sizeof empty_kernel,
                                  reinterpret_cast<const std::uint8_t*>(empty_kernel.data())};
      check(zeModuleCreate(context, device, &code, &module, nullptr));
      const ze_kernel_desc_t named{.stype = ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = "advance"};
      check(zeKernelCreate(module, &named, &kernel));
    }
    const ze_group_count_t groups{1, 1, 1};
    check(zeCommandListAppendLaunchKernel(list, kernel, &groups, signal, 0, nullptr));
    execute();
  }
  void append_copy(void* to, const void* from, std::size_t bytes) {
    check(zeCommandListAppendMemoryCopy(list, to, from, bytes, nullptr, 0, nullptr));
    execute();
  }
  /// On a real card the list could not be reset so soon.
  void execute() {
    if (queue == nullptr) return;
    check(zeCommandListClose(list));
    check(zeCommandQueueExecuteCommandLists(queue, 1, &list, nullptr));
    check(zeCommandListReset(list));
  }

  static constexpr ze_device_mem_alloc_desc_t on_device{ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
  ze_device_handle_t device = nullptr;
  ze_context_handle_t context = nullptr;
  ze_command_queue_handle_t queue = nullptr;
  ze_command_list_handle_t list = nullptr;
  ze_module_handle_t module = nullptr;
  ze_kernel_handle_t kernel = nullptr;
  /// No copy executes, so this stands for the data that the shared scenes expect to get back.
  std::map<void*, int> first_ints;
};

[[gnu::noinline]] ze_event_handle_t launch_with_event(LevelZero& backend, ze_event_pool_handle_t pool,
                                                      std::uint32_t index) {
  const ze_event_desc_t description{.stype = ZE_STRUCTURE_TYPE_EVENT_DESC, .index = index};
  ze_event_handle_t event = nullptr;
  check(zeEventCreate(pool, &description, &event));
  backend.launch(event);
  return event;
}

/// The device is never idle, so only the events tell how far it has come.
void event_each_round(LevelZero& backend, bool is_kept) {
  constexpr std::uint32_t rounds = 1000;
  const ze_event_pool_desc_t visible{ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, nullptr,
                                     ZE_EVENT_POOL_FLAG_HOST_VISIBLE, rounds};
  ze_event_pool_handle_t pool = nullptr;
  check(zeEventPoolCreate(backend.context, &visible, 1, &backend.device, &pool));
  backend.close_gate();
  for (std::uint32_t round = 0; round < rounds; ++round) {
    ze_event_handle_t event = launch_with_event(backend, pool, round);
    check(zeEventHostSynchronize(event, for_ever));
    if (!is_kept) check(zeEventDestroy(event));
  }
}

void use_every_kind(LevelZero& backend) {
  const ze_host_mem_alloc_desc_t on_host{ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
  void* shared = nullptr;
  void* pinned = nullptr;
  check(zeMemAllocShared(backend.context, &LevelZero::on_device, &on_host, 2 * mib, 128, backend.device,
                         &shared));
  check(zeMemAllocHost(backend.context, &on_host, 16 * mib, 0, &pinned));
  ze_physical_mem_desc_t request{.stype = ZE_STRUCTURE_TYPE_PHYSICAL_MEM_DESC, .size = 4 * mib};
  ze_physical_mem_handle_t page = nullptr;
  ze_physical_mem_handle_t second = nullptr;
  check(zePhysicalMemCreate(backend.context, backend.device, &request, &page));
  std::printf("%x", zePhysicalMemCreate(backend.context, backend.device, &request, &second));
  backend.append_copy(shared, pinned, 1000);
  backend.wait();
  check(zePhysicalMemDestroy(backend.context, page));
  const ze_memory_free_ext_desc_t waiting{ZE_STRUCTURE_TYPE_MEMORY_FREE_EXT_DESC, nullptr,
                                          ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_BLOCKING_FREE};
  check(zeMemFreeExt(backend.context, &waiting, shared));
  backend.release(pinned);
}

/// A recorded list counts when it is executed, and each time.
void execute_one_list_often(LevelZero& backend) {
  const ze_command_list_desc_t recorded{ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC};
  const ze_command_queue_desc_t plain{ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC};
  const ze_fence_desc_t unsignalled{ZE_STRUCTURE_TYPE_FENCE_DESC};
  ze_command_list_handle_t list = nullptr;
  ze_command_queue_handle_t queue = nullptr;
  ze_fence_handle_t fence = nullptr;
  check(zeCommandListCreate(backend.context, backend.device, &recorded, &list));
  check(zeCommandQueueCreate(backend.context, backend.device, &plain, &queue));
  check(zeFenceCreate(queue, &unsignalled, &fence));
  const int zero = 0;
  void* block = backend.allocate(mib);
  for (int fill = 0; fill < 2; ++fill)
    check(zeCommandListAppendMemoryFill(list, block, &zero, sizeof zero, mib, nullptr, 0, nullptr));
  check(zeCommandListClose(list));
  for (int round = 0; round < 3; ++round) {
    check(zeCommandQueueExecuteCommandLists(queue, 1, &list, fence));
    check(zeFenceHostSynchronize(fence, for_ever));
    check(zeFenceReset(fence));
  }
}

}  // namespace

int main(int argc, char** argv) try {
  LevelZero backend;
  return scenes::play(argc, argv, backend,
                      {{"kept_events", [&] { event_each_round(backend, true); }},
                       {"waited_events", [&] { event_each_round(backend, false); }},
                       {"every_kind", [&] { use_every_kind(backend); }},
                       {"one_list", [&] { execute_one_list_often(backend); }}});
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
