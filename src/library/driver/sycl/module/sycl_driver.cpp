#include <map>
#include <mutex>
#include <sycl/usm.hpp>
#include <vector>

#include "library/driver/command_groups.hpp"
#include "library/driver/peers.hpp"
#include "library/driver/retired_queues.hpp"
#include "library/driver/sycl/module/sycl_fence.hpp"
#include "library/driver/sycl/module/sycl_pages.hpp"
#include "library/driver/sycl/module/sycl_place.hpp"
#include "library/driver/sycl/module/sycl_queue.hpp"
#include "library/driver/sycl/module/sycl_usm.hpp"

namespace plimsoll::detail {
namespace {

/// The queues that one driver has created or adopted. Equal queues share an entry. Thread-safe.
class SyclQueueTable {
 public:
  NativeStream add(std::shared_ptr<SyclQueue> queue) {
    const std::lock_guard lock{mutex_};
    return insert(std::move(queue));
  }

  NativeStream adopt(const sycl::queue& theirs) {
    const std::lock_guard lock{mutex_};
    for (auto& [handle, entry] : entries_) {
      if (*entry.queue != theirs) continue;
      ++entry.uses;
      return handle;
    }
    return insert(sycl_runtime::own<SyclQueue>(theirs));
  }

  /// Undoes one add or adopt. Returns the queue if that was its last use.
  std::shared_ptr<SyclQueue> drop(NativeStream stream) noexcept {
    const std::lock_guard lock{mutex_};
    const auto found = entries_.find(stream);
    if (found == entries_.end() || --found->second.uses != 0) return nullptr;
    return std::move(entries_.extract(found).mapped().queue);
  }

  /// Null for a queue that is not, by its address, one of these.
  [[nodiscard]] std::shared_ptr<SyclQueue> find(NativeStream stream) const {
    const std::lock_guard lock{mutex_};
    const auto found = entries_.find(stream);
    return found == entries_.end() ? nullptr : found->second.queue;
  }

  [[nodiscard]] std::vector<std::shared_ptr<SyclQueue>> all() const {
    const std::lock_guard lock{mutex_};
    std::vector<std::shared_ptr<SyclQueue>> queues;
    queues.reserve(entries_.size());
    for (const auto& [handle, entry] : entries_) queues.push_back(entry.queue);
    return queues;
  }

 private:
  struct Entry {
    std::shared_ptr<SyclQueue> queue;
    std::size_t uses = 1;
  };

  NativeStream insert(std::shared_ptr<SyclQueue> queue) {
    NativeStream handle = queue->handle();
    entries_.emplace(handle, Entry{std::move(queue)});
    return handle;
  }

  mutable std::mutex mutex_;
  std::map<NativeStream, Entry> entries_;
};

class SyclDriver final : public Driver, public Pages, public Peers, public CommandGroups {
 public:
  SyclDriver(SharedPlace place, DeviceInfo description, Capabilities abilities)
      : Driver{std::move(description), std::move(abilities)}, Pages{this}, place_{std::move(place)} {
    provide({.pages = this, .peers = this, .command_groups = this});
    queues_.add(default_queue_);
  }

  std::size_t free_bytes() override { return usm_.free_bytes(); }
  bool is_gone() noexcept override { return sycl_runtime::is_gone(); }

  Address take_addresses(std::size_t bytes, std::size_t alignment) override {
    return pages_.reserve(bytes, std::max(alignment, info().page_bytes));
  }
  void return_addresses(Range range) noexcept override { pages_.unreserve(range.address); }

  PageHandle create_page(std::size_t bytes, PageKind /*kind*/) override {
    const PageHandle page = pages_.create(bytes);
    usm_.note_taken(bytes);
    return page;
  }
  void release_page(PageHandle page, std::size_t bytes) noexcept override {
    SyclPages::release(page);
    usm_.note_returned(bytes);
  }
  void map(Range range, PageHandle page) override { pages_.map(range, page); }
  void unmap(Range range) noexcept override { pages_.unmap(range); }

  void take_chunk(Chunk& chunk) override {
    chunk.range.address = usm_.allocate(chunk.range.bytes, chunk.kind.memory);
    if (chunk.kind.memory == MemoryKind::managed) usm_.advise(chunk, *idle_queue_);
  }
  void return_chunk(const Chunk& chunk) noexcept override { usm_.free(chunk.range, chunk.kind.memory); }
  ForeignMemory classify(Address address) override { return usm_.classify(address); }

