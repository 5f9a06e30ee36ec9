#pragma once

#include "support/abi/hip_abi.hpp"
#include "tracer/work/streams/handlers.hpp"

/// Hooks for libamdhip64. tests/tracer/cuda/hip_hooks_test.cpp holds them against
/// AMD's header.
#ifndef PLIMSOLL_HIP_HOOK
#define PLIMSOLL_HIP_HOOK(name, ...) \
  PLIMSOLL_HOOK(::plimsoll::tracer::hip::library, name, #name, 0, false, __VA_ARGS__)
/// Use this for a function that has a twin for per-thread default streams, in some release.
#define PLIMSOLL_HIP_STREAM_HOOK(name, ...) \
  PLIMSOLL_HIP_HOOK(name, __VA_ARGS__);     \
  PLIMSOLL_HOOK(::plimsoll::tracer::hip::library, name##_spt, #name, 0, true, hook_of_##name::handler)
#endif

// What the tracer itself calls.
#define PLIMSOLL_HIP_TRACER_FUNCTIONS(X)                                                  \
  X(runtime_version, hipRuntimeGetVersion, (int*))                                        \
  X(peek_error, hipPeekAtLastError, ())                                                   \
  X(take_error, hipGetLastError, ())                                                      \
  X(get_device, hipGetDevice, (int*))                                                     \
  X(set_device, hipSetDevice, (int))                                                      \
  X(device_name, hipDeviceGetName, (char*, int, cu::Device))                              \
  X(device_total, hipDeviceTotalMem, (std::size_t*, cu::Device))                          \
  X(pci_address, hipDeviceGetPCIBusId, (char*, int, int))                                 \
  X(memory_info, hipMemGetInfo, (std::size_t*, std::size_t*))                             \
  X(allocate, hipMalloc, (void**, std::size_t))                                           \
  X(pointer_attributes, hipPointerGetAttributes, (rocm::PointerAttributes*, const void*)) \
  X(event_create, hipEventCreateWithFlags, (cu::Handle*, unsigned))                       \
  X(event_destroy, hipEventDestroy, (cu::Handle))                                         \
  X(event_record, hipEventRecord, (cu::Handle, cu::Handle))                               \
  X(event_query, hipEventQuery, (cu::Handle))                                             \
  X(event_elapsed, hipEventElapsedTime, (float*, cu::Handle, cu::Handle))                 \
  X(is_capturing, hipStreamIsCapturing, (cu::Handle, int*))                               \
  X(exchange_capture_mode, hipThreadExchangeStreamCaptureMode, (int*))

namespace plimsoll::tracer::hip {

namespace rocm = detail::rocm;

/// PyTorch's copy has the name without a version.
inline constexpr std::array sonames{rocm::library_names[0], rocm::library_names[1], rocm::library_names[2],
                                    "libamdhip64.so"};
static_assert(sonames.size() == rocm::library_names.size() + 1);
inline constinit VendorLibrary library{sonames};

namespace real {
PLIMSOLL_HIP_TRACER_FUNCTIONS(PLIMSOLL_IMPORT)
}  // namespace real

/// HIP's tracker is never destroyed.
Tracker& tracker();
using On = Handlers<tracker>;
inline BlockTable& blocks() { return tracker().blocks; }

/// Names the card as support/abi/card.hpp says.
std::string card_of(int ordinal);
/// From now on the device's use is sampled.
void start_sampling(TracedDevice device);

}  // namespace plimsoll::tracer::hip
