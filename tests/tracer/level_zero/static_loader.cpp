// A plug-in that contains a little of the static form of Level Zero's loader, and exports it as that form
// does.

#include <dlfcn.h>
#include <level_zero/ze_ddi.h>

#include <cstdio>

namespace {

ze_dditable_t tables;

template <class Table>
void fill(void* loader, const char* getter, Table& table) {
  reinterpret_cast<ze_result_t (*)(ze_api_version_t, Table*)>(dlsym(loader, getter))(ZE_API_VERSION_CURRENT,
                                                                                     &table);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
ze_result_t zeMemAllocDevice(ze_context_handle_t context, const ze_device_mem_alloc_desc_t* description,
                             size_t bytes, size_t alignment, ze_device_handle_t device, void** made) {
  return tables.Mem.pfnAllocDevice(context, description, bytes, alignment, device, made);
}

extern "C" [[gnu::visibility("default")]] void play() {
  void* loader = dlopen("libze_loader.so.1", RTLD_NOW);
  reinterpret_cast<ze_result_t (*)()>(dlsym(loader, "zeLoaderInit"))();
  fill(loader, "zeGetGlobalProcAddrTable", tables.Global);
  fill(loader, "zeGetDriverProcAddrTable", tables.Driver);
  fill(loader, "zeGetDeviceProcAddrTable", tables.Device);
  fill(loader, "zeGetContextProcAddrTable", tables.Context);
  fill(loader, "zeGetMemProcAddrTable", tables.Mem);

  uint32_t one = 1;
  ze_driver_handle_t driver = nullptr;
  ze_device_handle_t device = nullptr;
  ze_context_handle_t context = nullptr;
  const ze_context_desc_t plain{ZE_STRUCTURE_TYPE_CONTEXT_DESC};
  tables.Global.pfnInit(0);
  tables.Driver.pfnGet(&one, &driver);
  tables.Device.pfnGet(driver, &one, &device);
  tables.Context.pfnCreate(driver, &plain, &context);
  for (int round = 0; round < 2; ++round) {
    const ze_device_mem_alloc_desc_t description{ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    void* block = nullptr;
    std::printf("%x ", zeMemAllocDevice(context, &description, size_t{4} << 20U, 0, device, &block));
  }
}
