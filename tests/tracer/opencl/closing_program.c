// Opens OpenCL's loader, leaves a command unfinished, closes the loader and lives on.

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <unistd.h>

#define LOADED(name) (__extension__(__typeof__(&(name))) dlsym(loader, #name))

int main(void) {
  void* loader = dlopen("libOpenCL.so.1", RTLD_NOW);
  if (loader == NULL) return 1;
  cl_platform_id platform = NULL;
  cl_device_id device = NULL;
  if (LOADED(clGetPlatformIDs)(1, &platform, NULL) != CL_SUCCESS) return 2;
  if (LOADED(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) != CL_SUCCESS) return 3;
  cl_context context = LOADED(clCreateContext)(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = LOADED(clCreateCommandQueue)(context, device, 0, NULL);
  cl_event gate = LOADED(clCreateUserEvent)(context, NULL);
  if (LOADED(clEnqueueMarkerWithWaitList)(queue, 1, &gate, NULL) != CL_SUCCESS) return 4;
  dlclose(loader);
  usleep(200000);
  return 0;
}
