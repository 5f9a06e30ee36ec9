#pragma once

#include "tracer/hooks/level_zero/ze_abi.hpp"
#include "tracer/interpose/hook.hpp"
#include "tracer/memory/traced_block.hpp"

// Each hook also needs its line in PLIMSOLL_ZE_ENTRIES.
#ifndef PLIMSOLL_ZE_HOOK
#define PLIMSOLL_ZE_HOOK(name, ...) \
  PLIMSOLL_HOOK(::plimsoll::tracer::level_zero::library, name, #name, 0, false, __VA_ARGS__)
#endif

// What the tracer itself calls. Each of these has a hook.
#define PLIMSOLL_ZE_TRACER_FUNCTIONS(X)                                                          \
  X(device_properties, zeDeviceGetProperties, (Handle, DeviceProperties*))                       \
  X(memory_properties, zeDeviceGetMemoryProperties, (Handle, Uint*, MemoryProperties*))          \
  X(block_properties, zeMemGetAllocProperties, (Handle, const void*, BlockProperties*, Handle*)) \
  X(allocate_on_host, zeMemAllocHost, (Handle, const HostRequest*, Size, Size, void**))          \
  X(wait_for_queue, zeCommandQueueSynchronize, (Handle, std::uint64_t))                          \
  X(wait_for_list, zeCommandListHostSynchronize, (Handle, std::uint64_t))

/// Hooks for Level Zero's loader. What SYCL asks of it lies within a Call, and so is counted only as SYCL's.
/// But SYCL may take over a program's blocks and objects, so the hooks that end those see every call.
namespace plimsoll::tracer::level_zero {

inline constexpr std::array sonames{"libze_loader.so.1"};
inline constinit VendorLibrary library{sonames};

/// Returns the loader's function for a call of the tracer's own, or null.
void* function_for_tracer(const char* symbol) noexcept;

template <class Signature>
struct OwnCall;

template <class... Parameters>
struct OwnCall<Status(Parameters...)> {
  const char* symbol;

  Status operator()(Parameters... arguments) const {
    auto* function = reinterpret_cast<Status (*)(Parameters...)>(function_for_tracer(symbol));
    return function != nullptr ? function(arguments...) : symbol_not_found;
  }
};

namespace real {
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define PLIMSOLL_DECLARE(member, symbol, parameters) \
  inline constexpr OwnCall<Status parameters> member{#symbol};
PLIMSOLL_ZE_TRACER_FUNCTIONS(PLIMSOLL_DECLARE)
#undef PLIMSOLL_DECLARE
}  // namespace real

/// A part of a device counts as the whole. Null stands for the device that the process used first, or else
/// listed first. The result is null if there is no such device, and otherwise lasts as long as the process.
const BudgetedDevice* find_device(Handle device);
/// Whether that has given any device yet.
bool has_used_a_device();

}  // namespace plimsoll::tracer::level_zero
