#include "library/driver/cuda/cuda_waits.hpp"

#include <atomic>

#include "library/driver/host_task_queue.hpp"
#include "support/base/scope_exit.hpp"
#include "support/os/machine.hpp"
#include "support/os/pages.hpp"

namespace plimsoll::detail {

bool CudaWaits::hold_back(NativeStream stream, std::uint64_t stream_id,
                          const std::shared_ptr<const Fence>& fence) {
  const auto& wait = context_->api().stream_wait_value;
  const std::optional<Counter> counter = wait ? take() : std::nullopt;
  if (!counter) return false;
  // The task comes first, so that no failure can leave the stream waiting for ever.
  run_for_stream(this, stream_id, [this, fence, taken = *counter] {
    attempt([&] { fence->wait(); });
    attempt([&] { raise_and_return(taken); });
  });
  return context_->call(wait, stream, counter->on_device, counter->value, cu::wait_until_at_least) ==
         cu::success;
}

std::optional<CudaWaits::Counter> CudaWaits::take() {
  const std::lock_guard lock{mutex_};
  if (idle_.empty() && !add_counters()) return std::nullopt;
  Counter counter = idle_.back();
  idle_.pop_back();
  ++counter.value;
  return counter;
}

void CudaWaits::raise_and_return(const Counter& counter) {
  std::atomic_ref{*counter.on_host}.store(counter.value);
  const std::lock_guard lock{mutex_};
  idle_.push_back(counter);
}

bool CudaWaits::add_counters() {
  // The page is ours and not the driver's, so a task can still write to it after a reset and during exit.
  const CudaApi& api = context_->api();
  const std::size_t bytes = os::page_bytes();
  void* page = nullptr;
  if (!attempt([&] { page = pointer_to(os::allocate_pages(bytes, bytes)); })) return false;
  ScopeExit unmap{[&] { os::free_addresses({address_of(page), bytes}); }};
  *static_cast<volatile char*>(page) = 0;  // The page must exist before it is pinned.
  if (context_->call(api.host_register, page, bytes, cu::host_portable_and_mapped) != cu::success)
    return false;
  ScopeExit unregister{[&] { context_->quietly(api.host_unregister, page); }};
  cu::Pointer on_device = 0;
  if (context_->call(api.host_device_pointer, &on_device, page, 0U) != cu::success) return false;

  const std::size_t count = bytes / sizeof(std::uint32_t);
  idle_.reserve(count);
  for (std::size_t index = 0; index < count; ++index) {
    idle_.push_back({static_cast<std::uint32_t*>(page) + index, on_device + (index * sizeof(std::uint32_t))});
  }
  unregister.dismiss();
  unmap.dismiss();
  return true;
}

}  // namespace plimsoll::detail
