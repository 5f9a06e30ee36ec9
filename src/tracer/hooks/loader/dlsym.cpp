// The hooks in front of the dynamic loader. dlsym hands out hooks in place of the vendors' functions.

#include <dlfcn.h>
#include <link.h>

#include "tracer/hooks/cuda/paging/unhooked.hpp"
#include "tracer/hooks/level_zero/hooks.hpp"
#include "tracer/hooks/loader/python_startup.hpp"
#include "tracer/hooks/opencl/plain_loader.hpp"
#include "tracer/hooks/sycl/releases.hpp"
#include "tracer/interpose/hook.hpp"
#include "tracer/stacks/stacks.hpp"

namespace plimsoll::tracer {
namespace {

PLIMSOLL_UNCHECKED bool has_vendor_prefix(const char* name) noexcept {
  if (name == nullptr) return false;
  char initial = 0;
  if (name[0] == 'c' && name[1] == 'u') initial = name[2];
  if (name[0] == 'z' && name[1] == 'e') initial = name[2];
  if (name[0] == 'h' && name[1] == 'i' && name[2] == 'p') initial = name[3];
  if (name[0] == 'n' && name[1] == 'v' && name[2] == 'm' && name[3] == 'l') initial = name[4];
  return initial >= 'A' && initial <= 'Z';
}

/// Returns the rest of the name, or null if it starts otherwise.
PLIMSOLL_UNCHECKED const char* after_prefix(const char* name, const char* prefix) noexcept {
  if (name == nullptr) return nullptr;
  for (; *prefix != '\0'; ++name, ++prefix) {
    if (*name != *prefix) return nullptr;
  }
  return name;
}

PLIMSOLL_UNCHECKED bool is_same_name(const char* name, const char* other) noexcept {
  const char* rest = after_prefix(name, other);
  return rest != nullptr && *rest == '\0';
}

const link_map* link_map_at(const void* address) noexcept {
#if __GLIBC_PREREQ(2, 35)
  // dladdr1 would also walk all of the module's symbols.
  dl_find_object found;
  return _dl_find_object(const_cast<void*>(address), &found) == 0 ? found.dlfo_link_map : nullptr;
#else
  Dl_info info{};
  void* module = nullptr;
  return dladdr1(address, &info, &module, RTLD_DL_LINKMAP) != 0 ? static_cast<link_map*>(module) : nullptr;
#endif
}

const link_map* this_module() noexcept { return link_map_at(reinterpret_cast<const void*>(&this_module)); }

bool precedes_this_module(const link_map* module) noexcept {
  for (const link_map* earlier = this_module()->l_prev; earlier != nullptr; earlier = earlier->l_prev) {
    if (earlier == module) return true;
  }
  return false;
}

/// RTLD_DEFAULT also searches what a module that was opened with RTLD_LOCAL depends on.
bool is_among_dependencies(const link_map* module, const char* symbol) noexcept {
  if (module == nullptr || *module->l_name == '\0') return false;
  void* handle = dlopen(module->l_name, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return false;
  const bool is_found = look_up_from_here(handle, symbol) != nullptr;
  dlclose(handle);
  return is_found;
}

/// A plug-in may contain the static form of Level Zero's loader, and export it. The hooks then come first
/// even for the plug-in's own calls, and must lead back to it, because it alone has been started.
void lead_back_to_static_loader(const link_map* module) noexcept {
  if (module == nullptr || *module->l_name == '\0') return;
  void* handle = dlopen(module->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  for (Hook* hook : all_hooks()) {
    if (handle == nullptr || &hook->library != &level_zero::library) continue;
    void* copy = look_up_from_here(handle, hook->symbol);
    if (copy != nullptr && link_map_at(copy) == module &&
        look_up_from_here(RTLD_NEXT, hook->symbol) == nullptr)
      hook->lead_to(Route::linked, copy);
  }
}

/// It is two words, which come back in registers.
struct Answer {
  /// If not null, the function to jump to with the caller's arguments and return address.
  Dlsym forward;
  void* symbol;
};

Answer answer_for_unhooked(void* handle, const char* symbol) noexcept {
  void* found = handle != RTLD_NEXT ? look_up_from_here(handle, symbol) : nullptr;
  if (found != nullptr) return {.symbol = cuda::stub_for_unhooked(symbol, found)};
  // What these two find depends on the caller, so no stub can be made.
  if (handle == RTLD_NEXT || handle == RTLD_DEFAULT) cuda::stop_paging_for(symbol);
  return {.forward = real_dlsym()};
}

/// On every path the last call to the loader leaves dlerror as the program would have found it.
[[gnu::noinline]] Answer answer_for_vendor(void* handle, const char* symbol, const void* caller) noexcept {
  const Answer unchanged{.forward = real_dlsym()};
  if (is_same_name(symbol, "zeLoaderInit")) lead_back_to_static_loader(link_map_at(caller));
  Hook* hook = hook_of(symbol);
  if (hook == nullptr)
    return cuda::is_unhooked_submission(symbol) ? answer_for_unhooked(handle, symbol) : unchanged;

  if (handle == RTLD_NEXT && !precedes_this_module(link_map_at(caller))) return unchanged;
  void* own = hook->original();
  void* found = look_up_from_here(handle == RTLD_NEXT ? RTLD_DEFAULT : handle, symbol);
  if (found == nullptr) return unchanged;
  if (handle == RTLD_NEXT || (found != own && link_map_at(found) == this_module())) {
    // The search would end at this library's export, which must not make a missing name appear.
    if (handle == RTLD_DEFAULT && is_among_dependencies(link_map_at(caller), symbol)) return unchanged;
    return look_up_from_here(RTLD_NEXT, symbol) != nullptr ? unchanged : Answer{};
  }
  if (found != own) return unchanged;
  const link_map* module = link_map_at(caller);
  const bool is_plimsoll =
      module != nullptr && std::string_view{module->l_name}.find("/libplimsoll.so") != std::string_view::npos;
  return {.symbol = hook->lead_to(is_plimsoll ? Route::from_plimsoll : Route::by_name, found)};
}

}  // namespace

extern "C" [[gnu::used, gnu::visibility("hidden")]] PLIMSOLL_UNCHECKED Answer
plimsoll_answer_dlsym(void* handle, const char* symbol, const void* caller) noexcept {
  count_lookup(handle, symbol);
  if (has_vendor_prefix(symbol)) return answer_for_vendor(handle, symbol, caller);
  if (handle != RTLD_DEFAULT && handle != RTLD_NEXT && is_same_name(symbol, opencl::vendor_entry_name)) {
    opencl::hook_vendor(look_up_from_here(handle, symbol), caller);
  }
  if (is_same_name(symbol, "xptiTraceEnabled")) {
    if (void* replacement = ur::replace_trace_switch(caller)) return {nullptr, replacement};
  }
  if (after_prefix(symbol, "PyInit_") != nullptr) notice_python_extension();
  return {real_dlsym(), nullptr};
}

// glibc reads the return address to learn whose RTLD_NEXT and RTLD_DEFAULT are meant, so its dlsym must be
// jumped to, in every build. This one has no version, and so serves the callers of both of glibc's.
#ifdef __x86_64__
PLIMSOLL_ASSEMBLE("dlsym", R"(
  endbr64
  mov (%rsp), %rdx
  sub $24, %rsp
  .cfi_adjust_cfa_offset 24
  mov %rdi, (%rsp)
  mov %rsi, 8(%rsp)
  call plimsoll_answer_dlsym
  mov (%rsp), %rdi
  mov 8(%rsp), %rsi
  add $24, %rsp
  .cfi_adjust_cfa_offset -24
  test %rax, %rax
  jz 1f
  jmp *%rax
1:
  mov %rdx, %rax
  ret
)");
#else
PLIMSOLL_ASSEMBLE("dlsym", R"(
  hint 34
  stp x29, x30, [sp, -32]!
  .cfi_adjust_cfa_offset 32
  .cfi_rel_offset x30, 8
  stp x0, x1, [sp, 16]
  mov x2, x30
  bl plimsoll_answer_dlsym
  mov x16, x0
  mov x17, x1
  ldp x0, x1, [sp, 16]
  ldp x29, x30, [sp], 32
  .cfi_adjust_cfa_offset -32
  .cfi_restore x30
  cbz x16, 1f
  br x16
1:
  mov x0, x17
  ret
)");
#endif

}  // namespace plimsoll::tracer

/// Asking the loader what it has unloaded would take its lock for each stack. A thread that holds that lock
/// may be waiting for this one, as for Python's GIL in a callback of dl_iterate_phdr.
extern "C" [[gnu::visibility("default")]] int dlclose(void* handle) noexcept {
  using Close = int (*)(void*);
  // This is no guarded static, whose guard and the loader's lock could be taken in either order.
  static constinit std::atomic<Close> next{nullptr};
  if (next == nullptr) next = reinterpret_cast<Close>(dlsym(RTLD_NEXT, "dlclose"));
  const int result = next.load()(handle);
  plimsoll::tracer::forget_known_stacks();
  plimsoll::tracer::forget_counted_lookups();
  return result;
}