  std::shared_ptr<void> allocate_staging(std::size_t bytes) override {
    if (!info().has(MemoryKind::pinned)) return Driver::allocate_staging(bytes);
    return {pointer_to(usm_.allocate(bytes, MemoryKind::pinned)), [place = place_](void* owned) {
              sycl_runtime::quietly([&] { sycl::free(owned, place->context); });
            }};
  }

  NativeStream create_stream() override { return queues_.add(SyclQueue::create(*place_)); }
  void destroy_stream(NativeStream stream) noexcept override { release_stream(stream); }

  NativeStream adopt_stream(void* theirs) override {
    if (theirs == nullptr) theirs = default_stream();
    if (theirs != default_stream()) refuse_second_libsycl();
    check_stream(theirs);
    return sycl_runtime::checked("adopt a queue",
                                 [&] { return queues_.adopt(*static_cast<const sycl::queue*>(theirs)); });
  }
  void release_stream(NativeStream stream) noexcept override {
    if (is_gone()) return;
    if (auto last = queues_.drop(stream)) retired_.add(*this, stream, std::move(last));
  }

  // There is no is_idle, as DPC++ 2025.3 cannot safely say whether a queue is empty: see SyclBarriers.

  NativeStream default_stream() override { return default_queue_->handle(); }

  // These three may be given a queue of the caller's that has not been adopted.
  StreamKind kind_of(NativeStream stream) const noexcept override {
    if (stream == nullptr || stream == default_queue_->handle()) return StreamKind::shared_default;
    bool is_ordered = true;
    sycl_runtime::quietly([&] { is_ordered = static_cast<const sycl::queue*>(stream)->is_in_order(); });
    return is_ordered ? StreamKind::ordinary : StreamKind::unordered;
  }
  std::uint64_t stream_id(NativeStream stream) override {
    const auto known = stream == nullptr ? default_queue_ : queues_.find(stream);
    return known ? known->id() : 0;
  }
  void check_stream(NativeStream stream) override {
    if (stream == nullptr) return;
    const auto& theirs = *static_cast<const sycl::queue*>(stream);
    if (!sycl_runtime::checked("examine a queue", [&] {
          return theirs.get_context() == place_->context && theirs.get_device() == place_->device;
        })) {
      fail(ErrorCode::invalid_argument,
           "the queue has another device or context than this {}: open the device from the queue",
           info().name);
    }
  }

  std::shared_ptr<Fence> make_fence() override {
    return std::make_shared<SyclFence>(place_, default_queue_, idle_queue_);
  }

  std::shared_ptr<Fence> fence_own_work(NativeStream stream) override {
    auto fence = queue(stream).fence_last_command(place_);
    return fence ? fence : Driver::fence_own_work(stream);
  }

  std::shared_ptr<Fence> wrap_event(void* event) override {
    if (event == nullptr) fail(ErrorCode::invalid_argument, "the event is null");
    if (is_gone()) return make_fence();
    auto copy = sycl_runtime::own<sycl::event>(*static_cast<const sycl::event*>(event));
    return std::make_shared<SyclFence>(place_, default_queue_, idle_queue_, std::move(copy));
  }

  void order_after(NativeStream stream, const std::shared_ptr<const Fence>& fence) override {
    if (is_gone() || fence->is_done()) return;
    const auto* ours = dynamic_cast<const SyclFence*>(fence.get());
    if (ours == nullptr) {
      // If the other device has failed, its work is over too.
      enqueue(stream, [fence] { attempt([&] { fence->wait(); }); });
    } else if (const SyclEvent event = ours->event(); event && ours->place()->context == place_->context) {
      queue(stream).hold_until(*event);
      queue(stream).seal(event);
    } else {
      // Left to the runtime, a wait across contexts would occupy its one thread for host_tasks.
      enqueue(stream, [event, place = ours->place()] { attempt([&] { wait_for(event, place.get()); }); });
    }
  }

  void synchronize(NativeStream stream) override {
    if (is_gone()) return;
    queue(stream).finish(*place_);
    queue(stream).report_failure();
  }

