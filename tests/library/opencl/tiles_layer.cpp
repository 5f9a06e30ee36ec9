// A layer that makes each device a GPU with 1 GiB, and each sub-device a tile with half of that.

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>

#include <algorithm>

namespace {

const cl_icd_dispatch* below = nullptr;

cl_int device_info(cl_device_id device, cl_device_info what, size_t room_bytes, void* to,
                   size_t* told_bytes) {
  const cl_int status = below->clGetDeviceInfo(device, what, room_bytes, to, told_bytes);
  if (status != CL_SUCCESS || to == nullptr) return status;
  cl_device_id parent = nullptr;
  below->clGetDeviceInfo(device, CL_DEVICE_PARENT_DEVICE, sizeof(cl_device_id), static_cast<void*>(&parent),
                         nullptr);
  if (what == CL_DEVICE_TYPE) *static_cast<cl_device_type*>(to) = CL_DEVICE_TYPE_GPU;
  if (what == CL_DEVICE_GLOBAL_MEM_SIZE)
    *static_cast<cl_ulong*>(to) = cl_ulong{1} << (parent == nullptr ? 30U : 29U);
  return status;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] cl_int clGetLayerInfo(cl_layer_info param_name, size_t /*room*/,
                                                                void* param_value, size_t* /*size*/) {
  if (param_name != CL_LAYER_API_VERSION || param_value == nullptr) return CL_INVALID_VALUE;
  *static_cast<cl_layer_api_version*>(param_value) = CL_LAYER_API_VERSION_100;
  return CL_SUCCESS;
}

extern "C" [[gnu::visibility("default")]] cl_int clInitLayer(cl_uint num_entries,
                                                             const cl_icd_dispatch* target_dispatch,
                                                             cl_uint* num_entries_ret,
                                                             const cl_icd_dispatch** layer_dispatch_ret) {
  static const cl_icd_dispatch table{.clGetDeviceInfo = device_info};
  below = target_dispatch;
  *num_entries_ret = std::min<cl_uint>(num_entries, sizeof table / sizeof(void*));
  *layer_dispatch_ret = &table;
  return CL_SUCCESS;
}
