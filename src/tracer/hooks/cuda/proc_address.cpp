// cuGetProcAddress, through which the runtime and NVIDIA's libraries find the whole driver, itself included.

#include <algorithm>

#include "tracer/hooks/cuda/hooks.hpp"
#include "tracer/hooks/cuda/paging/unhooked.hpp"
#include "tracer/stacks/lossy_map.hpp"

namespace plimsoll::tracer::cuda {
namespace {

constexpr std::uint64_t search_legacy_stream = 1;
constexpr std::uint64_t search_per_thread_stream = 2;
constexpr int first_per_thread_version = 7000;
/// Older forms have pointers of 32 bits, which cannot reach a page.
constexpr int first_wide_version = 3020;

/// CUTLASS and cuBLAS may ask at every launch, so each answer is kept.
constinit LossyMap<10> known_answers;

template <class... Rest>
using SearchFunction = cu::Result (*)(const char*, void**, int, std::uint64_t, Rest...);

/// Returns what the program gets in place of the driver's `function`. A hook has that form if the driver
/// gives the same function for the hook's own version and flags.
template <class... Rest>
void* replacement_for(void* function, SearchFunction<Rest...> search, const char* name, int version,
                      std::uint64_t flags) {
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
    if (form == function) return hook->lead_to(Route::by_version, form);
  }
  const bool submits = gating_of(name) >= Gating::submits && version >= first_wide_version;
  return submits ? stub_for_unhooked(name, function) : function;
}

template <class... Rest>
cu::Result get_proc_address(SearchFunction<Rest...> search, const char* name, void** function, int version,
                            std::uint64_t flags, Rest... rest) {
  const cu::Result result = search(name, function, version, flags, rest...);
  if (result != cu::success || *function == nullptr) return result;
  std::uint64_t key = std::hash<std::string_view>{}(name);
  for (const std::uint64_t word : {detail::address_of(*function), static_cast<std::uint64_t>(version), flags})
    key = mixed_in(key, word);
  std::uint64_t answer = known_answers.find(key);
  if (answer == 0) {
    answer = detail::address_of(replacement_for<Rest...>(*function, search, name, version, flags));
    known_answers.put(key, answer);
  }
  *function = detail::pointer_to(answer);
  return result;
}

constexpr auto* get_proc_address_with_status = get_proc_address<int*>;
constexpr auto* get_proc_address_alone = get_proc_address<>;

}  // namespace

PLIMSOLL_CUDA_HOOK(cuGetProcAddress, , 11030, get_proc_address_alone);
PLIMSOLL_CUDA_HOOK(cuGetProcAddress, _v2, 12000, get_proc_address_with_status);

}  // namespace plimsoll::tracer::cuda
