// CudaDriver's streams, tasks and captures.

#include "library/driver/cuda/cuda_driver.hpp"
#include "support/base/error.hpp"
#include "support/os/thread.hpp"

namespace plimsoll::detail {
namespace {

using Task = std::function<void()>;

void run_and_delete(void* task) { (*std::unique_ptr<Task>{static_cast<Task*>(task)})(); }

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

}  // namespace

NativeStream CudaDriver::create_stream() {
  NativeStream stream = nullptr;
  context_->checked(api_.stream_create, &stream, cu::stream_non_blocking);
  return stream;
}
void CudaDriver::destroy_stream(NativeStream stream) noexcept {
  context_->quietly(api_.stream_destroy, stream);
}

NativeStream CudaDriver::adopt_stream(void* theirs) {
  if (theirs == nullptr) return default_stream();
  if (api_.dialect.adopt_stream != nullptr) api_.dialect.adopt_stream(theirs);
  return theirs;
}

void CudaDriver::release_stream(NativeStream stream) noexcept {
  if (api_.dialect.release_stream != nullptr) api_.dialect.release_stream(stream);
}

NativeStream CudaDriver::default_stream() { return pointer_to(cu::legacy_stream); }

StreamKind CudaDriver::kind_of(NativeStream stream) const noexcept {
  if (stream == nullptr && context_->is_green_current()) return StreamKind::per_thread;
  if (address_of(stream) <= cu::legacy_stream) return StreamKind::shared_default;
  return address_of(stream) == cu::per_thread_stream ? StreamKind::per_thread : StreamKind::ordinary;
}

std::uint64_t CudaDriver::stream_id(NativeStream stream) {
  std::uint64_t id = 0;
  api_.check(context_->call_for_stream(stream, api_.stream_id, stream, &id), api_.stream_id.name);
  return id + 1;  // CUDA does not rule out zero, and no_stream_id becomes it.
}

void CudaDriver::check_stream(NativeStream stream) {
  if (!context_->owns(stream)) {
    fail(ErrorCode::invalid_argument, "the stream does not belong to the primary context of {}", info().name);
  }
}

std::shared_ptr<Fence> CudaDriver::make_fence() { return std::make_shared<CudaFence>(context_); }

bool CudaDriver::is_idle(NativeStream stream) {
  if (is_gone()) return true;
  // To query a capturing stream would ruin the capture.
  return !is_capturing(stream) && context_->call(api_.stream_query, stream) == cu::success;
}

void CudaDriver::order_after(NativeStream stream, const std::shared_ptr<const Fence>& fence) {
  if (const auto* ours = dynamic_cast<const CudaFence*>(fence.get());
      ours != nullptr && &ours->api() == &api_) {
    if (!ours->is_gone()) context_->checked(api_.stream_wait, stream, ours->event(), 0U);
    return;
  }
  if (fence->is_done()) return;
  if (is_capturing(stream)) {
    fail(ErrorCode::invalid_argument,
         "a stream of {} cannot wait for another vendor's work while it captures a graph: wait before the "
         "capture begins",
         info().name);
  }
  if (!helpers_.waits.hold_back(stream, stream_id(stream), fence)) {
    enqueue(stream, [fence] { attempt([&] { fence->wait(); }); });
  }
}

void CudaDriver::synchronize(NativeStream stream) {
  if (!is_gone()) context_->checked(api_.stream_synchronize, stream);
}
void CudaDriver::synchronize_device() {
  if (!is_gone()) context_->checked(api_.context_synchronize);
}

std::shared_ptr<Fence> CudaDriver::fence_device() {
  if (!api_.dialect.record_context) return nullptr;
  auto fence = std::make_shared<CudaFence>(context_);
  context_->checked(api_.dialect.record_context, context_->handle(), fence->event());
  return fence;
}

void CudaDriver::enqueue(NativeStream stream, Task task) {
  auto owned = std::make_unique<Task>(std::move(task));
  if (is_gone() || !is_capturing(stream)) {
    context_->checked(api_.launch_host_function, stream, &run_and_delete, owned.get());
    static_cast<void>(owned.release());
    return;
  }
  // A captured task runs at every launch, so the graph owns it.
  const std::shared_ptr<Task> shared = std::move(owned);
  when_graph_ends(stream, [shared] {});
  const cu::HostFunction run = [](void* captured) { (*static_cast<Task*>(captured))(); };
  context_->checked(api_.launch_host_function, stream, run, shared.get());
}

bool CudaDriver::is_capturing(NativeStream stream) noexcept {
  // Every allocation and free asks, so the usual answer comes first.
  int status = cu::capture_status_none;
  if (address_of(stream) > cu::per_thread_stream && !context_->is_known_gone() &&
      api_.is_capturing.call(stream, &status) == cu::success) [[likely]] {
    return status != cu::capture_status_none;
  }
  return is_capturing_in_context(stream);
}

// Every free asks. Here both questions are inlined.
[[gnu::flatten]] bool CudaDriver::is_gone_or_capturing(NativeStream stream) noexcept {
  return context_->is_gone() || CudaDriver::is_capturing(stream);
}

std::optional<Capture> CudaDriver::capture_of(NativeStream stream) {
  const auto [id, graph] = capture_info(stream);
  if (graph == nullptr) return std::nullopt;
  return Capture{id, address_of(kind_of(stream) == StreamKind::per_thread ? os::thread_id() : stream)};
}

void CudaDriver::when_graph_ends(NativeStream stream, const Task& ended) {
  if (!info().captures_graphs) {
    fail(ErrorCode::unsupported,
         "this release of {} cannot tell when a graph ends, so its captures cannot be served",
         api_.dialect.title);
  }
  cu::Handle graph = capture_info(stream).second;
  auto owned = std::make_unique<Task>(ended);
  cu::Handle object = nullptr;
  context_->checked(api_.user_object_create, &object, owned.get(), &run_and_delete, 1U,
                    cu::user_object_no_destructor_sync);
  Task* task = owned.release();
  const cu::Result result = context_->call(api_.graph_retain, graph, object, 1U, cu::graph_user_object_move);
  if (result != cu::success) {
    *task = [] {};
    context_->quietly(api_.user_object_release, object, 1U);
    api_.check(result, api_.graph_retain.name);
  }
}

bool CudaDriver::is_capturing_in_context(NativeStream stream) noexcept {
  int status = cu::capture_status_none;
  cu::Result result = cu::success;
  attempt([&] { result = context_->call_for_stream(stream, api_.is_capturing, stream, &status); });
  // While a blocking stream captures, the legacy stream is as unusable as if it did too.
  return result == cu::success ? status != cu::capture_status_none : result == cu::capture_implicit;
}

std::pair<std::uint64_t, cu::Handle> CudaDriver::capture_info(NativeStream stream) {
  int status = cu::capture_status_none;
  std::uint64_t id = 0;
  cu::Handle graph = nullptr;
  const cu::Result result = context_->call(api_.capture_info, stream, &status, &id, &graph, nullptr, nullptr);
  return {id, result == cu::success && status == cu::capture_status_active ? graph : nullptr};
}

}  // namespace plimsoll::detail
