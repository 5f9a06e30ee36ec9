#include "library/driver/opencl/opencl_driver.hpp"

#include <atomic>
#include <cstring>
#include <map>
#include <mutex>

#include "library/driver/host/host_copy.hpp"
#include "library/driver/opencl/opencl_arguments.hpp"
#include "library/driver/opencl/opencl_context.hpp"
#include "library/driver/opencl/opencl_order.hpp"
#include "library/driver/opencl/opencl_svm.hpp"
#include "library/driver/retired_queues.hpp"

namespace plimsoll::detail::ocl {
namespace {

/// The queues that a driver uses, its own and its caller's alike. Thread-safe.
class Queues {
 public:
  /// Counts one more use.
  cl_command_queue add(const Owned<cl_command_queue>& queue) {
    static std::atomic<std::uint64_t> last_id{0};
    const std::lock_guard lock{mutex_};
    Entry& entry = entries_[queue.get()];
    if (entry.use_count == 0) entry = {queue, ++last_id};
    ++entry.use_count;
    return queue.get();
  }

  /// Undoes one add. It does not wait.
  void remove(Driver& driver, cl_command_queue queue) noexcept {
    if (is_gone()) return;
    const std::lock_guard lock{mutex_};
    const auto entry = entries_.find(queue);
    if (entry == entries_.end() || --entry->second.use_count != 0) return;
    // Under the lock, so that synchronize finds the queue in one place or the other.
    retired_.add(driver, queue, std::move(entry->second.queue));
    entries_.erase(entry);
  }

  /// Zero for a queue that is not in use.
  [[nodiscard]] std::uint64_t id_of(cl_command_queue queue) const {
    const std::lock_guard lock{mutex_};
    const auto entry = entries_.find(queue);
    return entry == entries_.end() ? 0 : entry->second.id;
  }

  /// Waits for removed queues too.
  void synchronize() const {
    std::unique_lock lock{mutex_};
    const auto entries = entries_;
    lock.unlock();
    std::vector<Owned<cl_event>> ends;
    ends.reserve(entries.size());
    for (const auto& [queue, entry] : entries) ends.push_back(end_of(queue));
    for (const Owned<cl_event>& end : ends) await(end);
    retired_.wait();
  }

 private:
  struct Entry {
    Owned<cl_command_queue> queue;
    std::uint64_t id = 0;
    std::size_t use_count = 0;
  };

  /// Taken before the lock of retired_.
  mutable std::mutex mutex_;
  std::map<cl_command_queue, Entry> entries_;
  RetiredQueues retired_;
};

class OpenClDriver final : public Driver, public SharedSpace {
 public:
  OpenClDriver(const Description& description, cl_context context, cl_device_id device, HeldBytes& held)
      : Driver{description.info, description.capabilities},
        context_{std::make_shared<Context>(description, context, device)},
        memory_{context_, held},
        arguments_{context_},
        host_tasks_{context, description.facts.platform_name},
        default_queue_{queues_.add(context_->make_queue())} {
    provide({.shared_space = this});
  }

  std::size_t free_bytes() override { return memory_.free_bytes(); }
  bool is_gone() noexcept override { return ocl::is_gone(); }

  void take_chunk(Chunk& chunk) override { memory_.take(chunk); }
  void return_chunk(const Chunk& chunk) noexcept override { memory_.give_back(chunk); }
  std::shared_ptr<void> allocate_staging(std::size_t bytes) override {
    return memory_.allocate_staging(bytes);
  }

  ForeignMemory classify(Address address) override {
    const SvmRange* shared = SvmRange::find(address);
    if (shared == nullptr) return context_->classify(address);
    if (shared->side() == Affinity::host) return ForeignMemory::unknown;
    return shared->belongs_to(*context_) ? ForeignMemory::device : ForeignMemory::other_device;
  }

  bool can_share(const Driver& member, std::size_t bytes, SharingRule rule) const override {
    const auto* other = dynamic_cast<const OpenClDriver*>(&member);
    return other != nullptr && other->context_->handle() == context_->handle() &&
           SvmRange::suits(*other->context_, bytes, rule);
  }
  std::unique_ptr<SharedAllocation> allocate_shared(std::size_t bytes, SharingRule rule) override {
    return std::make_unique<SvmRange>(context_, bytes, rule);
  }

  std::shared_ptr<void> reach_host_pages(Range range) override { return arguments_.reach(range); }
  std::shared_ptr<void> bind_argument(void* kernel, unsigned index, Address address,
                                      std::size_t room_bytes) override {
    return arguments_.bind(static_cast<cl_kernel>(kernel), index, {address, room_bytes},
                           allocations().find(address));
  }

  NativeStream create_stream() override { return queues_.add(context_->make_queue()); }
  void destroy_stream(NativeStream stream) noexcept override { queues_.remove(*this, as_queue(stream)); }

