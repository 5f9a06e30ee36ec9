#include "driver/cuda/cuda_driver.hpp"

#include <pthread.h>

#include "base/error.hpp"
#include "driver/cuda/cuda_context.hpp"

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

 private:
  [[nodiscard]] const CudaApi& api() const noexcept { return context_->api(); }

  std::shared_ptr<const CudaContext> context_;
  cu::Handle event_ = nullptr;
};

class CudaDriver final : public Driver {
 public:
  CudaDriver(const CudaApi& api, const CudaDevice& device)
      : Driver{device.info, device.capabilities},
        api_{api},
        context_{std::make_shared<CudaContext>(api, device.handle)},
        on_device_{cu::location_device, device.handle},
        on_host_{cu::location_host_numa, device.host_node} {}

  std::size_t free_bytes() override {
    std::size_t free = 0;
    std::size_t total = 0;
    context_->checked(api_.memory_info, &free, &total);
    return free;
  }

  bool is_gone() noexcept override { return context_->is_gone(); }

  Address take_addresses(std::size_t bytes, std::size_t alignment) override {
    cu::Pointer address = 0;
    context_->checked(api_.address_reserve, &address, bytes, alignment, 0U, 0U);
    return address;
  }
  void return_addresses(Range range) noexcept override {
    context_->quietly(api_.address_free, range.address, range.bytes);
  }

  PageHandle create_page(std::size_t bytes, PageKind kind) override {
    const cu::AllocationProperties properties{
        .handle_types = kind.exportable ? cu::handle_type_descriptor : 0,
        .location = kind.location == PageKind::Location::host ? on_host_ : on_device_};
    PageHandle page = 0;
    context_->checked(api_.page_create, &page, bytes, &properties, 0U);
    return page;
  }
  void release_page(PageHandle page, std::size_t /*bytes*/) noexcept override {
    context_->quietly(api_.page_release, page);
  }

  void map(Range range, PageHandle page) override {
    context_->checked(api_.map, range.address, range.bytes, 0U, page, 0U);
  }
  void grant_access(Range range) override {
    const cu::AccessDescription access{.location = on_device_};
    context_->checked(api_.set_access, range.address, range.bytes, &access, 1U);
  }
  void unmap(Range range) noexcept override { context_->quietly(api_.unmap, range.address, range.bytes); }

  void take_chunk(Chunk& chunk) override {
    context_->checked(api_.allocate, &chunk.range.address, chunk.range.bytes);
  }
  void return_chunk(const Chunk& chunk) noexcept override {
    context_->quietly(api_.free, chunk.range.address);
  }

  NativeStream create_stream() override {
    NativeStream stream = nullptr;
    context_->checked(api_.stream_create, &stream, cu::stream_non_blocking);
    return stream;
  }
  void destroy_stream(NativeStream stream) noexcept override {
    context_->quietly(api_.stream_destroy, stream);
  }
  NativeStream default_stream() override { return pointer_to(cu::legacy_stream); }

  StreamKind kind_of(NativeStream stream) const noexcept override {
    if (address_of(stream) <= cu::legacy_stream) return StreamKind::shared_default;
    return address_of(stream) == cu::per_thread_stream ? StreamKind::per_thread : StreamKind::ordinary;
  }

  std::uint64_t stream_id(NativeStream stream) override {
    std::uint64_t id = 0;
    api_.check(context_->call_for_stream(stream, api_.stream_id, stream, &id), api_.stream_id.name);
    return id + 1;  // CUDA does not rule out zero.
  }

  void check_stream(NativeStream stream) override {
    cu::Handle context = nullptr;
    context_->checked(api_.stream_context, stream, &context);
    if (context != context_->handle()) {
      fail(ErrorCode::invalid_argument, "the stream does not belong to the primary context of {}",
           info().name);
    }
  }

  std::shared_ptr<Fence> make_fence() override { return std::make_shared<CudaFence>(context_); }

  void order_after(NativeStream stream, const std::shared_ptr<const Fence>& fence) override {
    if (const auto* ours = dynamic_cast<const CudaFence*>(fence.get())) {
      if (!ours->is_gone()) context_->checked(api_.stream_wait, stream, ours->event(), 0U);
    } else if (!fence->is_done()) {
      enqueue(stream, [fence] { attempt([&] { fence->wait(); }); });
    }
  }

  void synchronize(NativeStream stream) override {
    if (!is_gone()) context_->checked(api_.stream_synchronize, stream);
  }
  void synchronize_device() override {
    if (!is_gone()) context_->checked(api_.context_synchronize);
  }

