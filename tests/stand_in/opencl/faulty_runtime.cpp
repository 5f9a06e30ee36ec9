// An OpenCL runtime that only answers questions. One platform is empty, one fails, and one has a sound GPU
// among devices that cannot be used.

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>

#include <array>
#include <cstring>
#include <string_view>

#define EXPORTED extern "C" __attribute__((visibility("default")))

namespace {

const cl_icd_dispatch* dispatch_table();

/// A platform or a device. The loader finds the functions through its first word.
struct Object {
  const cl_icd_dispatch* dispatch = dispatch_table();
  const char* name = nullptr;
};

std::array<Object, 3> platforms{{{.name = "Empty"}, {.name = "Failing"}, {.name = "Zoo"}}};
std::array<Object, 4> devices{{{.name = "Busy"}, {.name = "Mute"}, {.name = "Old"}, {.name = "Sound"}}};

std::string_view name_of(const void* object) { return static_cast<const Object*>(object)->name; }

struct Answer {
  std::size_t room_bytes;
  void* to;
  std::size_t* told_bytes;

  cl_int bytes(const void* from, std::size_t count) const {
    if (told_bytes != nullptr) *told_bytes = count;
    if (to == nullptr) return CL_SUCCESS;
    if (room_bytes < count) return CL_INVALID_VALUE;
    std::memcpy(to, from, count);
    return CL_SUCCESS;
  }
  cl_int text(std::string_view literal) const { return bytes(literal.data(), literal.size() + 1); }
  template <class Value>
  cl_int number(Value value) const {
    return bytes(&value, sizeof value);
  }
};

template <class Id, std::size_t Count>
cl_int list(std::array<Object, Count>& objects, cl_uint room, Id* ids, cl_uint* count) {
  if (count != nullptr) *count = Count;
  for (std::size_t index = 0; index < room && index < Count; ++index) {
    ids[index] = reinterpret_cast<Id>(&objects[index]);
  }
  return CL_SUCCESS;
}

cl_int platform_ids(cl_uint room, cl_platform_id* ids, cl_uint* count) {
  return list(platforms, room, ids, count);
}

cl_int platform_info(cl_platform_id platform, cl_platform_info what, std::size_t room_bytes, void* to,
                     std::size_t* told_bytes) {  // NOLINT(readability-non-const-parameter)
  const Answer answer{room_bytes, to, told_bytes};
  switch (what) {
    case CL_PLATFORM_EXTENSIONS: return answer.text("cl_khr_icd");
    case CL_PLATFORM_VERSION: return answer.text("OpenCL 1.2 ");
    default: return answer.text(name_of(platform));
  }
}

cl_int device_ids(cl_platform_id platform, cl_device_type /*type*/, cl_uint room, cl_device_id* ids,
                  cl_uint* count) {
  if (name_of(platform) == "Zoo") return list(devices, room, ids, count);
  if (count != nullptr) *count = 0;
  return name_of(platform) == "Empty" ? CL_DEVICE_NOT_FOUND : CL_OUT_OF_RESOURCES;
}

cl_int device_info(cl_device_id device, cl_device_info what, std::size_t room_bytes, void* to,
                   std::size_t* told_bytes) {  // NOLINT(readability-non-const-parameter)
  const Answer answer{room_bytes, to, told_bytes};
  const std::string_view name = name_of(device);
  if (what == CL_DEVICE_NAME || what == CL_DEVICE_VENDOR) return answer.text(name);
  if (name == "Mute") return CL_OUT_OF_RESOURCES;
  switch (what) {
    case CL_DEVICE_AVAILABLE: return answer.number<cl_bool>(name == "Busy" ? CL_FALSE : CL_TRUE);
    case CL_DEVICE_VERSION: return answer.text(name == "Old" ? "OpenCL 1.1 " : "OpenCL 1.2 ");
    case CL_DEVICE_EXTENSIONS: return answer.text("");
    case CL_DEVICE_TYPE: return answer.number<cl_device_type>(CL_DEVICE_TYPE_GPU);
    case CL_DEVICE_MEM_BASE_ADDR_ALIGN: return answer.number<cl_uint>(1024);
    case CL_DEVICE_GLOBAL_MEM_SIZE:
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE: return answer.number(cl_ulong{1} << 30U);
    default: return CL_INVALID_VALUE;
  }
}

const cl_icd_dispatch* dispatch_table() {
  static const cl_icd_dispatch table{
      .clGetPlatformInfo = platform_info, .clGetDeviceIDs = device_ids, .clGetDeviceInfo = device_info};
  return &table;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
EXPORTED void* clGetExtensionFunctionAddress(const char* name) {
  if (std::string_view{name} == "clIcdGetPlatformIDsKHR") return reinterpret_cast<void*>(platform_ids);
  return std::string_view{name} == "clGetPlatformInfo" ? reinterpret_cast<void*>(platform_info) : nullptr;
}
