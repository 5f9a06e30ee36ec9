// A layer that gives a runtime the quirk which QUIRK names:
//
//     lazy        It backs buffers late, and all launches lack memory.
//     calls_back  Releasing an event runs a callback, which waits for a thread that uses the queue.
//     nvidia      Its devices are GPUs with the UUID of the first card of the stand-in for libcuda.
//     discrete    Its devices are GPUs with their own memory. They work on copies of the host's pages, and
//     have only
//                 coarse-grained SVM, on which no command may work while any of it is mapped.
//     tiles       Its devices are GPUs with 1 GiB, and each sub-device is a tile with half of that.

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_layer.h>
#include <dlfcn.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <thread>

namespace {

const cl_icd_dispatch* below = nullptr;

cl_int release_and_call_back(cl_event event) {
  static std::atomic<bool> has_called{false};
  cl_command_queue queue = nullptr;
  below->clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE, sizeof(cl_command_queue), static_cast<void*>(&queue),
                        nullptr);
  if (queue != nullptr && !has_called.exchange(true)) {
    auto* const finish = reinterpret_cast<decltype(&clFinish)>(dlsym(RTLD_DEFAULT, "clFinish"));
    std::thread{finish, queue}.join();
    std::fputs("called back\n", stderr);
  }
  return below->clReleaseEvent(event);
}

cl_int describe_as_stand_in(cl_device_id device, cl_device_info what, size_t room, void* answer,
                            size_t* bytes) {
  if (what == CL_DEVICE_UUID_KHR && answer != nullptr) {
    constexpr std::array<unsigned char, CL_UUID_SIZE_KHR> uuid{0x0a, 0xbc};
    std::memcpy(answer, uuid.data(), uuid.size());
    return CL_SUCCESS;
  }
  const cl_int status = below->clGetDeviceInfo(device, what, room, answer, bytes);
  if (what == CL_DEVICE_TYPE && answer != nullptr) *static_cast<cl_device_type*>(answer) = CL_DEVICE_TYPE_GPU;
  return status;
}

cl_int describe_as_tiled(cl_device_id device, cl_device_info what, size_t room, void* answer, size_t* bytes) {
  const cl_int status = below->clGetDeviceInfo(device, what, room, answer, bytes);
  if (status != CL_SUCCESS || answer == nullptr) return status;
  cl_device_id parent = nullptr;
  below->clGetDeviceInfo(device, CL_DEVICE_PARENT_DEVICE, sizeof(cl_device_id), static_cast<void*>(&parent),
                         nullptr);
  if (what == CL_DEVICE_TYPE) *static_cast<cl_device_type*>(answer) = CL_DEVICE_TYPE_GPU;
  if (what == CL_DEVICE_GLOBAL_MEM_SIZE)
    *static_cast<cl_ulong*>(answer) = cl_ulong{1} << (parent == nullptr ? 30U : 29U);
  return status;
}

cl_int describe_as_discrete(cl_device_id device, cl_device_info what, size_t room, void* answer,
                            size_t* bytes) {
  const cl_int status = below->clGetDeviceInfo(device, what, room, answer, bytes);
  if (status != CL_SUCCESS || answer == nullptr) return status;
  if (what == CL_DEVICE_TYPE) *static_cast<cl_device_type*>(answer) = CL_DEVICE_TYPE_GPU;
  if (what == CL_DEVICE_HOST_UNIFIED_MEMORY) *static_cast<cl_bool*>(answer) = CL_FALSE;
  if (what == CL_DEVICE_SVM_CAPABILITIES)
    *static_cast<cl_bitfield*>(answer) = CL_DEVICE_SVM_COARSE_GRAIN_BUFFER;
  return status;
}

void make_discrete(cl_icd_dispatch& table) {
  static std::atomic<bool> is_mapped{false};
  table.clGetDeviceInfo = describe_as_discrete;
  table.clCreateBuffer = [](cl_context context, cl_mem_flags flags, auto... rest) {
    if ((flags & CL_MEM_USE_HOST_PTR) != 0) flags ^= CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR;
    return below->clCreateBuffer(context, flags, rest...);
  };
  table.clEnqueueSVMMap = [](auto... arguments) {
    return is_mapped.exchange(true) ? CL_INVALID_OPERATION : below->clEnqueueSVMMap(arguments...);
  };
  table.clEnqueueSVMUnmap = [](auto... arguments) {
    return is_mapped.exchange(false) ? below->clEnqueueSVMUnmap(arguments...) : CL_INVALID_OPERATION;
  };
  table.clEnqueueNDRangeKernel = [](auto... arguments) {
    return is_mapped ? CL_INVALID_OPERATION : below->clEnqueueNDRangeKernel(arguments...);
  };
  table.clEnqueueSVMMemFill = [](auto... arguments) {
    return is_mapped ? CL_INVALID_OPERATION : below->clEnqueueSVMMemFill(arguments...);
  };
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
  static cl_icd_dispatch table{};
  below = target_dispatch;
  const char* const variable = std::getenv("QUIRK");
  const std::string_view quirk = variable != nullptr ? variable : "";
  if (quirk == "lazy")
    table.clEnqueueNDRangeKernel = [](auto...) -> cl_int { return CL_MEM_OBJECT_ALLOCATION_FAILURE; };
  if (quirk == "calls_back") table.clReleaseEvent = release_and_call_back;
  if (quirk == "nvidia") table.clGetDeviceInfo = describe_as_stand_in;
  if (quirk == "discrete") make_discrete(table);
  if (quirk == "tiles") table.clGetDeviceInfo = describe_as_tiled;
  *num_entries_ret = num_entries < sizeof table / sizeof(void*) ? num_entries : sizeof table / sizeof(void*);
  *layer_dispatch_ret = &table;
  return CL_SUCCESS;
}
