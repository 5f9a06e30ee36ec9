#include "library/driver/sycl/module/sycl_runtime.hpp"

#include <atomic>
#include <chrono>
#include <mutex>
#include <sycl/backend.hpp>
#include <thread>
#include <vector>

#include "library/driver/exit_watch.hpp"
#include "library/driver/sycl/module/sycl_opencl.hpp"
#include "support/os/library.hpp"

namespace plimsoll::detail::sycl_runtime {
namespace {

using Exit = ExitWatch<struct SyclTag>;

/// Bounded, because a task may be waiting for the very thread that exits.
constexpr std::chrono::seconds longest_exit_delay{2};

bool (*is_forked)() = nullptr;
std::atomic<std::size_t> exit_delays{0};

struct OpenDrivers {
  std::mutex mutex;
  std::vector<std::weak_ptr<Driver>> list;
};

OpenDrivers& open_drivers() {
  static OpenDrivers& drivers = *new OpenDrivers;  // Outlives the exit handler.
  return drivers;
}

void finish_queued_work() {
  const std::lock_guard lock{open_drivers().mutex};
  for (const auto& each : open_drivers().list) {
    if (const auto driver = each.lock()) attempt([&] { driver->synchronize_device(); });
  }
}

void wait_for_delays_within(std::chrono::milliseconds limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (exit_delays != 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  }
}

void wait_for_delays() {
  if (is_forked()) return;
  // On another thread, as even queuing a barrier may block, and this one's thread-locals are gone.
  std::thread finisher;
  attempt([&] { finisher = std::thread{[delay = delay_exit()] { finish_queued_work(); }}; });
  wait_for_delays_within(longest_exit_delay);
  // Whoever still polls must have left the runtime before that shuts down.
  Exit::note_exit();
  wait_for_delays_within(std::chrono::milliseconds{50});
  sycl_opencl::fail_user_events();
  if (!finisher.joinable()) return;
  if (exit_delays == 0) {
    finisher.join();
  } else {
    finisher.detach();
  }
}

}  // namespace

void watch_forks(bool (*is_inherited)()) noexcept { is_forked = is_inherited; }

void watch_exit() {
  Exit::start();
  std::atexit(wait_for_delays);
}

bool is_gone() noexcept { return Exit::is_exiting() || is_forked(); }

void refuse_if_gone() {
  if (is_forked()) refuse_inherited("SYCL");
  Exit::refuse_if_exiting("SYCL");
}

void refuse_if_lost(const sycl::device& device) {
  constexpr sycl::backend level_zero = sycl::backend::ext_oneapi_level_zero;
  constexpr int ze_device_lost = 0x70000001;
  const bool is_on_cuda = device.get_backend() == sycl::backend::ext_oneapi_cuda;
  if (is_gone() || (device.get_backend() != level_zero && !is_on_cuda)) return;
  // The question goes to the kernel's driver.
  thread_local std::chrono::steady_clock::time_point next_question;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_question) return;
  next_question = now + std::chrono::milliseconds{500};

  if (is_on_cuda) {
    // Once a kernel has failed, CUDA answers this question with that error.
    checked("finish its work", [&] { device.get_info<sycl::ext::intel::info::device::free_memory>(); });
    return;
  }
  static auto* const status_of =
      os::Library::if_loaded("libze_loader.so.1").find<int(void*)>("zeDeviceGetStatus");
  checked("examine a device", [&] {
    if (status_of == nullptr || status_of(sycl::get_native<level_zero>(device)) != ze_device_lost) return;
    fail(ErrorCode::driver_failure, "{} has hung or been reset, so its queued work will never finish",
         device.get_info<sycl::info::device::name>());
  });
}

std::shared_ptr<void> delay_exit() {
  ++exit_delays;
  return {nullptr, [](void* /*nothing*/) { --exit_delays; }};
}

void finish_at_exit(std::weak_ptr<Driver> driver) {
  const std::lock_guard lock{open_drivers().mutex};
  std::erase_if(open_drivers().list, [](const auto& each) { return each.expired(); });
  open_drivers().list.push_back(std::move(driver));
}

void raise(const sycl::exception& error, std::string_view action) {
  const std::string message = fmt::format("SYCL failed to {}: {}", action, error.what());
  if (error.code() == sycl::errc::invalid && message.find("cannot be nested") != std::string::npos) {
    fail(ErrorCode::invalid_argument,
         "Plimsoll cannot {} inside queue.submit, which queues its command only after the function has "
         "returned. Do that before the call, or let Plimsoll submit the group:\n"
         "  plimsoll::submit(stream, [&](sycl::handler& group) {{\n"
         "    auto* data = buffer.read_write(stream).data();\n"
         "    group.parallel_for(count, [=](sycl::id<1> i) {{ data[i] += 1; }});\n"
         "  }});",
         action);
  }
  // DPC++ passes most of a backend's refusals on as errc::runtime, with the cause only in the text. Level
  // Zero calls a lack of addresses OUT_OF_HOST_MEMORY.
  if (error.code() == sycl::errc::memory_allocation || message.find("_ERROR_OUT_OF_") != std::string::npos) {
    throw DriverOutOfMemory{message};
  }
  throw Error{ErrorCode::driver_failure, message};
}

}  // namespace plimsoll::detail::sycl_runtime
