#include <atomic>
#include <plimsoll/blocking.hpp>

#include "library/device/access.hpp"
#include "library/device/transfers_in_flight.hpp"
#include "library/diagnostics/misuse.hpp"
#include "library/driver/catalog.hpp"
#include "library/driver/host_task_queue.hpp"
#include "support/base/rank.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {
namespace {

/// The calls of deallocate_soon whose frees have not happened yet.
std::atomic<std::size_t> frees_on_their_way{0};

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

void deallocate_soon(Stream& stream, void* pointer) noexcept {
  report_failure([&] {
    DeviceCore& core = Access::core(stream);
    // Once the process is ending, a new thread might outlive the runtime.
    if (core.is_inherited() || core.driver().is_gone()) return;
    ++frees_on_their_way;
    ScopeExit undo{[] { --frees_on_their_way; }};
    const std::uint64_t id = address_of(stream.native());
    auto last = std::make_shared<const Stream>(stream);
    stream = {};
    run_for_stream(&frees_on_their_way, id, [on = std::move(last), pointer] {
      on->device().deallocate(pointer, *on);
      --frees_on_their_way;
    });
    undo.dismiss();
  });
}

}  // namespace plimsoll::detail
