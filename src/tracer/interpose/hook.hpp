#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <exception>
#include <optional>
#include <span>
#include <string_view>

#include "tracer/interpose/gate_lock.hpp"
#include "tracer/record/recording.hpp"

// A sanitizer calls dlsym while it starts, when neither its checks nor the functions that it wraps can run.
#define PLIMSOLL_UNCHECKED __attribute__((no_sanitize("address", "thread", "undefined")))

/// Puts a handler in front of a vendor's function, however the program reaches it. All that is here is
/// constant-initialised, as other libraries' constructors may call a hook before this library's have run.
namespace plimsoll::tracer {

/// What CUDA and HIP return. Zero is success.
using Status = int;
constexpr Status symbol_not_found = 500;

using Dlsym = void* (*)(void*, const char*);
/// The C library's dlsym, which the tracer's own hides.
PLIMSOLL_UNCHECKED Dlsym real_dlsym() noexcept;
/// Calls it on behalf of the tracer.
void* look_up_from_here(void* handle, const char* symbol) noexcept;

/// Counts the program's calls of dlsym, one of which follows nearly every dlopen. To ask a library for the
/// same symbol again does not count.
PLIMSOLL_UNCHECKED void count_lookup(const void* handle, const char* symbol) noexcept;
/// Call after dlclose, as another library may get the handle.
void forget_counted_lookups() noexcept;
std::uint64_t lookup_count() noexcept;

/// A vendor's library. The tracer never loads it, and keeps it loaded once it has found it.
class VendorLibrary {
 public:
  explicit constexpr VendorLibrary(std::span<const char* const> sonames) noexcept : sonames_{sonames} {}

  [[nodiscard]] bool is_loaded() noexcept;
  /// The library's own definition, or null.
  [[nodiscard]] void* find(const char* symbol) noexcept;

 private:
  std::span<const char* const> sonames_;
  std::atomic<void*> handle_{nullptr};
};

/// A function of a VendorLibrary, for the tracer's own calls, which no hook sees.
template <class Signature>
class Import;

template <class... Parameters>
class Import<Status(Parameters...)> {
 public:
  constexpr Import(VendorLibrary& library, const char* symbol) noexcept
      : library_{library}, symbol_{symbol} {}

  /// Gives symbol_not_found if the library lacks it.
  Status operator()(Parameters... arguments) const {
    void* function = find();
    if (function == nullptr) return symbol_not_found;
    return reinterpret_cast<Status (*)(Parameters...)>(function)(arguments...);
  }

  void* find() const noexcept {
    if (!is_looked_up_.load(std::memory_order_acquire)) [[unlikely]] {
      function_.store(library_.find(symbol_), std::memory_order_relaxed);
      is_looked_up_.store(library_.is_loaded(), std::memory_order_release);
    }
    return function_.load(std::memory_order_relaxed);
  }

 private:
  VendorLibrary& library_;
  const char* symbol_;
  mutable std::atomic<void*> function_{nullptr};
  mutable std::atomic<bool> is_looked_up_{false};
};

/// How the caller came by a function. Each route has its own entry and target, so that another interposer
/// sees the calls that it would have seen, and cannot form a loop with this one.
enum class Route : std::uint8_t { linked, by_name, by_version, from_plimsoll };

struct Hook {
  VendorLibrary& library;
  const char* symbol;
  /// cuGetProcAddress takes the name without suffixes, and the version that introduced this form.
  const char* base_name;
  int version;
  /// A null stream is the thread's own, and not the legacy one.
  bool is_per_thread;
  Gating gating;
  void* (*entry)(Route route) noexcept;
  std::array<std::atomic<void*>, 4> targets{};
  std::atomic<void*> known_original{nullptr};

  /// Returns the library's own definition, or null.
  void* original() noexcept;
  /// Returns null if there is none.
  void* target(Route route) noexcept;
  /// Returns the entry for `route`, which from now on leads to `function`.
  void* lead_to(Route route, void* function) noexcept {
    targets.at(static_cast<std::size_t>(route)).store(function, std::memory_order_relaxed);
    return entry(route);
  }
};

std::span<Hook* const> all_hooks() noexcept;
/// Returns null if there is none.
Hook* hook_of(std::string_view symbol) noexcept;

/// The call that a handler stands in front of.
class Next {
 public:
  template <class Forward>
  Next(const Hook& hook, Route route, const Forward& forward, bool is_nested = false) noexcept
      : hook_{hook}, route_{route}, is_nested_{is_nested}, forward_{&forward}, call_{[](const void* erased) {
          return (*static_cast<const Forward*>(erased))();
        }} {}

  /// Makes the call with the program's own arguments.
  Status operator()() const { return *(status_ = call_(forward_)); }
  /// What the call gave. It is made now if it has not been.
  [[nodiscard]] Status result() const { return status_ ? *status_ : (*this)(); }

  /// Returns the same call of the program's, made in another way.
  template <class Forward>
  [[nodiscard]] Next instead(const Forward& forward) const noexcept {
    return {hook_, route_, forward, is_nested_};
  }

  [[nodiscard]] const char* name() const noexcept { return hook_.base_name; }
  [[nodiscard]] bool is_per_thread() const noexcept { return hook_.is_per_thread; }
  /// Whether libplimsoll.so calls, for a program that links it.
  [[nodiscard]] bool is_from_plimsoll() const noexcept { return route_ == Route::from_plimsoll; }
  /// Whether another runtime calls, within its own Call. Then nothing may be recorded.
  [[nodiscard]] bool is_nested() const noexcept { return is_nested_; }

