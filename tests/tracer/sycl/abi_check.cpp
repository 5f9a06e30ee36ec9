// Holds the tracer's declarations of XPTI and the Unified Runtime against DPC++'s headers. To compile is to
// pass.

#include <ur_api.h>

#include <xpti/xpti_data_types.h>
#include <type_traits>

#include "tracer/hooks/sycl/ur_abi.hpp"

// DPC++ ships no header that declares it.
// NOLINTNEXTLINE(readability-identifier-naming)
ur_result_t urPrintFunctionParams(ur_function_t, const void*, char*, size_t, size_t*);

namespace plimsoll::tracer::ur {
namespace {

template <class Ours, class Theirs>
constexpr bool is_passed_alike =
    sizeof(Ours) == sizeof(Theirs) && std::is_pointer_v<Ours> == std::is_pointer_v<Theirs>;

template <class... Ours, class... Theirs>
constexpr bool is_called_alike(Result (* /*ours*/)(Ours...), ur_result_t (* /*theirs*/)(Theirs...)) {
  return is_passed_alike<Result, ur_result_t> && (is_passed_alike<Ours, Theirs> && ...);
}

// NOLINTBEGIN(bugprone-macro-parentheses, bugprone-sizeof-expression)
#define PLIMSOLL_CHECK_CONSTANT(name, value, theirs) static_assert(name == static_cast<Result>(theirs));
#define PLIMSOLL_CHECK_FUNCTION(member, symbol, parameters) \
  static_assert(is_called_alike(Functions{}.member, static_cast<decltype(&symbol)>(nullptr)));
PLIMSOLL_UR_CONSTANTS(PLIMSOLL_CHECK_CONSTANT)
PLIMSOLL_UR_FUNCTIONS(PLIMSOLL_CHECK_FUNCTION)
PLIMSOLL_CHECK_FUNCTION(print_parameters, urPrintFunctionParams, ())

// The arguments that the hooks take by their place.
#define PLIMSOLL_AT(function, member, index) \
  static_assert(offsetof(ur_##function##_params_t, member) == index * sizeof(void*))
// NOLINTEND(bugprone-macro-parentheses, bugprone-sizeof-expression)
PLIMSOLL_AT(usm_host_alloc, ppUSMDesc, 1);
PLIMSOLL_AT(usm_host_alloc, psize, 3);
PLIMSOLL_AT(usm_host_alloc, pppMem, 4);
PLIMSOLL_AT(usm_device_alloc, psize, 4);
PLIMSOLL_AT(usm_device_alloc, pppMem, 5);
PLIMSOLL_AT(usm_shared_alloc, psize, 4);
PLIMSOLL_AT(usm_shared_alloc, pppMem, 5);
PLIMSOLL_AT(usm_pitched_alloc_exp, pheight, 5);
PLIMSOLL_AT(usm_pitched_alloc_exp, pppMem, 7);
PLIMSOLL_AT(usm_pitched_alloc_exp, ppResultPitch, 8);
PLIMSOLL_AT(mem_buffer_partition, ppRegion, 3);
PLIMSOLL_AT(mem_buffer_partition, pphMem, 4);
PLIMSOLL_AT(physical_mem_create, psize, 2);
PLIMSOLL_AT(physical_mem_create, pphPhysicalMem, 4);
PLIMSOLL_AT(device_get, pphDevices, 3);
PLIMSOLL_AT(device_get, ppNumDevices, 4);
PLIMSOLL_AT(context_create, pphContext, 3);
PLIMSOLL_AT(context_create_with_native_handle, pphContext, 5);
PLIMSOLL_AT(queue_create, pphQueue, 3);
PLIMSOLL_AT(queue_create_with_native_handle, pphQueue, 4);
PLIMSOLL_AT(program_create_with_il, pphProgram, 4);
PLIMSOLL_AT(program_create_with_binary, pphProgram, 6);
PLIMSOLL_AT(program_link, pphProgram, 4);
PLIMSOLL_AT(kernel_create, pphKernel, 2);
PLIMSOLL_AT(command_buffer_create_exp, pphCommandBuffer, 3);

static_assert(sizeof(UsmDescription) == sizeof(ur_usm_desc_t));
static_assert(offsetof(UsmDescription, alignment) == offsetof(ur_usm_desc_t, align));
static_assert(offsetof(BufferRegion, offset) == offsetof(ur_buffer_region_t, origin));
static_assert(sizeof(Extent) == sizeof(ur_rect_region_t));
static_assert(offsetof(Notification, name) == offsetof(xpti::function_with_args_t, function_name));
static_assert(offsetof(Notification, arguments) == offsetof(xpti::function_with_args_t, args_data));
static_assert(offsetof(Notification, result) == offsetof(xpti::function_with_args_t, ret_data));
static_assert(std::is_same_v<StreamId, xpti::stream_id_t>);

}  // namespace
}  // namespace plimsoll::tracer::ur
