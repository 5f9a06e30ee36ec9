#pragma once

#include <array>
#include <atomic>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "tracer/hooks/mirror/mirror.hpp"
#include "tracer/hooks/opencl/layer_abi.hpp"

/// The OpenCL layer. The loader passes each call through it, whoever made the call and however it found the
/// function.
namespace plimsoll::inject::opencl {

namespace ocl = detail::ocl;
using ocl::Bits;
using ocl::Handle;
using ocl::Int;
using ocl::Size;
using ocl::Uint;

/// A function of the loader's table, as the next layer has it.
template <class Function>
struct Entry {
  using Signature = Function;
  Signature* call = nullptr;
  const char* name = nullptr;
  ocl::Slot slot{};

  template <class... Args>
  auto operator()(Args... args) const {
    return call(args...);
  }
};

/// A function that programs get from a platform, and so call past the loader. Its first argument is a context
/// or a queue, which tells the platform if several have been asked.
class AnyExtension {
 public:
  const char* name;
  void* hook = nullptr;

  constexpr explicit AnyExtension(const char* symbol) noexcept : name{symbol} {}
  void offer(void* function) noexcept;

 protected:
  [[nodiscard]] void* function_for(Handle first) const noexcept;

 private:
  std::atomic<void*> first_offered_{nullptr};
  std::atomic<bool> has_several_{false};
};

template <class Function>
struct Extension : AnyExtension {
  using Signature = Function;
  using AnyExtension::AnyExtension;

  template <class... Args>
  auto operator()(Handle first, Args... args) const {
    return reinterpret_cast<Signature*>(function_for(first))(first, args...);
  }
};

// NOLINTBEGIN(bugprone-macro-parentheses)
struct Next {
  using Callback = ocl::Callback;
#define PLIMSOLL_DECLARE(member, symbol, result, parameters) \
  Entry<result parameters> member{.name = #symbol, .slot = ocl::Slot::symbol};
  PLIMSOLL_OPENCL_DISPATCHED_FUNCTIONS(PLIMSOLL_DECLARE)
#undef PLIMSOLL_DECLARE
#define PLIMSOLL_DECLARE(member, symbol, result, parameters) Extension<result parameters> member{#symbol};
  PLIMSOLL_OPENCL_EXTENSION_FUNCTIONS(PLIMSOLL_DECLARE)
  PLIMSOLL_OPENCL_LAYER_EXTENSION_FUNCTIONS(PLIMSOLL_DECLARE)
#undef PLIMSOLL_DECLARE
};
// NOLINTEND(bugprone-macro-parentheses)

/// Calls through these do not come back to the layer.
inline constinit Next next;
/// Null entries pass through.
inline constinit std::array<void*, ocl::slot_count> hooks{};

/// Whether the hooks stand in the vendors' own tables, for a loader without layers.
inline constinit std::atomic<bool> is_in_vendor_tables{false};

/// Fills `next` from `target`, and then `hooks`. `loader` is any address in the loader.
Int start_layer(Uint count, void* const* target, const void* loader);
/// Keeps the library that holds `address` loaded for good. Returns its handle, or null if there is none.
void* keep_library_at(const void* address) noexcept;

mirror::Mirror& state();
/// As in support/abi/card.hpp.
std::string card_of(Handle device);
/// Whether a loader has started the layer.
bool has_started() noexcept;

void hook_memory();
void hook_objects();
void hook_commands();
/// Does what clEnqueueSVMFree does without a callback, but in sight of the layer.
void free_svm_in_queue(Handle queue, Uint count, void** pointers, void* context);

template <class Signature>
void install(const Entry<Signature>& entry, std::type_identity_t<Signature*> hook) noexcept {
  if (entry.call != nullptr) hooks.at(number_of(entry.slot)) = reinterpret_cast<void*>(hook);
}

template <class Signature>
void install(Extension<Signature>& extension, std::type_identity_t<Signature*> hook) noexcept {
  extension.hook = reinterpret_cast<void*>(hook);
}

template <class Function, class... Args>
std::vector<Handle> list_handles(const Function& function, Args... args) {
  Uint count = 0;
  if (function(args..., 0U, nullptr, &count) != ocl::success) return {};
  std::vector<Handle> handles(count);
  if (count != 0 && function(args..., count, handles.data(), nullptr) != ocl::success) return {};
  return handles;
}

/// Calls a function that gives its status as its result or through its last parameter, and returns both.
template <class Function, class... Args>
auto call_for_status(const Function& function, std::tuple<Args...> args) {
  auto& last = std::get<sizeof...(Args) - 1>(args);
  if constexpr (std::is_same_v<decltype(last), Int*&>) {
    Int own = ocl::success;
    if (last == nullptr) last = &own;
    void* const made = std::apply(function, args);
    return std::pair{made, *last};
  } else {
    const Int status = std::apply(function, args);
    return std::pair{status, status};
  }
}

constexpr bool is_out_of_memory(Int status) noexcept {
  return status == ocl::allocation_failure || status == ocl::out_of_host_memory;
}

}  // namespace plimsoll::inject::opencl