  NativeStream adopt_stream(void* theirs) override {
    cl_command_queue queue = theirs != nullptr ? as_queue(theirs) : default_queue_;
    check_stream(queue);
    return queues_.add(share(queue, api().clRetainCommandQueue, api().clReleaseCommandQueue));
  }
  void release_stream(NativeStream stream) noexcept override { queues_.remove(*this, as_queue(stream)); }

  NativeStream default_stream() override { return default_queue_; }

  StreamKind kind_of(NativeStream stream) const noexcept override {
    if (stream == nullptr || stream == default_queue_) return StreamKind::shared_default;
    StreamKind kind = StreamKind::ordinary;
    attempt([&] { kind = is_unordered(as_queue(stream)) ? StreamKind::unordered : kind; });
    return kind;
  }

  std::uint64_t stream_id(NativeStream stream) override { return queues_.id_of(as_queue(stream)); }

  void check_stream(NativeStream stream) override {
    if (ask<cl_context>(api().clGetCommandQueueInfo, as_queue(stream), CL_QUEUE_CONTEXT) !=
        context_->handle())
      refuse_other_context("queue");
    if (ask<cl_device_id>(api().clGetCommandQueueInfo, as_queue(stream), CL_QUEUE_DEVICE) !=
        context_->device()) {
      fail(ErrorCode::invalid_argument, "the queue belongs to another device than {}", info().name);
    }
  }

  std::shared_ptr<Fence> make_fence() override { return std::make_shared<EventFence>(); }

  std::shared_ptr<Fence> wrap_event(void* theirs) override {
    auto* const event = static_cast<cl_event>(theirs);
    if (ask<cl_context>(api().clGetEventInfo, event, CL_EVENT_CONTEXT) != context_->handle())
      refuse_other_context("event");
    // Neither a query nor another queue's wait makes a runtime start a command that it has batched.
    if (ask<cl_int>(api().clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS) == CL_QUEUED) {
      if (auto* home = ask<cl_command_queue>(api().clGetEventInfo, event, CL_EVENT_COMMAND_QUEUE))
        checked(api().clFlush, home);
    }
    return std::make_shared<EventFence>(share(event, api().clRetainEvent, api().clReleaseEvent));
  }

  void order_after(NativeStream stream, const std::shared_ptr<const Fence>& fence) override {
    host_tasks_.order_after(as_queue(stream), fence);
  }
  void synchronize(NativeStream stream) override {
    if (!is_gone()) await(end_of(as_queue(stream)));
  }
  void synchronize_device() override {
    if (!is_gone()) queues_.synchronize();
  }

  void enqueue(NativeStream stream, std::function<void()> task) override {
    host_tasks_.enqueue(as_queue(stream), std::move(task));
  }

  void fill(NativeStream stream, Range range, std::uint8_t value) override {
    if (range.bytes == 0) return;
    const auto chunk = allocations().find(range.address);
    if (chunk || classify(range.address) != ForeignMemory::unknown) {
      in_stream_order(as_queue(stream), [&] {
        queue_fill(*context_, as_queue(stream), chunk.value_or(Chunk{}), range, value);
      });
    } else {
      enqueue(stream, [=] { std::memset(pointer_to(range.address), value, range.bytes); });
    }
  }

  void copy(NativeStream stream, const Copy& copy) override {
    if (copy.total_bytes() == 0) return;
    if (!uses_buffers(context_->model())) {
      in_stream_order(as_queue(stream), [&] { queue_pointer_copy(*context_, as_queue(stream), copy); });
      return;
    }
    const Location to = location_of(copy.to);
    const Location from = location_of(copy.from);
    if (to.buffer != nullptr || from.buffer != nullptr) {
      in_stream_order(as_queue(stream), [&] { queue_buffer_copy(as_queue(stream), copy, to, from); });
    } else {
      enqueue(stream, [=] { copy_on_host({&copy, 1}); });
    }
  }

  void prefetch(NativeStream stream, Range range, Affinity to) override {
    if (context_->model() != Model::usm) return;
    in_stream_order(as_queue(stream), [&] {
      // A runtime may decline the hint.
      quietly(context_->extensions().clEnqueueMigrateMemINTEL, as_queue(stream), pointer_to(range.address),
              range.bytes, to == Affinity::host ? CL_MIGRATE_MEM_OBJECT_HOST : 0, 0U, nullptr, nullptr);
    });
  }

 private:
  Location location_of(Address address) {
    const auto chunk = allocations().find(address);
    return chunk ? context_->location_in(*chunk, address) : Location{};
  }

  [[noreturn]] void refuse_other_context(std::string_view what) const {
    fail(ErrorCode::invalid_argument,
         "the {} belongs to another context than {} uses: open the device from a queue of that context", what,
         info().name);
  }

  std::shared_ptr<const Context> context_;
  Memory memory_;
  Arguments arguments_;
  HostTasks host_tasks_;
  Queues queues_;
  cl_command_queue default_queue_;
};

}  // namespace

std::shared_ptr<Driver> make_driver(const Description& description, cl_context context, cl_device_id device,
                                    HeldBytes& held) {
  return std::make_shared<OpenClDriver>(description, context, device, held);
}

}  // namespace plimsoll::detail::ocl
