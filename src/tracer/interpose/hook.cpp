#include "tracer/interpose/hook.hpp"

#include <dlfcn.h>

#include <algorithm>

#include "tracer/stacks/lossy_map.hpp"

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
constexpr std::size_t recent_lookup_count = 256;
// NOLINTNEXTLINE(modernize-avoid-c-arrays): the functions of std::array have a sanitizer's checks.
constinit std::uint64_t recent_lookups[recent_lookup_count]{};

}  // namespace

PLIMSOLL_UNCHECKED void count_lookup(const void* handle, const char* symbol) noexcept {
  if (handle != RTLD_DEFAULT && handle != RTLD_NEXT && symbol != nullptr) {
    auto hash = reinterpret_cast<std::uint64_t>(handle);
    for (; *symbol != '\0'; ++symbol) hash = (hash * 1'000'003) + static_cast<unsigned char>(*symbol);
    std::uint64_t* recent = &recent_lookups[(hash ^ (hash >> 32U)) % recent_lookup_count];
    if (__atomic_exchange_n(recent, hash, __ATOMIC_RELAXED) == hash) return;
  }
  __atomic_add_fetch(&lookups_so_far, 1, __ATOMIC_SEQ_CST);
}

void forget_counted_lookups() noexcept {
  for (std::uint64_t& recent : recent_lookups) __atomic_store_n(&recent, 0, __ATOMIC_RELAXED);
}

std::uint64_t lookup_count() noexcept { return __atomic_load_n(&lookups_so_far, __ATOMIC_SEQ_CST); }

std::span<Hook* const> all_hooks() noexcept { return {__start_plimsoll_hooks, __stop_plimsoll_hooks}; }

Hook* hook_of(std::string_view symbol) noexcept {
  // A value is one more than the place among the hooks, whose end stands for none.
  static constinit LossyMap<8> places;
  const auto hooks = all_hooks();
  const std::uint64_t key = std::hash<std::string_view>{}(symbol);
  std::uint64_t value = places.find(key);
  if (value == 0) {
    value = static_cast<std::uint64_t>(std::ranges::find(hooks, symbol, &Hook::symbol) - hooks.begin()) + 1;
    places.put(key, value);
  }
  return value <= hooks.size() ? hooks[value - 1] : nullptr;
}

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

void* Hook::original() noexcept {
  if (known_original == nullptr) known_original = library.find(symbol);
  return known_original;
}

void* Hook::target(Route route) noexcept {
  std::atomic<void*>& known = targets[static_cast<std::size_t>(route)];
  void* function = known.load(std::memory_order_relaxed);
  if (function != nullptr) [[likely]] {
    return function;
  }
  // Only the linked route comes here. The library is not in the global scope if a plug-in brought it.
  void* own = original();
  function = look_up_from_here(RTLD_NEXT, symbol);
  if (function == nullptr) {
    dlerror();
    function = own;
  }
  known.store(function, std::memory_order_relaxed);
  return function;
}

}  // namespace plimsoll::tracer
