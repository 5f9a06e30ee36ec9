#include "library/driver/opencl/opencl_driver.hpp"

#include <cstring>

#include "library/driver/host/host_copy.hpp"
#include "library/driver/opencl/opencl_arguments.hpp"
#include "library/driver/opencl/opencl_commands.hpp"
#include "library/driver/opencl/opencl_order.hpp"
#include "library/driver/opencl/opencl_queues.hpp"

namespace plimsoll::detail::ocl {
namespace {

class OpenClDriver final : public Driver {
 public:
  OpenClDriver(const Description& description, Handle context, Handle device, Ledger& ledger)
      : Driver{description.info, description.capabilities},
        context_{std::make_shared<Context>(description, context, device)},
        memory_{context_, ledger},
        arguments_{context_},
        turns_{context, description.facts.platform_name},
        default_queue_{queues_.add(context_->make_queue())} {}

  std::size_t free_bytes() override { return memory_.free_bytes(); }
  bool is_gone() noexcept override { return ocl::is_gone(); }

  void take_chunk(Chunk& chunk) override { memory_.take(chunk); }
  void return_chunk(const Chunk& chunk) noexcept override { memory_.give_back(chunk); }
  std::shared_ptr<void> allocate_staging(std::size_t bytes) override {
    return memory_.allocate_staging(bytes);
  }

  ForeignMemory classify(Address address) override { return context_->classify(address); }
  std::shared_ptr<void> reach_host_pages(Range range) override { return arguments_.reach(range); }
  std::shared_ptr<void> bind_argument(void* kernel, unsigned index, Address address,
                                      std::size_t room_bytes) override {
    return arguments_.bind(kernel, index, {address, room_bytes}, territory().find(address));
  }

  NativeStream create_stream() override { return queues_.add(context_->make_queue()); }
  void destroy_stream(NativeStream stream) noexcept override { queues_.remove(*this, stream); }

  NativeStream adopt_stream(void* theirs) override {
    Handle queue = theirs != nullptr ? theirs : default_queue_;
    check_stream(queue);
    return queues_.add(share(queue, api().queue_retain, api().queue_release));
  }
  void release_stream(NativeStream stream) noexcept override { queues_.remove(*this, stream); }

  NativeStream default_stream() override { return default_queue_; }

  StreamKind kind_of(NativeStream stream) const noexcept override {
    if (stream == nullptr || stream == default_queue_) return StreamKind::shared_default;
    StreamKind kind = StreamKind::ordinary;
    attempt([&] { kind = is_unordered(stream) ? StreamKind::unordered : kind; });
    return kind;
  }

  std::uint64_t stream_id(NativeStream stream) override { return queues_.id_of(stream); }

  void check_stream(NativeStream stream) override {
    if (ask<Handle>(api().queue_info, stream, queue_context) != context_->handle()) refuse_stranger("queue");
    if (ask<Handle>(api().queue_info, stream, queue_device) != context_->device()) {
      fail(ErrorCode::invalid_argument, "the queue belongs to another device than {}", info().name);
    }
  }

  std::shared_ptr<Fence> make_fence() override { return std::make_shared<EventFence>(); }

  std::shared_ptr<Fence> wrap_event(void* event) override {
    if (ask<Handle>(api().event_info, event, event_context) != context_->handle()) refuse_stranger("event");
    // Neither a query nor another queue's wait makes a runtime start a command that it has batched.
    if (ask<Int>(api().event_info, event, event_status) == queued) {
      if (auto* home = ask<Handle>(api().event_info, event, event_queue)) checked(api().flush, home);
    }
    return std::make_shared<EventFence>(share(event, api().event_retain, api().event_release));
  }

  void order_after(NativeStream stream, const std::shared_ptr<const Fence>& fence) override {
    turns_.order_after(stream, fence);
  }
  void synchronize(NativeStream stream) override {
    if (!is_gone()) await(end_of(stream));
  }
  void synchronize_device() override {
    if (!is_gone()) queues_.synchronize();
  }

  void enqueue(NativeStream stream, std::function<void()> task) override {
    turns_.enqueue(stream, std::move(task));
  }

  void fill(NativeStream stream, Range range, std::uint8_t value) override {
    if (range.bytes == 0) return;
    const auto chunk = territory().find(range.address);
    if (chunk || classify(range.address) != ForeignMemory::unknown) {
      in_stream_order(stream, [&] { queue_fill(*context_, stream, chunk.value_or(Chunk{}), range, value); });
    } else {
      enqueue(stream, [=] { std::memset(pointer_to(range.address), value, range.bytes); });
    }
  }

  void copy(NativeStream stream, const Copy& copy) override {
    if (copy.total_bytes() == 0) return;
    if (!uses_buffers(context_->model())) {
      in_stream_order(stream, [&] { queue_pointer_copy(*context_, stream, copy); });
      return;
    }
    const Spot to = spot_of(copy.to);
    const Spot from = spot_of(copy.from);
    if (to.buffer != nullptr || from.buffer != nullptr) {
      in_stream_order(stream, [&] { queue_buffer_copy(stream, copy, to, from); });
    } else {
      enqueue(stream, [=] { copy_on_host({&copy, 1}); });
    }
  }

  void prefetch(NativeStream stream, Range range, Affinity to) override {
    if (context_->model() != Model::usm) return;
    in_stream_order(stream, [&] {
      // A runtime may decline the hint.
      quietly(context_->extensions().usm_migrate, stream, pointer_to(range.address), range.bytes,
              to == Affinity::host ? migrate_to_host : 0, 0U, nullptr, nullptr);
    });
  }

 private:
  Spot spot_of(Address address) {
    const auto chunk = territory().find(address);
    return chunk ? context_->spot_in(*chunk, address) : Spot{};
  }

  [[noreturn]] void refuse_stranger(std::string_view what) const {
    fail(ErrorCode::invalid_argument,
         "the {} belongs to another context than {} uses: open the device from a queue of that context", what,
         info().name);
  }

  std::shared_ptr<const Context> context_;
  Memory memory_;
  Arguments arguments_;
  Turns turns_;
  Queues queues_;
  Handle default_queue_;
};

}  // namespace

std::shared_ptr<Driver> make_driver(const Description& description, Handle context, Handle device,
                                    Ledger& ledger) {
  return std::make_shared<OpenClDriver>(description, context, device, ledger);
}

}  // namespace plimsoll::detail::ocl
