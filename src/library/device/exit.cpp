
#include <cstdlib>
#include <future>

#include "library/device/registry.hpp"
#include "library/device/transfers_in_flight.hpp"
#include "library/device/user_task.hpp"
#include "library/driver/host/host_copy.hpp"
#include "library/driver/host_task_queue.hpp"
#include "support/os/thread.hpp"

namespace plimsoll::detail {
namespace {

/// The wait is limited, because the work may be waiting for the very thread that exits.
constexpr std::chrono::seconds longest_wait_at_exit{3};

std::atomic<bool> is_work_left{false};

void finish_streams(const std::vector<DeviceCore*>& devices) {
  for (const DeviceCore* device : devices) {
    // Such a wait would ruin captures, and the drivers that have those end their own work safely.
    if (!device->driver().info().captures_graphs) attempt([&] { device->driver().synchronize_device(); });
  }
}

bool finish_work(const std::vector<DeviceCore*>& devices) {
  std::packaged_task<bool()> copies{[&transfers = transfers_in_flight()] {
    return transfers.buffer_moves.finish(longest_wait_at_exit) &&
           transfers.on_host_memory.finish(longest_wait_at_exit);
  }};
  std::packaged_task<void()> streams{[devices] { finish_streams(devices); }};
  auto copies_end = copies.get_future();
  const auto streams_end = streams.get_future();
  // Other threads wait, as a driver's wait has no time limit, and this one's thread-locals may be gone.
  std::thread{std::move(copies)}.join();
  if (!copies_end.get()) return false;
  std::thread waiter{std::move(streams)};
  const bool has_finished = streams_end.wait_for(longest_wait_at_exit) == std::future_status::ready;
  has_finished ? waiter.join() : waiter.detach();
  return has_finished && finish_stream_tasks(longest_wait_at_exit);
}

void finish_at_exit() noexcept {
  const std::vector<DeviceCore*> devices = open_devices();
  if (is_work_left || devices.empty()) return;
  bool has_finished = false;
  if (!UserTask::is_on_this_thread()) attempt([&] { has_finished = finish_work(devices); });
  is_work_left = !has_finished;
  if (!has_finished) expect_unmapped_memory();
}

}  // namespace

void finish_work_at_exit(bool is_new_device) {
  if (is_new_device) std::atexit(finish_at_exit);
  // The main thread's thread-locals die before any exit handler runs. That includes the handlers of later
  // globals, and of a compiler that a runtime loads for its first kernel.
  struct Watch {
    ~Watch() {
      if (os::is_main_thread()) finish_at_exit();
    }
  };
  thread_local const Watch watch;
}

bool has_exit_left_work() noexcept { return is_work_left; }

}  // namespace plimsoll::detail
