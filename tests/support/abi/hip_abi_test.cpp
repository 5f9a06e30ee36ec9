// Holds Plimsoll's own declarations of HIP's interface against AMD's header, by compiling, and against the
// library, by loading. It also runs <plimsoll/hip.hpp>, on the stand-in.

#include "support/abi/hip_abi.hpp"

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <hip/hip_runtime_api.h>
#include <hip/hip_version.h>

#include <algorithm>
#include <plimsoll/hip.hpp>
#include <type_traits>

#include "common/labels.hpp"
#include "library/driver/cuda/cuda_api.hpp"

namespace plimsoll::detail {
namespace {

template <class Type>
using Pointee = std::remove_cv_t<std::remove_pointer_t<Type>>;

/// Passed the same way, and pointing to things of the same size. HIP has pointers for CUDA's 64-bit numbers.
template <class Ours, class Theirs>
constexpr bool is_alike() {
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    if constexpr (std::is_void_v<Pointee<Ours>> || std::is_function_v<Pointee<Ours>>) {
      return std::is_function_v<Pointee<Ours>> == std::is_function_v<Pointee<Theirs>>;
    } else {
      return is_alike<Pointee<Ours>, Pointee<Theirs>>();
    }
  } else {
    return sizeof(Ours) == sizeof(Theirs) && !std::is_pointer_v<Ours>;  // NOLINT(bugprone-sizeof-expression)
  }
}

/// The overload of a function, of those that the header has, with as many parameters as `Signature`.
template <class Signature>
struct Twin;

template <class Result, class... Ours>
struct Twin<Result(Ours...)> {
  template <class TheirResult, class... Theirs>
    requires(sizeof...(Ours) == sizeof...(Theirs))
  static constexpr bool matches(TheirResult (* /*theirs*/)(Theirs...), int stream_at) {
    return is_alike<Result, TheirResult>() && (is_alike<Ours, Theirs>() && ...) &&
           stream_in<Theirs...>(stream_at);
  }

  template <class... Theirs>
  static constexpr bool stream_in(int expected) {
    const std::array<bool, sizeof...(Theirs)> is_stream{std::is_same_v<Theirs, hipStream_t>...};
    const auto found = std::ranges::find(is_stream, true);
    return expected == any_position ||
           expected == (found == is_stream.end() ? -1 : found - is_stream.begin());
  }

