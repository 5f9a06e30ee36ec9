#include "driver/sycl/module/sycl_runtime.hpp"

#include <atomic>
#include <chrono>
#include <thread>

#include "driver/lifetime.hpp"

namespace plimsoll::detail::sycl_runtime {
namespace {

using Exit = ExitWatch<struct SyclTag>;

/// Bounded, because a task may be waiting for the very thread that exits.
constexpr std::chrono::seconds longest_exit_delay{2};

bool (*is_forked)() = nullptr;
std::atomic<std::size_t> exit_delays{0};

void wait_for_delays() {
  if (is_forked()) return;
  const auto deadline = std::chrono::steady_clock::now() + longest_exit_delay;
  while (exit_delays != 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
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

std::shared_ptr<void> delay_exit() {
  ++exit_delays;
  return {nullptr, [](void* /*nothing*/) { --exit_delays; }};
}

void raise(const sycl::exception& error, std::string_view action) {
  const std::string message = fmt::format("SYCL failed to {}: {}", action, error.what());
  // DPC++ passes most of a backend's refusals on as errc::runtime, with the cause only in the text.
  if (error.code() == sycl::errc::memory_allocation ||
      message.find("OUT_OF_DEVICE_MEMORY") != std::string::npos) {
    throw DriverOutOfMemory{message};
  }
  throw Error{ErrorCode::driver_failure, message};
}

}  // namespace plimsoll::detail::sycl_runtime
