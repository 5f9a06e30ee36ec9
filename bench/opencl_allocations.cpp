// An OpenCL layer that counts allocations on the device, whoever asks for them.

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <string_view>

namespace {

std::atomic<std::size_t> allocations{0};
cl_icd_dispatch table{};
const cl_icd_dispatch* next_layer = nullptr;

/// `Slot` tells apart functions of one type.
template <int Slot, class Result, class... Arguments>
auto counted(Result (*function)(Arguments...)) {
  static std::atomic<Result (*)(Arguments...)> real;
  real = function;
  return +[](Arguments... arguments) {
    ++allocations;
    return real.load()(arguments...);
  };
}

/// USM's functions come straight from the vendor. The program must use one platform.
void* find_extension(cl_platform_id platform, const char* text) {
  void* const function = next_layer->clGetExtensionFunctionAddressForPlatform(platform, text);
  const std::string_view name = text;
  if (function == nullptr) return nullptr;
  if (name == "clDeviceMemAllocINTEL")
    return reinterpret_cast<void*>(counted<0>(reinterpret_cast<clDeviceMemAllocINTEL_fn>(function)));
  if (name == "clSharedMemAllocINTEL")
    return reinterpret_cast<void*>(counted<1>(reinterpret_cast<clSharedMemAllocINTEL_fn>(function)));
  if (name == "clHostMemAllocINTEL")
    return reinterpret_cast<void*>(counted<2>(reinterpret_cast<clHostMemAllocINTEL_fn>(function)));
  if (name == "clCreateBufferWithPropertiesINTEL")
    return reinterpret_cast<void*>(
        counted<3>(reinterpret_cast<clCreateBufferWithPropertiesINTEL_fn>(function)));
  return function;
}

}  // namespace

extern "C" {

[[gnu::visibility("default")]] std::size_t opencl_allocations() { return allocations; }

[[gnu::visibility("default")]] cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size,
                                                     void* param_value, size_t* param_value_size_ret) {
  const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
  if (param_name != CL_LAYER_API_VERSION || (param_value != nullptr && param_value_size < sizeof version))
    return CL_INVALID_VALUE;
  if (param_value != nullptr) std::memcpy(param_value, &version, sizeof version);
  if (param_value_size_ret != nullptr) *param_value_size_ret = sizeof version;
  return CL_SUCCESS;
}

[[gnu::visibility("default")]] cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch* target_dispatch,
                                                  cl_uint* num_entries_ret,
                                                  const cl_icd_dispatch** layer_dispatch_ret) {
  next_layer = target_dispatch;
  table.clCreateBuffer = counted<4>(next_layer->clCreateBuffer);
  table.clCreateBufferWithProperties = counted<5>(next_layer->clCreateBufferWithProperties);
  table.clSVMAlloc = counted<6>(next_layer->clSVMAlloc);
  table.clGetExtensionFunctionAddressForPlatform = find_extension;
  *num_entries_ret = std::min<cl_uint>(num_entries, sizeof table / sizeof(void*));
  *layer_dispatch_ret = &table;
  return CL_SUCCESS;
}

}  // extern "C"
