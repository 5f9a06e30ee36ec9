#include "driver/cuda/cuda_context.hpp"

namespace plimsoll::detail {

CudaContext::CudaContext(const CudaApi& api, cu::Device device) : api_{api} {
  api_.checked(api_.context_retain, &handle_, device);
  api_.checked(api_.context_id, handle_, &id_);
}

CudaContext::Current::Current(const CudaContext& context) : api_{context.api_} {
  cu::Handle current = nullptr;
  api_.checked(api_.context_current, &current);
  if (current == context.handle_) return;
  api_.checked(api_.context_push, context.handle_);
  pushed_ = true;
}

CudaContext::Current::~Current() {
  cu::Handle popped = nullptr;
  if (pushed_) api_.context_pop.call(&popped);
}

void CudaContext::raise_gone() const {
  fail(ErrorCode::driver_failure, "the {} context is gone: {}", api_.dialect.title,
       CudaApi::is_exiting() ? "the process is exiting" : "the device was reset");
}

}  // namespace plimsoll::detail
