#include "library/driver/host/host_driver.hpp"

#include <atomic>
#include <cstring>
#include <map>

#include "library/driver/host/host_copy.hpp"
#include "library/driver/host_task_queue.hpp"
#include "library/driver/ipc.hpp"
#include "library/driver/pages.hpp"
#include "support/base/error.hpp"
#include "support/os/machine.hpp"
#include "support/os/memory_file.hpp"
#include "support/os/pages.hpp"

// These exist when the program runs under AddressSanitizer, however this library was built.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void __asan_poison_memory_region(const volatile void*, std::size_t);
[[gnu::weak, gnu::visibility("default")]] void __asan_unpoison_memory_region(const volatile void*,
                                                                             std::size_t);
}
// NOLINTEND(readability-identifier-naming)

namespace plimsoll::detail {
namespace {

/// The handle of a shareable chunk points to this.
using SharedFile = std::shared_ptr<const os::MemoryFile>;

/// A NativeStream of the host device points to this.
struct HostStream {
  static inline std::atomic<std::uint64_t> last_id{0};
  std::shared_ptr<HostTaskQueue> queue = std::make_shared<HostTaskQueue>();
  std::uint64_t id = ++last_id;

  HostStream() = default;
  HostStream(const HostStream&) = delete;
  HostStream& operator=(const HostStream&) = delete;
  ~HostStream() { queue->close(); }
};

const std::shared_ptr<HostTaskQueue>& queue_of(NativeStream stream) {
  return static_cast<HostStream*>(stream)->queue;
}

struct QueuePoint {
  std::shared_ptr<const HostTaskQueue> queue;
  std::uint64_t position = 0;

  [[nodiscard]] bool is_done() const { return !queue || queue->has_reached(position); }
  void wait() const {
    if (queue) queue->wait_for(position);
  }
};

QueuePoint end_of(NativeStream stream) { return {queue_of(stream), queue_of(stream)->end()}; }

class HostFence final : public Fence {
 public:
  void record(NativeStream stream) override { point_ = end_of(stream); }
  [[nodiscard]] bool is_done() const override { return point_.is_done(); }
  void wait() const override { point_.wait(); }
  [[nodiscard]] const QueuePoint& point() const noexcept { return point_; }

 private:
  QueuePoint point_;
};

DeviceInfo describe(std::string name, bool map_pages) {
  return {.name = std::move(name),
          .vendor = "host",
          .product = "system memory",
          .total_bytes = os::total_memory_bytes(),
          .page_bytes = os::large_page_bytes,
          .maps_pages = map_pages,
          .host_accessible = true,
          .shares_host_memory = true,
          .uses_host_pointers = true,
          .memory_model = "host pages",
          // Here the processor is the device, so any page keeps the promises of pinned and of managed memory.
          .kinds = {MemoryKind::device, MemoryKind::pinned, MemoryKind::managed, MemoryKind::shareable}};
}

class HostDriver : public Driver, public Pages, public Ipc {
 public:
  HostDriver(const std::string& name, bool map_pages, bool can_alias = true)
      : Driver{describe(name, map_pages),
               {.aliases_pages = map_pages && can_alias,
                .overcommits = true,
                .runs_host_code = true,
                .math_backend = name == system_name ? MathBackend::none : MathBackend::host}},
        Pages{this} {
    provide({.pages = this, .ipc = this});
  }

  std::size_t free_bytes() override { return os::available_memory_bytes(); }

  Address take_addresses(std::size_t bytes, std::size_t alignment) override {
    return os::reserve_addresses(bytes, alignment);
  }
  void return_addresses(Range range) noexcept override { os::free_addresses(range); }
  PageHandle create_page(std::size_t bytes, PageKind /*kind*/) override { return pages_.create_page(bytes); }
  void release_page(PageHandle page, std::size_t bytes) noexcept override {
    pages_.release_page(page, bytes);
  }
  void map(Range range, PageHandle page) override { pages_.map(range, page); }

  void unmap(Range range) noexcept override {
    clear_poison(range);
    os::unmap(range);
  }

  void take_chunk(Chunk& chunk) override {
    if (chunk.kind.memory != MemoryKind::shareable) {
      chunk.range.address = os::allocate_pages(chunk.range.bytes);
      return;
    }
    auto file = std::make_unique<SharedFile>(std::make_shared<const os::MemoryFile>(chunk.range.bytes));
    chunk.range.address = os::map_whole(*file);
    chunk.handle = file.release();
  }
  void return_chunk(const Chunk& chunk) noexcept override {
    clear_poison(chunk.range);
    os::free_addresses(chunk.range);
    delete static_cast<SharedFile*>(chunk.handle);
  }

  IpcHandle export_chunk(const Chunk& chunk) override {
    if (chunk.handle == nullptr) {
      fail(ErrorCode::unsupported, "the block is private memory of {}: allocate it as MemoryKind::shareable",
           info().name);
    }
    return (*static_cast<const SharedFile*>(chunk.handle))->name();
  }
  std::shared_ptr<void> import_chunk(const IpcHandle& handle, std::size_t bytes) override {
    return {pointer_to(os::map_whole(std::make_shared<const os::MemoryFile>(handle, bytes))),
            [bytes](void* pointer) { os::free_addresses({address_of(pointer), bytes}); }};
  }

