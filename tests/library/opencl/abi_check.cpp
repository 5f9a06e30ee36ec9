// Holds Plimsoll's own declarations of OpenCL against Khronos's headers. To compile is to pass.

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_layer.h>

#include <type_traits>

#include "tracer/hooks/opencl/layer_abi.hpp"

#ifndef cl_ext_buffer_device_address
#ifdef HAS_NEW_HEADERS
#error "These headers should know cl_ext_buffer_device_address"
#endif
// Headers from before 2025 lack this extension, which then goes unchecked.
#define CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT fixed_address
#define CL_MEM_DEVICE_ADDRESS_EXT buffer_addresses
#define clSetKernelArgDevicePointerEXT *Extensions{}.address_set_argument.call
#endif

namespace plimsoll::detail::ocl {
namespace {

/// The same type, but for the names of handles and structs, and the parameters of callbacks.
template <class Ours, class Theirs>
constexpr bool is_alike() {
  using Our = std::remove_pointer_t<Ours>;
  using Their = std::remove_pointer_t<Theirs>;
  if constexpr (!std::is_pointer_v<Ours> || !std::is_pointer_v<Theirs>) {
    return std::is_same_v<Ours, Theirs>;
  } else if constexpr (std::is_same_v<Ours, Handle>) {
    return std::is_same_v<Their, void> || std::is_class_v<Their>;
  } else if constexpr (std::is_same_v<Ours, const void*> && std::is_class_v<Their>) {
    return std::is_const_v<Their>;
  } else if constexpr (std::is_same_v<Ours, Callback>) {
    return std::is_function_v<Their>;
  } else {
    return std::is_const_v<Our> == std::is_const_v<Their> &&
           is_alike<std::remove_const_t<Our>, std::remove_const_t<Their>>();
  }
}

template <class OurResult, class... Ours, class TheirResult, class... Theirs>
constexpr bool matches(OurResult (* /*ours*/)(Ours...), TheirResult (* /*theirs*/)(Theirs...)) {
  return is_alike<OurResult, TheirResult>() && (is_alike<Ours, Theirs>() && ...);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define PLIMSOLL_CHECK_FUNCTION(member, symbol, result, parameters) \
  static_assert(matches(static_cast<result(*) parameters>(nullptr), static_cast<decltype(&symbol)>(nullptr)));
#define PLIMSOLL_CHECK_ERROR(name, value, theirs) static_assert(name == theirs);
#define PLIMSOLL_CHECK_CONSTANT(type, name, value, theirs) static_assert(name == theirs);
#define PLIMSOLL_CHECK_SLOT(member, symbol, result, parameters) \
  static_assert(offsetof(cl_icd_dispatch, symbol) == static_cast<Size>(Slot::symbol) * sizeof(void*));
// NOLINTEND(bugprone-macro-parentheses)
PLIMSOLL_OPENCL_DISPATCHED_FUNCTIONS(PLIMSOLL_CHECK_FUNCTION)
PLIMSOLL_OPENCL_DISPATCHED_FUNCTIONS(PLIMSOLL_CHECK_SLOT)
PLIMSOLL_OPENCL_LAYER_EXTENSION_FUNCTIONS(PLIMSOLL_CHECK_FUNCTION)
PLIMSOLL_OPENCL_EXTENSION_FUNCTIONS(PLIMSOLL_CHECK_FUNCTION)
PLIMSOLL_OPENCL_ERRORS(PLIMSOLL_CHECK_ERROR)
PLIMSOLL_OPENCL_CONSTANTS(PLIMSOLL_CHECK_CONSTANT)
PLIMSOLL_OPENCL_LAYER_CONSTANTS(PLIMSOLL_CHECK_CONSTANT)

static_assert(sizeof(Region) == sizeof(cl_buffer_region));
static_assert(offsetof(Region, bytes) == offsetof(cl_buffer_region, size));
static_assert(sizeof(cl_icd_dispatch) >= slot_count * sizeof(void*));
static_assert(CL_UUID_SIZE_KHR == 16);

}  // namespace
}  // namespace plimsoll::detail::ocl
