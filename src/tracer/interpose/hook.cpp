#include "tracer/interpose/hook.hpp"

#include <dlfcn.h>

// The linker defines these two.
// NOLINTBEGIN(readability-identifier-naming,modernize-avoid-c-arrays)
extern "C" [[gnu::visibility("hidden")]] plimsoll::tracer::Hook* __start_plimsoll_hooks[];
extern "C" [[gnu::visibility("hidden")]] plimsoll::tracer::Hook* __stop_plimsoll_hooks[];
// NOLINTEND(readability-identifier-naming,modernize-avoid-c-arrays)

namespace plimsoll::tracer {

#ifdef __x86_64__
constexpr const char* first_glibc_version = "GLIBC_2.2.5";
#else
constexpr const char* first_glibc_version = "GLIBC_2.17";
#endif

PLIMSOLL_UNCHECKED Dlsym real_dlsym() noexcept {
  static constinit void* known = nullptr;
  void* function = __atomic_load_n(&known, __ATOMIC_RELAXED);
  if (function == nullptr) {
    function = dlvsym(RTLD_NEXT, "dlsym", first_glibc_version);
    __atomic_store_n(&known, function, __ATOMIC_RELAXED);
  }
  return reinterpret_cast<Dlsym>(function);
}

/// This makes no tail call, so that RTLD_NEXT starts after this library.
[[gnu::noinline]] void* look_up_from_here(void* handle, const char* symbol) noexcept {
  void* volatile found = real_dlsym()(handle, symbol);
  return found;
}

namespace {
constinit std::uint64_t lookups_so_far = 0;
}  // namespace

PLIMSOLL_UNCHECKED void count_lookup() noexcept { __atomic_add_fetch(&lookups_so_far, 1, __ATOMIC_SEQ_CST); }

std::uint64_t lookup_count() noexcept { return __atomic_load_n(&lookups_so_far, __ATOMIC_SEQ_CST); }

std::span<Hook* const> all_hooks() noexcept { return {__start_plimsoll_hooks, __stop_plimsoll_hooks}; }

bool VendorLibrary::is_loaded() noexcept {
  if (handle_.load(std::memory_order_acquire) != nullptr) return true;
  for (const char* soname : sonames_) {
    if (void* handle = dlopen(soname, RTLD_LAZY | RTLD_NOLOAD)) {
      handle_.store(handle, std::memory_order_release);
      return true;
    }
  }
  dlerror();
  return false;
}

void* VendorLibrary::find(const char* symbol) noexcept {
  if (!is_loaded()) return nullptr;
  void* function = look_up_from_here(handle_.load(std::memory_order_acquire), symbol);
  if (function == nullptr) dlerror();
  return function;
}

void* Hook::target(Route route) noexcept {
  std::atomic<void*>& known = targets[static_cast<std::size_t>(route)];
  void* function = known.load(std::memory_order_relaxed);
  if (function != nullptr) [[likely]] {
    return function;
  }
  // Only the linked route comes here. The library is not in the global scope if a plug-in brought it.
  void* own = library.find(symbol);
  function = look_up_from_here(RTLD_NEXT, symbol);
  if (function == nullptr) {
    dlerror();
    function = own;
  }
  known.store(function, std::memory_order_relaxed);
  return function;
}

}  // namespace plimsoll::tracer