  void enqueue(NativeStream stream, Task task) override {
    auto owned = std::make_unique<Task>(std::move(task));
    if (is_gone() || !is_capturing(stream)) {
      context_->checked(api_.launch_host_function, stream, &run_and_delete, owned.get());
      static_cast<void>(owned.release());  // NOLINT(bugprone-unused-return-value)
      return;
    }
    // A captured task runs at every launch, so the graph owns it.
    const std::shared_ptr<Task> shared = std::move(owned);
    when_graph_ends(stream, [shared] {});
    const cu::HostFunction run = [](void* captured) { (*static_cast<Task*>(captured))(); };
    context_->checked(api_.launch_host_function, stream, run, shared.get());
  }

  void fill(NativeStream stream, Range range, std::uint8_t value) override {
    context_->checked(api_.fill, range.address, value, range.bytes, stream);
  }

  void copy(NativeStream stream, const Copy& copy) override {
    if (copy.count == 1) {
      context_->checked(api_.copy, copy.to, copy.from, copy.bytes, stream);
      return;
    }
    const cu::Copy2D rows{.from = {.device = copy.from, .pitch = copy.from_pitch},
                          .to = {.device = copy.to, .pitch = copy.to_pitch},
                          .width_bytes = copy.bytes,
                          .height = copy.count};
    context_->checked(api_.copy_2d, &rows, stream);
  }

  std::shared_ptr<void> allocate_staging(std::size_t bytes) override {
    void* pointer = nullptr;
    context_->checked(api_.host_allocate, &pointer, bytes);
    return {pointer,
            [context = context_](void* owned) { context->quietly(context->api().host_free, owned); }};
  }

  bool is_capturing(NativeStream stream) noexcept override {
    // Every allocation and free asks, so the usual answer comes first.
    int status = cu::capture_status_none;
    if (address_of(stream) > cu::per_thread_stream && !context_->is_known_gone() &&
        api_.is_capturing.call(stream, &status) == cu::success) [[likely]] {
      return status != cu::capture_status_none;
    }
    return is_capturing_in_context(stream);
  }

  std::optional<Capture> capture_of(NativeStream stream) override {
    const auto [id, graph] = capture_info(stream);
    if (graph == nullptr) return std::nullopt;
    return Capture{id, kind_of(stream) == StreamKind::per_thread ? pthread_self() : address_of(stream)};
  }

  void when_graph_ends(NativeStream stream, const Task& ended) override {
    cu::Handle graph = capture_info(stream).second;
    auto owned = std::make_unique<Task>(ended);
    cu::Handle object = nullptr;
    context_->checked(api_.user_object_create, &object, owned.get(), &run_and_delete, 1U,
                      cu::user_object_no_destructor_sync);
    Task* task = owned.release();
    const cu::Result result =
        context_->call(api_.graph_retain, graph, object, 1U, cu::graph_user_object_move);
    if (result != cu::success) {
      *task = [] {};
      context_->quietly(api_.user_object_release, object, 1U);
      api_.check(result, api_.graph_retain.name);
    }
  }

 private:
  [[gnu::noinline]] bool is_capturing_in_context(NativeStream stream) noexcept {
    int status = cu::capture_status_none;
    cu::Result result = cu::success;
    attempt([&] { result = context_->call_for_stream(stream, api_.is_capturing, stream, &status); });
    // While a blocking stream captures, the legacy stream is as unusable as if it did too.
    return result == cu::success ? status != cu::capture_status_none : result == cu::capture_implicit;
  }

  /// The id and graph of an active capture. The graph is null for any other stream.
  std::pair<std::uint64_t, cu::Handle> capture_info(NativeStream stream) {
    int status = cu::capture_status_none;
    std::uint64_t id = 0;
    cu::Handle graph = nullptr;
    const cu::Result result =
        context_->call(api_.capture_info, stream, &status, &id, &graph, nullptr, nullptr);
    return {id, result == cu::success && status == cu::capture_status_active ? graph : nullptr};
  }

  const CudaApi& api_;
  std::shared_ptr<const CudaContext> context_;
  cu::Location on_device_;
  cu::Location on_host_;
};

}  // namespace

std::shared_ptr<Driver> make_cuda_driver(const CudaApi& api, const CudaDevice& device) {
  return std::make_shared<CudaDriver>(api, device);
}

}  // namespace plimsoll::detail
