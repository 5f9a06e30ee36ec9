// Stands for a runtime that backs buffers late: a layer, below the tracer's, whose launches all lack memory.

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>

extern "C" [[gnu::visibility("default")]] cl_int clGetLayerInfo(cl_layer_info param_name, size_t /*room*/,
                                                                void* param_value, size_t* /*size*/) {
  if (param_name != CL_LAYER_API_VERSION || param_value == nullptr) return CL_INVALID_VALUE;
  *static_cast<cl_layer_api_version*>(param_value) = CL_LAYER_API_VERSION_100;
  return CL_SUCCESS;
}

extern "C" [[gnu::visibility("default")]] cl_int clInitLayer(cl_uint num_entries,
                                                             const cl_icd_dispatch* /*target*/,
                                                             cl_uint* num_entries_ret,
                                                             const cl_icd_dispatch** layer_dispatch_ret) {
  static cl_icd_dispatch table{};
  table.clEnqueueNDRangeKernel = [](auto...) -> cl_int { return CL_MEM_OBJECT_ALLOCATION_FAILURE; };
  *num_entries_ret = num_entries < sizeof table / sizeof(void*) ? num_entries : sizeof table / sizeof(void*);
  *layer_dispatch_ret = &table;
  return CL_SUCCESS;
}
