#include <atomic>
#include <mutex>
#include <plimsoll/blocking.hpp>
#include <set>

#include "library/device/access.hpp"
#include "library/device/transfers_in_flight.hpp"
#include "library/diagnostics/misuse.hpp"
#include "library/driver/catalog.hpp"
#include "library/driver/host_task_queue.hpp"
#include "library/driver/runtime_task.hpp"
#include "support/base/rank.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {
namespace {

/// The calls of deallocate_soon whose frees have not happened yet.
std::atomic<std::size_t> frees_on_their_way{0};

/// Lists the live blocks that allocate_elements has given to tasks of the runtime's. It is thread-safe.
class TaskElements {
 public:
  static TaskElements& of_process() {
    static auto& elements = *new TaskElements;  // It outlives the program's globals.
    return elements;
  }

  void add(void* pointer) {
    const std::lock_guard lock{mutex_};
    pointers_.insert(pointer);
    is_empty_ = false;
  }
  /// Returns false if the block was not listed.
  bool remove(void* pointer) {
    if (is_empty_) return false;
    const std::lock_guard lock{mutex_};
    const bool was_listed = pointers_.erase(pointer) != 0;
    is_empty_ = pointers_.empty();
    return was_listed;
  }

 private:
  std::mutex mutex_;
  std::set<void*> pointers_;
  std::atomic<bool> is_empty_{true};
};

/// Frees on a thread of Plimsoll's, so that the caller takes no lock of the heap's.
void deallocate_soon(const Stream& stream, void* pointer) {
  ++frees_on_their_way;
  ScopeExit undo{[] { --frees_on_their_way; }};
  run_for_stream(&frees_on_their_way, address_of(stream.native()), [on = stream, pointer]() mutable {
    on.device().deallocate(pointer, on);
    --frees_on_their_way;
    // The stream's end records fences, and the task must not be kept waiting behind those.
    acts_for_runtime_task = true;
    on = {};
    acts_for_runtime_task = false;
  });
  undo.dismiss();
}

/// A free gets its fence only when somebody wants the memory. For a task in the same queue that is too late,
/// as the fence would be behind it. So this records one whenever a sizeable amount has been freed.
void fence_frees_in_time(DeviceCore& core, const Stream& stream, std::size_t bytes) {
  constexpr std::size_t bytes_per_fence = std::size_t{1} << 20U;
  static std::atomic<std::size_t> freed_bytes{0};
  if ((freed_bytes.fetch_add(bytes) % bytes_per_fence) + bytes < bytes_per_fence) return;
  const auto timeline = core.activate(Access::ref(stream)).timeline;
  timeline->fence(timeline->open_epoch());
}

/// Another rank, through MPI, or another card may be handed the memory. Legacy IPC, the program's own peer
/// access and copies between cards without it all need plain allocations.
bool has_peers() {
  static const bool has = [] {
    const auto rank = launched_rank();
    return (rank && rank->count != 1) || attempt([] { resolve_device("cuda:1"); });
  }();
  return has;
}

}  // namespace

void* allocate_ready(const Device& device, std::size_t bytes, AllocateOptions options) {
  const UnwindGuard guard;
  DeviceCore& core = Access::core(device);
  if (options.kind == MemoryKind::device && core.driver().info().maps_pages && has_peers())
    options.kind = MemoryKind::shareable;
  if (frees_on_their_way != 0 && options.timeout.count() == 0) options.timeout = std::chrono::seconds{1};
  return pointer_to(core.allocate_at_once(bytes, options));
}

void wait_for_all_work(const Device& device) {
  Access::core(device).refuse_after_fork();
  Access::core(device).driver().wait_for_all_work();
}

void deallocate_blocking(const Device& device, void* pointer) noexcept {
  if (pointer == nullptr) return;
  // A device that has failed runs nothing more.
  attempt([&] { wait_for_all_work(device); });
  deallocate_unused(device, pointer);
}

void deallocate_unused(const Device& device, void* pointer) noexcept {
  if (pointer == nullptr) return;
  report_failure([&] {
    DeviceCore& core = Access::core(device);
    if (!core.is_inherited()) core.deallocate_after(address_of(pointer), SyncPoints{});
  });
}

void* allocate_elements(const Device& device, std::size_t bytes, const AllocateOptions& options) {
  void* const pointer = allocate_ready(device, bytes, options);
  if (pointer != nullptr && is_in_runtime_task()) attempt([&] { TaskElements::of_process().add(pointer); });
  return pointer;
}

void deallocate_elements(const Device& device, const Stream& stream, void* pointer,
                         std::size_t bytes) noexcept {
  report_failure([&] {
    DeviceCore& core = Access::core(device);
    if (pointer == nullptr || core.is_inherited()) return;
    const bool is_of_task = TaskElements::of_process().remove(pointer);
    if (!stream || core.driver().is_gone() || (is_of_task && is_in_runtime_task())) {
      deallocate_unused(device, pointer);
    } else if (is_in_runtime_task()) {
      deallocate_soon(stream, pointer);
    } else {
      device.deallocate(pointer, stream);
      fence_frees_in_time(core, stream, bytes);
    }
  });
}

}  // namespace plimsoll::detail
