#pragma once

#include <memory>

#include "library/driver/cuda/cuda_context.hpp"
#include "library/driver/driver.hpp"

namespace plimsoll::detail {

class CudaFence final : public Fence {
 public:
  explicit CudaFence(std::shared_ptr<const CudaContext> context) : context_{std::move(context)} {
    context_->checked(api().event_create, &event_, cu::event_disable_timing);
  }
  ~CudaFence() override { context_->quietly(api().event_destroy, event_); }

  void record(NativeStream stream) override {
    api().check(context_->call_for_stream(stream, api().event_record, event_, stream),
                api().event_record.name);
  }

  [[nodiscard]] bool is_done() const override {
    if (is_gone()) return true;
    const cu::Result result = context_->call(api().event_query, event_);
    if (result == cu::not_ready) return false;
    api().check(result, api().event_query.name);
    return true;
  }

  void wait() const override {
    if (!is_gone()) context_->checked(api().event_synchronize, event_);
  }

  [[nodiscard]] bool is_gone() const noexcept { return context_->is_gone(); }
  [[nodiscard]] cu::Handle event() const noexcept { return event_; }
  [[nodiscard]] const CudaApi& api() const noexcept { return context_->api(); }

 private:
  std::shared_ptr<const CudaContext> context_;
  cu::Handle event_ = nullptr;
};

}  // namespace plimsoll::detail
