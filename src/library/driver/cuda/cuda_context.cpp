#include "library/driver/cuda/cuda_context.hpp"

namespace plimsoll::detail {

CudaContext::CudaContext(const CudaApi& api, cu::Device device) : api_{api} {
  api_.checked(api_.context_retain, &handle_, device);
  api_.checked(api_.context_id, handle_, &id_);
}

bool CudaContext::owns(cu::Handle stream) const {
  cu::Handle context = nullptr;
  cu::Handle green = nullptr;
  if (api_.dialect.stream_contexts) {
    checked(api_.dialect.stream_contexts, stream, &context, &green);
  } else {
    checked(api_.stream_context, stream, &context);
  }
  return context == handle_;
}

bool CudaContext::is_green_current() const noexcept {
  cu::Handle context = nullptr;
  if (!api_.dialect.stream_contexts || is_known_gone() ||
      api_.context_current.call(&context) != cu::success || context == nullptr || context == handle_) {
    return false;
  }
  // To ask about the null stream while a blocking stream captures would ruin the capture.
  int status = cu::capture_status_none;
  cu::Handle green = nullptr;
  return api_.is_capturing.call(nullptr, &status) == cu::success &&
         api_.dialect.stream_contexts.call(nullptr, &context, &green) == cu::success && context == handle_;
}

CudaContext::Current::Current(const CudaContext& context, bool keeps_green) : api_{context.api_} {
  cu::Handle current = nullptr;
  api_.checked(api_.context_current, &current);
  if (current == context.handle_ || (keeps_green && context.is_green_current())) return;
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