  static constexpr int any_position = -2;
};

#define PLIMSOLL_CHECK_ALIKE(member, symbol, stream) \
  static_assert(Twin<Pointee<decltype(CudaFunctions{}.member.call)>>::matches(symbol, stream));
#define PLIMSOLL_CHECK_OWN(member, symbol, type) \
  static_assert(Twin<type>::matches(symbol, Twin<type>::any_position));
PLIMSOLL_HIP_ALIKE_FUNCTIONS(PLIMSOLL_CHECK_ALIKE)
PLIMSOLL_HIP_OWN_FUNCTIONS(PLIMSOLL_CHECK_OWN)
PLIMSOLL_HIP_OPTIONAL_FUNCTIONS(PLIMSOLL_CHECK_OWN)
#if HIP_VERSION >= 70100000
PLIMSOLL_HIP_RECENT_FUNCTIONS(PLIMSOLL_CHECK_OWN)
#endif

static_assert(rocm::version_of(HIP_VERSION_MAJOR, HIP_VERSION_MINOR) + HIP_VERSION_PATCH == HIP_VERSION);
static_assert(cu::success == hipSuccess);
static_assert(cu::invalid_value == hipErrorInvalidValue);
static_assert(cu::out_of_memory == hipErrorOutOfMemory);
static_assert(cu::invalid_context == hipErrorInvalidContext);
static_assert(cu::not_ready == hipErrorNotReady);
static_assert(cu::peer_access_already_enabled == hipErrorPeerAccessAlreadyEnabled);
static_assert(cu::capture_implicit == hipErrorStreamCaptureImplicit);
static_assert(cu::host_device == hipCpuDeviceId);
static_assert(cu::advice_read_mostly == hipMemAdviseSetReadMostly);
static_assert(cu::advice_preferred_location == hipMemAdviseSetPreferredLocation);
static_assert(cu::advice_accessed_by == hipMemAdviseSetAccessedBy);
static_assert(cu::allocation_pinned == hipMemAllocationTypePinned);
static_assert(cu::location_device == hipMemLocationTypeDevice);
static_assert(cu::access_read_write == hipMemAccessFlagsProtReadWrite);
static_assert(cu::granularity_minimum == hipMemAllocationGranularityMinimum);
static_assert(cu::host_portable_and_mapped == (hipHostMallocPortable | hipHostMallocMapped));
static_assert(cu::host_portable_and_mapped == (hipHostRegisterPortable | hipHostRegisterMapped));
static_assert(cu::attach_global == hipMemAttachGlobal);
static_assert(cu::stream_non_blocking == hipStreamNonBlocking);
static_assert(cu::wait_until_at_least == hipStreamWaitValueGte);
static_assert(cu::event_disable_timing == hipEventDisableTiming);
static_assert(cu::capture_status_none == hipStreamCaptureStatusNone);
static_assert(cu::capture_status_active == hipStreamCaptureStatusActive);
static_assert(cu::capture_mode_relaxed == hipStreamCaptureModeRelaxed);
static_assert(rocm::no_device == hipErrorNoDevice && rocm::invalid_device == hipErrorInvalidDevice);
static_assert(rocm::never_recorded == hipErrorInvalidHandle);
static_assert(rocm::capture_isolation == hipErrorStreamCaptureIsolation);
static_assert(rocm::copy_by_address == hipMemcpyDefault);
static_assert(rocm::attribute_maps_host_memory == hipDeviceAttributeCanMapHostMemory);
static_assert(rocm::attribute_concurrent_managed_access == hipDeviceAttributeConcurrentManagedAccess);
static_assert(rocm::attribute_integrated == hipDeviceAttributeIntegrated);
static_assert(rocm::attribute_managed_memory == hipDeviceAttributeManagedMemory);
static_assert(rocm::attribute_max_pitch == hipDeviceAttributeMaxPitch);
static_assert(rocm::attribute_pageable_access == hipDeviceAttributePageableMemoryAccess);
static_assert(rocm::attribute_host_page_tables == hipDeviceAttributePageableMemoryAccessUsesHostPageTables);
static_assert(offsetof(cu::Location, id) == offsetof(hipMemLocation, id));
static_assert(offsetof(cu::AccessDescription, flags) == offsetof(hipMemAccessDesc, flags));
static_assert(offsetof(rocm::PointerAttributes, device) == offsetof(hipPointerAttribute_t, device));
static_assert(offsetof(rocm::PointerAttributes, on_device) == offsetof(hipPointerAttribute_t, devicePointer));
static_assert(offsetof(rocm::PointerAttributes, on_host) == offsetof(hipPointerAttribute_t, hostPointer));
static_assert(offsetof(rocm::PointerAttributes, is_managed) == offsetof(hipPointerAttribute_t, isManaged));

using Properties = std::conditional_t<offsetof(hipMemAllocationProp, type) == 0, cu::AllocationProperties,
                                      rocm::EarlyAllocationProperties>;
static_assert(sizeof(Properties) == sizeof(hipMemAllocationProp));
static_assert(offsetof(Properties, type) == offsetof(hipMemAllocationProp, type));
static_assert(offsetof(Properties, location) == offsetof(hipMemAllocationProp, location));
static_assert(offsetof(Properties, handle_types) == offsetof(hipMemAllocationProp, requestedHandleType));
static_assert(offsetof(Properties, windows_metadata) == offsetof(hipMemAllocationProp, win32HandleMetaData));

#if HIP_VERSION_MAJOR >= 6
PLIMSOLL_HIP_LATER_FUNCTIONS(PLIMSOLL_CHECK_ALIKE)
static_assert(std::is_same_v<Properties, cu::AllocationProperties>);
static_assert(rocm::attribute_virtual_memory == hipDeviceAttributeVirtualMemoryManagementSupported);
static_assert(cu::memory_type_host == hipMemoryTypeHost && cu::memory_type_device == hipMemoryTypeDevice);
static_assert(cu::ipc_lazy_peer_access == hipIpcMemLazyEnablePeerAccess);
static_assert(cu::user_object_no_destructor_sync == hipUserObjectNoDestructorSync);
static_assert(cu::graph_user_object_move == hipGraphUserObjectMove);
#else
static_assert(rocm::attribute_virtual_memory == hipDeviceAttributeMemoryPoolsSupported + 1);
static_assert(rocm::early_memory_type_host == hipMemoryTypeHost &&
              rocm::early_memory_type_device == hipMemoryTypeDevice);
#endif

TEST(HipLibrary, HasEveryFunctionThatIsRequired) {
  void* library = dlopen(HIP_LIBRARY_PATH, RTLD_NOW | RTLD_LOCAL);
  ASSERT_NE(library, nullptr) << dlerror();
#define PLIMSOLL_FIND(member, symbol, detail) EXPECT_NE(dlsym(library, #symbol), nullptr) << #symbol;
  PLIMSOLL_HIP_ALIKE_FUNCTIONS(PLIMSOLL_FIND)
  PLIMSOLL_HIP_OWN_FUNCTIONS(PLIMSOLL_FIND)
  PLIMSOLL_HIP_OPTIONAL_FUNCTIONS(PLIMSOLL_FIND)
  if (dlsym(library, "hipStreamGetDevice") != nullptr) {  // Newer than all of these.
    PLIMSOLL_HIP_LATER_FUNCTIONS(PLIMSOLL_FIND)
  }
}

PLIMSOLL_LABEL_SUITE(HipHeader, "stand_in");

TEST(HipHeader, TranslatesTheDefaultStreams) {
  const Device device = Device::open("hip");
  EXPECT_EQ(hip::native(hip::wrap(device, nullptr)), nullptr);
  EXPECT_EQ(hip::native(hip::raw(device, nullptr)), nullptr);
  EXPECT_EQ(hip::native(hip::raw(device, hipStreamPerThread)), hipStreamPerThread);
  const Stream stream = device.make_stream();
  EXPECT_EQ(hip::native(stream), stream.native());
  EXPECT_EQ(hip::raw(device, nullptr).native(), device.default_stream().native());
}

}  // namespace
}  // namespace plimsoll::detail
