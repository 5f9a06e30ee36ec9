// cuGetProcAddress, through which the runtime and NVIDIA's libraries find the whole driver, itself included.

#include <algorithm>

#include "tracer/hooks/cuda/hooks.hpp"

namespace plimsoll::tracer::cuda {
namespace {

constexpr std::uint64_t search_legacy_stream = 1;
constexpr std::uint64_t search_per_thread_stream = 2;
constexpr int first_per_thread_version = 7000;
/// Older forms have pointers of 32 bits, which cannot reach a page.
constexpr int first_wide_version = 3020;

/// A hook has the form that the program asked for if the driver gives the same function for the hook's own
/// version and flags. So a form that is newer than all hooks is left alone.
template <class... Rest>
cu::Result get_proc_address(cu::Result (*search)(const char*, void**, int, std::uint64_t, Rest...),
                            const char* name, void** function, int version, std::uint64_t flags,
                            Rest... rest) {
  const cu::Result result = search(name, function, version, flags, rest...);
  if (result != cu::success || *function == nullptr) return result;
  for (Hook* hook : all_hooks()) {
    if (&hook->library != &library || std::string_view{hook->base_name} != name) continue;
    if (hook->is_per_thread && (flags & search_per_thread_stream) == 0) continue;
    const auto form_for = [&](int since, std::uint64_t streams) {
      void* form = nullptr;
      return search(name, &form, since, streams, Rest{}...) == cu::success ? form : nullptr;
    };
    void* form = hook->is_per_thread
                     ? form_for(std::max(hook->version, first_per_thread_version), search_per_thread_stream)
                     : form_for(hook->version, search_legacy_stream);
    if (form != *function) continue;
    *function = hook->lead_to(Route::by_version, form);
    return result;
  }
  if (gating_of(name) == Gating::submits && version >= first_wide_version) gate_lock::note_unhooked(name);
  return result;
}

constexpr auto* get_proc_address_with_status = get_proc_address<int*>;
constexpr auto* get_proc_address_alone = get_proc_address<>;

}  // namespace

PLIMSOLL_CUDA_HOOK(cuGetProcAddress, , 11030, get_proc_address_alone);
PLIMSOLL_CUDA_HOOK(cuGetProcAddress, _v2, 12000, get_proc_address_with_status);

}  // namespace plimsoll::tracer::cuda
