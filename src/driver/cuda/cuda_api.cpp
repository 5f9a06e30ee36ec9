#include "driver/cuda/cuda_api.hpp"

#include <dlfcn.h>

#include <cstdlib>

#include "base/error.hpp"
#include "base/process.hpp"

namespace plimsoll::detail {
namespace {

template <class Signature>
void load(void* library, CudaFunction<Signature>& function) {
  function.call = reinterpret_cast<Signature*>(dlsym(library, function.name));
  if (function.call == nullptr) {
    fail(ErrorCode::no_device, "libcuda.so.1 lacks {}: a driver for CUDA 12.0 or later is needed",
         function.name);
  }
}

}  // namespace

CudaApi::CudaApi() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);  // Never closed: it starts threads.
  if (library == nullptr) fail(ErrorCode::no_device, "no NVIDIA driver was found ({})", dlerror());
#define PLIMSOLL_LOAD(member, symbol, parameters) load(library, member);
  PLIMSOLL_CUDA_FUNCTIONS(PLIMSOLL_LOAD)
#undef PLIMSOLL_LOAD
  checked(init, 0U);
  // Registered after the driver's own handlers, so it runs before them.
  std::atexit([] { exiting = true; });
}

const CudaApi& CudaApi::get() {
  const std::lock_guard lock{process_mutex()};
  static const CudaApi api;
  static const Origin origin;
  if (origin.is_inherited()) {
    fail(ErrorCode::forked, "CUDA cannot be used after fork: start the child with exec or spawn instead");
  }
  if (is_exiting()) fail(ErrorCode::driver_failure, "CUDA cannot be used while the process exits");
  return api;
}

void CudaApi::raise(cu::Result result, const char* function) const {
  const char* name = nullptr;
  const char* text = nullptr;
  error_name.call(result, &name);
  error_string.call(result, &text);
  const std::string message = name != nullptr && text != nullptr
                                  ? fmt::format("{} failed: {} ({})", function, text, name)
                                  : fmt::format("{} failed with CUDA error {}", function, result);
  if (result == cu::out_of_memory) throw DriverOutOfMemory{message};
  throw Error{ErrorCode::driver_failure, message};
}

}  // namespace plimsoll::detail