  void synchronize_device() override {
    if (is_gone()) return;
    const auto queues = queues_.all();
    for (const auto& each : queues) wait_for(each->mark(), place_.get());
    retired_.wait();
    for (const auto& each : queues) each->report_failure();
  }

  void enqueue(NativeStream stream, std::function<void()> task) override {
    run_on_host(queue(stream), std::move(task));
  }

  void fill(NativeStream stream, Range range, std::uint8_t value) override {
    queue(stream).in_order("queue a fill", [&](sycl::queue& on, const auto& after) {
      return on.memset(pointer_to(range.address), value, range.bytes, after);
    });
  }

  // On some backends ext_oneapi_memcpy2d is a kernel, and this module is built without a device compiler.
  void copy(NativeStream stream, const Copy& copy) override {
    if (copy.total_bytes() == 0) return;
    queue(stream).in_order("queue a copy", [&](sycl::queue& on, const auto& after) {
      const auto copy_row = [&](std::size_t index) {
        const Copy row = copy.rows(index, 1);
        return on.memcpy(pointer_to(row.to), pointer_to(row.from), row.bytes, after);
      };
      for (std::size_t index = 0; index + 1 < copy.count; ++index) copy_row(index);
      return copy_row(copy.count - 1);
    });
  }

  bool connect(Driver& peer) override {
    const auto* other = dynamic_cast<const SyclDriver*>(&peer);
    if (other == nullptr || other->place_->context != place_->context) return false;
    sycl::device device = place_->device;
    bool is_reachable = device == other->place_->device;
    if (is_reachable) return true;
    // Enabling throws if it has been done before, which changes nothing.
    sycl_runtime::quietly([&] {
      is_reachable = device.ext_oneapi_can_access_peer(other->place_->device);
      if (is_reachable) device.ext_oneapi_enable_peer_access(other->place_->device);
    });
    return is_reachable;
  }
  void copy_with_peer(NativeStream stream, const Copy& rows, Driver& /*to*/, Driver& /*from*/) override {
    copy(stream, rows);
  }

  void prefetch(NativeStream stream, Range range, Affinity to) override {
    if (to != Affinity::device) return;  // SYCL 2020 prefetches in this direction only.
    queue(stream).in_order("queue a prefetch", [&](sycl::queue& on, const auto& after) {
      return on.prefetch(pointer_to(range.address), range.bytes, after);
    });
  }

  void expect_group(bool is_expected) noexcept override { sycl_runtime::is_group_expected = is_expected; }
  void offer_end(void* stream, void* event) noexcept override {
    offered_end = {stream, static_cast<const sycl::event*>(event)};
  }
  void record_soon(Fence& fence, void* stream, bool is_for_task) override {
    static_cast<SyclFence&>(fence).record_soon(stream, is_for_task);
  }
  void refuse_unexpected_group() override {
    if (!is_gone()) idle_queue_->refuse_unexpected_group("open a view");
  }

 private:
  SyclQueue& queue(NativeStream stream) const noexcept { return queue_behind(stream, *default_queue_); }

  SharedPlace place_;
  SyclUsm usm_{place_, info()};
  SyclPages pages_{place_};
  std::shared_ptr<SyclQueue> default_queue_ = SyclQueue::create(*place_);
  /// It takes advice and probes, which must never wait for a stream's work.
  std::shared_ptr<SyclQueue> idle_queue_ = SyclQueue::create(*place_);
  SyclQueueTable queues_;
  RetiredQueues retired_;
};

}  // namespace

std::shared_ptr<Driver> make_sycl_driver(SharedPlace place, DeviceInfo info, Capabilities capabilities) {
  capabilities.measures_free_memory = SyclUsm::measure_free_bytes(place->device).has_value();
  // While a host task is pending, DPC++ lets a program's copies and fills pass an out-of-order queue's
  // barriers.
  capabilities.barriers_hold_all_work = false;
  // On a processor oneMKL queues host tasks, and DPC++ takes time in the cube of how many are pending.
  capabilities.slows_with_queue_depth = !info.is_gpu;
  auto driver = std::make_shared<SyclDriver>(std::move(place), std::move(info), std::move(capabilities));
  sycl_runtime::finish_at_exit(driver);
  return driver;
}

}  // namespace plimsoll::detail
