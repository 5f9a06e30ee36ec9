#pragma once

#include <dlfcn.h>

#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <stdexcept>

namespace plimsoll::test {

/// What Intel's simulated driver has been asked for, and the faults that it is told to have.
struct IntelSimulation {
  /// The calls so far that took device or shared memory, and their bytes.
  std::atomic<std::size_t> device_allocations{0};
  std::atomic<std::size_t> device_bytes{0};
  /// The same for pinned memory, and for physical pages.
  std::atomic<std::size_t> host_allocations{0};
  std::atomic<std::size_t> host_bytes{0};
  std::atomic<std::size_t> pages{0};
  std::atomic<std::size_t> page_bytes{0};
  std::atomic<std::size_t> kernel_launches{0};

  /// Queries say that work is pending. A blocking wait still ends at once.
  std::atomic<bool> is_busy{false};
  /// As on a card that has hung: work stays pending, and only a blocking wait or the device's status tells.
  std::atomic<bool> is_hung{false};
  /// A larger reservation of addresses is refused.
  std::atomic<std::size_t> largest_reservation_bytes{~std::size_t{0}};
};

/// The program must run under `simulate-intel`.
inline IntelSimulation& intel_simulation() {
  static IntelSimulation* const state = [] {
    const char* path = std::getenv("ZE_ENABLE_ALT_DRIVERS");
    void* driver = path == nullptr ? nullptr : dlopen(path, RTLD_NOW);
    if (driver == nullptr) throw std::runtime_error{"this program must run under simulate-intel"};
    return static_cast<IntelSimulation*>(dlsym(driver, "plimsoll_intel_simulation"));
  }();
  return *state;
}

}  // namespace plimsoll::test