  void commit(Range range) override { os::commit(range); }
  void set_poisoned(Range range, bool poisoned) noexcept override {
    if (__asan_poison_memory_region == nullptr) return;
    has_poisoned_ = true;
    (poisoned ? __asan_poison_memory_region : __asan_unpoison_memory_region)(pointer_to(range.address),
                                                                             range.bytes);
  }

  NativeStream create_stream() override {
    auto stream = std::make_unique<HostStream>();
    NativeStream handle = stream.get();
    const std::lock_guard lock{mutex_};
    streams_.emplace(handle, std::move(stream));
    return handle;
  }

  void destroy_stream(NativeStream stream) noexcept override {
    const std::lock_guard lock{mutex_};
    std::erase_if(retired_, [](const QueuePoint& end) { return end.is_done(); });
    attempt([&] { retired_.push_back(end_of(stream)); });
    streams_.erase(stream);
  }

  NativeStream default_stream() override { return &default_stream_; }
  StreamKind kind_of(NativeStream stream) const noexcept override {
    return stream == nullptr || stream == &default_stream_ ? StreamKind::shared_default
                                                           : StreamKind::ordinary;
  }
  std::uint64_t stream_id(NativeStream stream) override { return static_cast<HostStream*>(stream)->id; }

  void check_stream(NativeStream stream) override {
    const std::lock_guard lock{mutex_};
    if (stream != &default_stream_ && !streams_.contains(stream)) {
      fail(ErrorCode::invalid_argument, "the stream does not belong to {}", info().name);
    }
  }

  std::shared_ptr<Fence> make_fence() override { return std::make_shared<HostFence>(); }

  void order_after(NativeStream stream, const std::shared_ptr<const Fence>& fence) override {
    if (fence->is_done()) return;
    if (const auto* ours = dynamic_cast<const HostFence*>(fence.get())) {
      enqueue(stream, [point = ours->point()] { point.wait(); });
    } else {
      // If the other device has failed, its work is over too.
      enqueue(stream, [fence] { attempt([&] { fence->wait(); }); });
    }
  }

  void synchronize(NativeStream stream) override { end_of(stream).wait(); }

  void synchronize_device() override {
    std::unique_lock lock{mutex_};
    std::vector<QueuePoint> ends = retired_;
    ends.push_back(end_of(&default_stream_));
    for (const auto& [handle, stream] : streams_) ends.push_back(end_of(handle));
    lock.unlock();
    for (const QueuePoint& end : ends) end.wait();
  }

  void enqueue(NativeStream stream, std::function<void()> task) override {
    queue_of(stream)->push(std::move(task));
  }
  void fill(NativeStream stream, Range range, std::uint8_t value) override {
    run_in_order(stream, range.bytes, [=] { std::memset(pointer_to(range.address), value, range.bytes); });
  }
  void copy(NativeStream stream, const Copy& copy) override {
    run_in_order(stream, copy.total_bytes(), [=] { copy_on_host({&copy, 1}); });
  }
  bool gather(NativeStream stream, std::span<const Copy> copies) override {
    enqueue(stream, [list = std::vector(copies.begin(), copies.end())] { copy_on_host(list); });
    return true;
  }

 private:
  template <class Task>
  void run_in_order(NativeStream stream, std::size_t bytes, const Task& task) {
    if (bytes > most_bytes_of_short_work || !queue_of(stream)->run_if_idle(std::cref(task)))
      enqueue(stream, task);
  }

  void clear_poison(Range range) noexcept {
    if (has_poisoned_) set_poisoned(range, false);
  }

  os::PageStore pages_;
  std::atomic<bool> has_poisoned_{false};
  HostStream default_stream_;
  std::mutex mutex_;
  std::map<NativeStream, std::unique_ptr<HostStream>> streams_;
  /// These are the ends of destroyed streams, which may still be working.
  std::vector<QueuePoint> retired_;
};

/// A page is nothing but its mapping, so it can be neither aliased nor moved with its contents.
class PrivatePageDriver final : public HostDriver {
 public:
  PrivatePageDriver() : HostDriver{std::string{system_name}, true, false} {}

  PageHandle create_page(std::size_t /*bytes*/, PageKind /*kind*/) override { return 0; }
  void release_page(PageHandle /*page*/, std::size_t /*bytes*/) noexcept override {}
  void map(Range range, PageHandle /*page*/) override { os::map_private(range); }
};

}  // namespace

void list_host_devices(DeviceList& list) { list.devices.push_back(describe("host:0", true)); }

std::shared_ptr<Driver> open_host_device(unsigned index, bool map_pages) {
  return std::make_shared<HostDriver>(fmt::format("host:{}", index), map_pages);
}

bool run_if_idle(Driver& driver, NativeStream stream, const std::function<void()>& task) noexcept {
  return dynamic_cast<HostDriver*>(&driver) != nullptr && queue_of(stream)->run_if_idle(task);
}

std::shared_ptr<Driver> open_private_system_device() { return std::make_shared<PrivatePageDriver>(); }

std::shared_ptr<Driver> open_system_device() {
  return std::make_shared<HostDriver>(std::string{system_name}, true);
}

}  // namespace plimsoll::detail
