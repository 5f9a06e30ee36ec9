#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "support/abi/opencl.hpp"
#include "support/os/library.hpp"
#include "tracer/work/queues/runtime_state.hpp"

/// The OpenCL layer. The loader passes each call through it, whoever made the call and however it found the
/// function.
namespace plimsoll::tracer::opencl {

using queues::Handle;

/// The loader's table has this many functions in OpenCL 3.0.
constexpr cl_uint slot_count =
    (offsetof(cl_icd_dispatch, clSetContextDestructorCallback) / sizeof(void*)) + 1;

/// A function of the loader's table, as the next layer has it.
template <class Function>
struct Entry {
  using Signature = Function;
  Signature* call = nullptr;
  const char* name = nullptr;
  cl_uint slot = 0;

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
  auto operator()(auto* first, Args... args) const {
    return reinterpret_cast<Signature*>(function_for(first))(first, args...);
  }
};

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
// NOLINTBEGIN(bugprone-macro-parentheses)
struct NextLayer {
#define PLIMSOLL_DECLARE(symbol) \
  Entry<decltype(::symbol)> symbol{nullptr, #symbol, offsetof(cl_icd_dispatch, symbol) / sizeof(void*)};
  PLIMSOLL_OPENCL_FUNCTIONS(PLIMSOLL_DECLARE)
#undef PLIMSOLL_DECLARE
#define PLIMSOLL_DECLARE(symbol) Extension<decltype(::symbol)> symbol{#symbol};
  PLIMSOLL_OPENCL_EXTENSION_FUNCTIONS(PLIMSOLL_DECLARE)
#undef PLIMSOLL_DECLARE
};
// NOLINTEND(bugprone-macro-parentheses)
#pragma GCC diagnostic pop

/// Calls through these do not come back to the layer.
inline constinit NextLayer next;
/// Null entries pass through.
inline constinit std::array<void*, slot_count> hooks{};

/// Whether the hooks stand in the vendors' own tables, for a loader without layers.
inline constinit std::atomic<bool> is_in_vendor_tables{false};

/// Fills `next` from `target`, and then `hooks`. `loader` is any address in the loader.
cl_int start_layer(cl_uint count, void* const* target, const void* loader);
/// Keeps the library that holds `address` loaded for good. The result is empty if there is none.
os::Library keep_library_at(const void* address);

queues::RuntimeState& state();
/// Names the card as support/abi/card.hpp says.
std::string card_of(Handle device);
/// Whether a loader has started the layer.
bool has_started() noexcept;

void hook_memory();
void hook_objects();
void hook_commands();
/// Does what clEnqueueSVMFree does without a callback, but in sight of the layer.
void free_svm_in_queue(cl_command_queue queue, cl_uint count, void** pointers, void* context);

template <class Signature>
void install(const Entry<Signature>& entry, std::type_identity_t<Signature*> hook) noexcept {
  if (entry.call != nullptr) hooks.at(entry.slot) = reinterpret_cast<void*>(hook);
}

template <class Signature>
void install(Extension<Signature>& extension, std::type_identity_t<Signature*> hook) noexcept {
  extension.hook = reinterpret_cast<void*>(hook);
}

/// The hooks that OpenCL shares with SYCL see all handles as untyped pointers.
template <class Object>
queues::InfoQuery info_query(const Entry<cl_int(Object*, cl_uint, std::size_t, void*, std::size_t*)>& query,
                             cl_uint what) noexcept {
  return {reinterpret_cast<decltype(queues::InfoQuery::query)>(query.call), what};
}

template <class Object, class Function, class... Args>
std::vector<Object> list_handles(const Function& function, Args... args) {
  cl_uint count = 0;
  if (function(args..., 0U, nullptr, &count) != CL_SUCCESS) return {};
  std::vector<Object> handles(count);
  if (count != 0 && function(args..., count, handles.data(), nullptr) != CL_SUCCESS) return {};
  return handles;
}

/// Calls a function that gives its status as its result or through its last parameter, and returns both.
template <class Function, class... Args>
auto call_for_status(const Function& function, std::tuple<Args...> args) {
  auto& last = std::get<sizeof...(Args) - 1>(args);
  if constexpr (std::is_same_v<decltype(last), cl_int*&>) {
    cl_int own = CL_SUCCESS;
    if (last == nullptr) last = &own;
    auto* const made = std::apply(function, args);
    return std::pair{made, *last};
  } else {
    const cl_int status = std::apply(function, args);
    return std::pair{status, status};
  }
}

constexpr bool is_out_of_memory(cl_int status) noexcept {
  return status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY;
}

}  // namespace plimsoll::tracer::opencl
