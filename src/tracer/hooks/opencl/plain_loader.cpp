// Every OpenCL object begins with a pointer to its vendor's table of functions, through which any loader
// calls. Under a loader without layers, the layer's hooks go into those tables. Exporting OpenCL's names
// instead would change what they mean in every process, also in those with another loader or none.

#include "tracer/hooks/opencl/plain_loader.hpp"

#include <algorithm>
#include <mutex>
#include <span>

#include "support/base/error.hpp"
#include "support/os/loaded_binaries.hpp"
#include "tracer/hooks/opencl/layer.hpp"

namespace plimsoll::tracer::opencl {
namespace {

using FunctionTable = std::array<void*, slot_count>;

struct VendorTable {
  void** live;
  FunctionTable original;
  const VendorTable* earlier;
};

/// The list only grows, and a table is in it before any of its entries changes.
constinit std::atomic<const VendorTable*> vendor_tables{nullptr};

void** table_of_object(Handle object) noexcept { return *static_cast<void***>(object); }

const VendorTable* find_vendor_table(void* const* live) noexcept {
  const VendorTable* table = vendor_tables.load(std::memory_order_acquire);
  while (table != nullptr && table->live != live) table = table->earlier;
  return table;
}

void* vendors_own_function(Handle object, cl_uint slot) noexcept {
  if (object == nullptr) return nullptr;
  void** const live = table_of_object(object);
  const VendorTable* const table = find_vendor_table(live);
  return table != nullptr ? table->original.at(slot) : live[slot];
}

Handle platform_among(const cl_context_properties* properties) noexcept {
  for (; properties != nullptr && properties[0] != 0; properties += 2) {
    if (properties[0] == CL_CONTEXT_PLATFORM)
      return detail::pointer_to(static_cast<std::uintptr_t>(properties[1]));
  }
  return nullptr;
}

constexpr cl_uint slot_of(auto member) noexcept { return (NextLayer{}.*member).slot; }

/// The object by which a loader chooses the vendor.
template <cl_uint Slot>
Handle deciding_object(const auto& args) noexcept {
  if constexpr (Slot == slot_of(&NextLayer::clWaitForEvents)) {
    return std::get<0>(args) != 0 && std::get<1>(args) != nullptr ? *std::get<1>(args) : nullptr;
  } else if constexpr (Slot == slot_of(&NextLayer::clCreateContext)) {
    if (Handle platform = platform_among(std::get<0>(args))) return platform;
    return std::get<1>(args) != 0 && std::get<2>(args) != nullptr ? *std::get<2>(args) : nullptr;
  } else if constexpr (Slot == slot_of(&NextLayer::clCreateContextFromType)) {
    auto* platform = static_cast<cl_platform_id>(platform_among(std::get<0>(args)));
    if (platform == nullptr) next.clGetPlatformIDs(1U, &platform, nullptr);
    return platform;
  } else {
    return std::get<0>(args);
  }
}

template <cl_uint Slot, class Result, class... Args>
Result call_vendor(Args... args) {
  void* const function = vendors_own_function(deciding_object<Slot>(std::tuple{args...}), Slot);
  if (function != nullptr) return reinterpret_cast<Result (*)(Args...)>(function)(args...);
  if constexpr (std::is_same_v<Result, cl_int>) {
    return CL_INVALID_VALUE;
  } else {
    return Result();
  }
}

template <cl_uint Slot, class Result, class... Args>
void* way_to_vendor(const Entry<Result(Args...)>& /*entry*/) noexcept {
  // These two take no object, and a loader answers them without a table.
  if constexpr (Slot == slot_of(&NextLayer::clGetPlatformIDs) ||
                Slot == slot_of(&NextLayer::clGetExtensionFunctionAddress)) {
    return nullptr;
  } else {
    return reinterpret_cast<void*>(call_vendor<Slot, Result, Args...>);
  }
}

/// A table ends with the last function of its platform's version. Zero if that is older than 1.2.
cl_uint table_length(Handle platform) {
  auto* const ask = reinterpret_cast<decltype(queues::InfoQuery::query)>(
      vendors_own_function(platform, next.clGetPlatformInfo.slot));
  const std::string version = queues::InfoQuery{ask, CL_PLATFORM_VERSION}.text(platform);
  if (!version.starts_with("OpenCL ") || version < "OpenCL 1.2") return 0;
  if (version < "OpenCL 2.0") return next.clCreateCommandQueueWithProperties.slot;
  if (version < "OpenCL 2.1") return next.clCloneKernel.slot;
  return version < "OpenCL 3.0" ? next.clCreateBufferWithProperties.slot : slot_count;
}

/// Changes all of the entries or none.
bool put_hooks_into(std::span<void*> live) {
  if (find_vendor_table(live.data()) != nullptr) return true;
  auto table = std::make_unique<VendorTable>(VendorTable{live.data(), {}, vendor_tables.load()});
  std::ranges::copy(live, table->original.begin());
  return os::write_loaded_data({detail::address_of(static_cast<const void*>(live.data())), live.size_bytes()},
                               [&] {
                                 vendor_tables.store(table.release(), std::memory_order_release);
                                 for (std::size_t slot = 0; slot < live.size(); ++slot) {
                                   if (live[slot] != nullptr && hooks.at(slot) != nullptr)
                                     std::atomic_ref{live[slot]}.store(hooks.at(slot));
                                 }
                               });
}

bool start_layer_over_vendors(const void* loader) {
  FunctionTable target{};
#define PLIMSOLL_LEAD_TO_VENDOR(symbol) \
  target.at(next.symbol.slot) = way_to_vendor<slot_of(&NextLayer::symbol)>(next.symbol);
  PLIMSOLL_OPENCL_FUNCTIONS(PLIMSOLL_LEAD_TO_VENDOR)
#undef PLIMSOLL_LEAD_TO_VENDOR
  void* const list_platforms = keep_library_at(loader).find(next.clGetPlatformIDs.name);
  target.at(next.clGetPlatformIDs.slot) = list_platforms;
  return list_platforms != nullptr && start_layer(slot_count, target.data(), loader) == CL_SUCCESS;
}

bool hook_platforms(void* vendor_entry, const void* loader) {
  // Another loader passes its calls through the layer, and they would come to it twice.
  if (has_started() && !is_in_vendor_tables) return false;
  auto* const list_platforms = reinterpret_cast<decltype(next.clGetPlatformIDs.call)>(
      reinterpret_cast<decltype(next.clGetExtensionFunctionAddress.call)>(vendor_entry)(
          "clIcdGetPlatformIDsKHR"));
  if (list_platforms == nullptr) return true;
  bool is_whole = true;
  for (cl_platform_id platform : list_handles<cl_platform_id>(list_platforms)) {
    if (platform == nullptr) continue;
    const cl_uint length = table_length(platform);
    keep_library_at(vendor_entry);
    static constinit std::mutex mutex;
    const std::lock_guard lock{mutex};
    if (!has_started()) is_in_vendor_tables = start_layer_over_vendors(loader);
    if (!is_in_vendor_tables || length == 0 || !put_hooks_into({table_of_object(platform), length}))
      is_whole = false;
  }
  return is_whole;
}

/// No libOpenCL says of what kind it is, so the texts that it holds must tell.
bool is_opencl_without_layers(const os::LoadedBinary& library) {
  return library.file_name().starts_with("libOpenCL") && !library.has_text("OPENCL_LAYERS");
}

/// This runs at the start for a program that links the library, as it may be killed, and at the end for one
/// that opens it.
[[gnu::constructor, gnu::destructor]] void check_opencl_loader() {
  const auto cannot_be_hooked = [](const os::LoadedBinary& library) {
    return is_opencl_without_layers(library) && !library.has_text("OpenCL/vendors");
  };
  if (!has_started() && os::any_loaded_binary(cannot_be_hooked) && is_traced()) report_unseen_opencl();
}

}  // namespace

bool is_in_plain_loader(const void* code) noexcept {
  const auto found = os::loaded_binary_at(detail::address_of(code));
  // Only the list of all binaries is sure to have their segments.
  return found && os::any_loaded_binary([&](const os::LoadedBinary& library) {
           return library.bias == found->bias && is_opencl_without_layers(library);
         });
}

void report_unseen_opencl() noexcept {
  const detail::RunSettings& settings = run_settings();
  const bool is_controlled = settings.has_budget() || settings.overflows || settings.max_in_flight != 0;
  notify_once(Event::Notice::blind,
              "this program's libOpenCL was built without layers, and some or all of its OpenCL calls are "
              "neither seen nor limited. Put ocl-icd 2.3 or Khronos's loader first in LD_LIBRARY_PATH",
              is_controlled);
}

void hook_vendor(void* vendor_entry, const void* caller) noexcept {
  if (vendor_entry == nullptr || !is_in_plain_loader(caller) || !is_traced()) return;
  bool is_seen = false;
  detail::attempt([&] { is_seen = hook_platforms(vendor_entry, caller); });
  if (!is_seen) report_unseen_opencl();
}

}  // namespace plimsoll::tracer::opencl