  /// Whether the call's stream is capturing, once the driver has been asked.
  mutable std::optional<bool> is_captured;

 private:
  const Hook& hook_;
  Route route_;
  bool is_nested_;
  const void* forward_;
  Status (*call_)(const void*);
  mutable std::optional<Status> status_;
};

/// Runs a handler within a Call, or only forwards if that is false. If the handler throws, the program still
/// gets the vendor's answer.
template <class... Parameters>
[[gnu::noinline]] Status dispatch(Hook& hook, Route route, Status (*handler)(const Next&, Parameters...),
                                  Parameters... arguments) {
  auto* target = reinterpret_cast<Status (*)(Parameters...)>(hook.target(route));
  if (target == nullptr) return symbol_not_found;
  // The gate also holds calls within a Call, such as those that SYCL makes of CUDA.
  const InsideGate inside{hook.gating != Gating::none};
  if (hook.gating != Gating::none && OwnCommands::are_active()) return target(arguments...);
  const Call call;
  if (!call && (hook.gating != Gating::captures || !is_traced())) return target(arguments...);
  const auto forward = [&] { return target(arguments...); };
  const Next next{hook, route, forward, !call};
  try {
    return handler(next, arguments...);
  } catch (const std::exception&) {
    return next.result();
  }
}

/// This form is for a handler that must see every call, also within a Call. It gets the target, and must not
/// throw.
template <class... Parameters>
Status dispatch(Hook& hook, Route route, Status (*handler)(Status (*)(Parameters...), Parameters...),
                Parameters... arguments) {
  auto* target = reinterpret_cast<Status (*)(Parameters...)>(hook.target(route));
  return target != nullptr ? handler(target, arguments...) : symbol_not_found;
}

template <class Function>
consteval auto as_handler(Function function) {
  return +function;
}

template <Hook& TheHook, auto Handler, class = decltype(Handler)>
struct Entries;

template <Hook& TheHook, auto Handler, class First, class... Parameters>
struct Entries<TheHook, Handler, Status (*)(First, Parameters...)> {
  template <Route TheRoute>
  static Status enter(Parameters... arguments) {
    return dispatch<Parameters...>(TheHook, TheRoute, Handler, arguments...);
  }

  static void* entry(Route route) noexcept {
    constexpr std::array all{enter<Route::linked>, enter<Route::by_name>, enter<Route::by_version>,
                             enter<Route::from_plimsoll>};
    return reinterpret_cast<void*>(all.at(static_cast<std::size_t>(route)));
  }
};

}  // namespace plimsoll::tracer

// An exported function that jumps through a pointer. C++ cannot define one from a signature alone.
#ifdef __x86_64__
#define PLIMSOLL_JUMP(pointer) "endbr64\n jmp *" pointer "(%rip)\n"
#elif defined(__aarch64__)
#define PLIMSOLL_JUMP(pointer) \
  "hint 34\n adrp x16, " pointer "\n ldr x16, [x16, :lo12:" pointer "]\n br x16\n"
#else
#error "Hooks are written for x86-64 and AArch64."
#endif
#define PLIMSOLL_ASSEMBLE(symbol, body)                                                            \
  asm(".pushsection .text\n .p2align 4\n .globl " symbol "\n .type " symbol ", %function\n" symbol \
      ":\n .cfi_startproc\n" body ".cfi_endproc\n .size " symbol ", . - " symbol "\n .popsection\n")

// NOLINTBEGIN(bugprone-macro-parentheses)
/// Apply these to a list of a vendor's functions. The first defines an Import from the `library` in scope for
/// each, and the second looks them up. A look-up takes the loader's lock, which a library's constructor holds
/// while it calls the driver. So it must not be left to a thread that holds one of the tracer's locks.
#define PLIMSOLL_IMPORT(member, symbol, parameters) \
  inline constinit Import<Status parameters> member{library, #symbol};
#define PLIMSOLL_FIND_NOW(member, symbol, parameters) real::member.find();

/// At namespace scope, outside an anonymous one. The last argument is the handler, a function or a lambda
/// that takes `const Next&` and then exactly the vendor's parameters.
#define PLIMSOLL_HOOK(library, symbol, base_name, version, is_per_thread, ...)                              \
  PLIMSOLL_GATED_HOOK(library, symbol, base_name, version, is_per_thread, ::plimsoll::tracer::Gating::none, \
                      __VA_ARGS__)
#define PLIMSOLL_GATED_HOOK(library, symbol, base_name, version, is_per_thread, gating, ...)                \
  namespace hook_of_##symbol {                                                                              \
    constexpr auto handler = ::plimsoll::tracer::as_handler(__VA_ARGS__);                                   \
    extern ::plimsoll::tracer::Hook hook;                                                                   \
    using Its = ::plimsoll::tracer::Entries<hook, handler>;                                                 \
    constinit ::plimsoll::tracer::Hook hook{library,       #symbol, base_name, version,                     \
                                            is_per_thread, gating,  Its::entry};                            \
    [[gnu::used, gnu::retain, gnu::section("plimsoll_hooks")]] constinit ::plimsoll::tracer::Hook* listed = \
        &hook;                                                                                              \
    [[gnu::used, gnu::visibility("hidden")]] constinit auto* linked asm("plimsoll_linked_" #symbol) =       \
        &Its::enter<::plimsoll::tracer::Route::linked>;                                                     \
  }                                                                                                         \
  PLIMSOLL_ASSEMBLE(#symbol, PLIMSOLL_JUMP("plimsoll_linked_" #symbol))
// NOLINTEND(bugprone-macro-parentheses)
