// What unmodified programs and the tracer call, and Plimsoll's driver does not.
//
// Kernels do nothing here, but for those of kernels.cpp. Three variables make the driver behave badly, each
// with a size in bytes: STAND_IN_HELD_BY_LAUNCH is host memory that a launch holds until it has run, and
// STAND_IN_LOST_BY_LAUNCH and STAND_IN_LOST_ON_DEVICE_BY_LAUNCH are never given back.

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "stand_in/cuda/state.hpp"

namespace plimsoll::test {

#pragma GCC visibility push(default)
extern "C" NewerLaunch cuLaunchKernel_v99;
/// It stands for the forms with pointers of 32 bits.
extern "C" cu::Result cuMemsetD8() { return invalid_value; }
/// Counts the calls of cuGetProcAddress.
extern "C" std::size_t stand_in_search_count();
#pragma GCC visibility pop

namespace {

constexpr std::uint64_t per_thread_forms = 2;

constinit std::atomic<std::size_t> search_count{0};

std::size_t bytes_from(const char* variable) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::stoul(text) : 0;
}

void* resident_memory(std::size_t bytes) {
  return mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
}

cu::Handle own_if_null(cu::Handle stream) {
  return stream != nullptr ? stream : detail::pointer_to(cu::per_thread_stream);
}

cu::Result copy_and_wait(cu::Pointer to, cu::Pointer from, std::size_t bytes) {
  const cu::Result result = cuMemcpyAsync(to, from, bytes, nullptr);
  return result == cu::success ? cuStreamSynchronize(nullptr) : result;
}

/// Plain allocations end with their context, and mapped pages do not.
void free_chunks_of(Context& context) {
  std::erase_if(state().regions, [&](const auto& region) {
    const bool ends = region.second.owner == &context && region.second.kind == Region::Kind::chunk;
    if (ends) context.gpu.free_chunk(region.first);
    return ends;
  });
}

/// cuStreamSynchronize as a later driver might have it.
cu::Result synchronize_in_future(int* answer, cu::Handle stream) {
  *answer = future_version;
  return cuStreamSynchronize(stream);
}

cu::Result launch_in_future(cu::Handle stream, cu::Handle executable) {
  return cuGraphLaunch(executable, stream);
}

void* exported(const std::string& symbol) {
#define PLIMSOLL_LIST(member, name, parameters) {#name, reinterpret_cast<void*>(name)},
  static const auto* const symbols = new std::map<std::string, void*>{PLIMSOLL_CUDA_FUNCTIONS(
      PLIMSOLL_LIST) PLIMSOLL_CUDA_EXTRAS(PLIMSOLL_LIST) PLIMSOLL_CUDA_PROGRAM_FUNCTIONS(PLIMSOLL_LIST)};
#undef PLIMSOLL_LIST
  const auto found = symbols->find(symbol);
  return found != symbols->end() ? found->second : nullptr;
}

void* form_of(const std::string& name, int version, std::uint64_t flags) {
  ++search_count;
  if (name == "cuLaunchKernel" && version >= future_version)
    return reinterpret_cast<void*>(cuLaunchKernel_v99);
  if (name == "cuStreamSynchronize" && version >= future_version) {
    return reinterpret_cast<void*>(synchronize_in_future);
  }
  if (name == "cuGraphLaunch" && version >= future_version) return reinterpret_cast<void*>(launch_in_future);
  // From these versions the driver gives a second form, which the stand-in may lack.
  using Second = std::pair<std::string_view, int>;
  for (const auto& [changed, since] :
       {Second{"cuGetProcAddress", 12000}, Second{"cuMemAdvise", 12020}, Second{"cuMemPrefetchAsync", 12020},
        Second{"cuMemcpyBatchAsync", 13000}, Second{"cuCtxSynchronize", 13000},
        Second{"cuStreamBeginCapture", 10010}}) {
    if (name == changed) return exported(version >= since ? name + "_v2" : name);
  }
  void* twin = flags == per_thread_forms ? exported(name + "_ptsz") : nullptr;
  if (twin != nullptr) return twin;
  void* second = exported(name + "_v2");
  return second != nullptr ? second : exported(name);
}

}  // namespace

std::size_t stand_in_search_count() { return search_count; }

cu::Result cuLaunchKernel_v99(int a, int b, int c, int d, int e, int f, int g, int h, int i, double half) {
  const bool is_whole = std::array{a, b, c, d, e, f, g, h, i} == std::array{1, 2, 3, 4, 5, 6, 7, 8, 9};
  return is_whole && half == 0.5 ? cu::success : invalid_value;
}

void launch_idle_kernel(Stream& stream) {
  static const std::size_t held_bytes = bytes_from("STAND_IN_HELD_BY_LAUNCH");
  static const std::size_t lost_bytes = bytes_from("STAND_IN_LOST_BY_LAUNCH");
  static const std::size_t lost_device_bytes = bytes_from("STAND_IN_LOST_ON_DEVICE_BY_LAUNCH");
  if (lost_bytes != 0) resident_memory(lost_bytes);
  if (lost_device_bytes != 0) stream.context->gpu.allocate_chunk(lost_device_bytes);
  std::shared_ptr<void> held;
  if (held_bytes != 0) held = {resident_memory(held_bytes), [](void* memory) { munmap(memory, held_bytes); }};

  StandInCounts& counts = state().counts;
  auto unfinished = std::shared_ptr<void>{nullptr, [](void*) { --state().unfinished_kernels; }};
  counts.most_unfinished_kernels = std::max(counts.most_unfinished_kernels, ++state().unfinished_kernels);
  ++counts.kernels;
  submit(stream, {[held = std::move(held), unfinished = std::move(unfinished)] {}});
}

cu::Result cuDriverGetVersion(int* version) {
  *version = 13000;
  return cu::success;
}

cu::Result cuGetProcAddress(const char* name, void** function, int version, std::uint64_t flags) {
  *function = form_of(name, version, flags);
  return *function != nullptr ? cu::success : not_found;
}

cu::Result cuGetProcAddress_v2(const char* name, void** function, int version, std::uint64_t flags,
                               int* status) {
  *function = form_of(name, version, flags);
  if (status != nullptr) *status = *function != nullptr ? 0 : 1;
  return cu::success;
}

cu::Result cuCtxGetDevice(cu::Device* device) {
  return entry([&] { *device = device_of(current_context()); });
}

cu::Result cuCtxSynchronize_v2(cu::Handle context) {
  if (context == nullptr) return cuCtxSynchronize();
  cuCtxPushCurrent_v2(context);
  const cu::Result result = cuCtxSynchronize();
  cuCtxPopCurrent_v2(&context);
  return result;
}

cu::Result cuDevicePrimaryCtxRelease_v2(cu::Device device) {
  return entry([&] {
    Context& context = context_of(device);
    if (context.references == 0) throw Failure{cu::invalid_context};
    if (--context.references != 0) return;
    free_chunks_of(context);
    context.id = 0;
  });
}

cu::Result cuDevicePrimaryCtxReset_v2(cu::Device device) {
  entry([&] { free_chunks_of(context_of(device)); });
  return cuStandInReset(device);
}

/// The simulated cards have no handles for other devices' drivers.
cu::Result cuMemGetHandleForAddressRange(void* /*handle*/, cu::Pointer /*address*/, std::size_t /*bytes*/,
                                         int /*type*/, std::uint64_t /*flags*/) {
  return invalid_value;
}

cu::Result cuModuleUnload(cu::Handle module) {
  return entry([&] { require(state().modules.erase(module) == 1); });
}

cu::Result cuFuncGetName(const char** name, cu::Handle kernel) {
  return entry([&] {
    const auto known = state().kernels.find(kernel);
    if (known == state().kernels.end()) throw Failure{invalid_handle};
    *name = known->second->c_str();
  });
}

cu::Result cuLaunchKernel_ptsz(cu::Handle kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                               unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                               cu::Handle stream, void** parameters, void** extra) {
  return cuLaunchKernel(kernel, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes,
                        own_if_null(stream), parameters, extra);
}

cu::Result cuLaunchKernelEx(const cu::LaunchConfig* config, cu::Handle kernel, void** parameters,
                            void** extra) {
  const auto& [grid, block, shared_bytes, stream, attributes, attribute_count] = *config;
  return cuLaunchKernel(kernel, grid[0], grid[1], grid[2], block[0], block[1], block[2], shared_bytes, stream,
                        parameters, extra);
}

cu::Result cuStreamSynchronize_ptsz(cu::Handle stream) { return cuStreamSynchronize(own_if_null(stream)); }

cu::Result cuMemcpyHtoD_v2(cu::Pointer to, const void* from, std::size_t bytes) {
  return copy_and_wait(to, detail::address_of(from), bytes);
}

cu::Result cuMemcpyDtoH_v2(void* to, cu::Pointer from, std::size_t bytes) {
  return copy_and_wait(detail::address_of(to), from, bytes);
}

cu::Result cuMemcpyDtoD_v2(cu::Pointer to, cu::Pointer from, std::size_t bytes) {
  return cuMemcpyAsync(to, from, bytes, nullptr);
}

cu::Result cuMemcpy3DAsync_v2(const cu::Copy3D* copy, cu::Handle stream) {
  const auto slice = [](const cu::VolumeSide& side, std::size_t z) {
    const std::size_t rows = ((side.z + z) * side.height) + side.y;
    return cu::CopySide{.device = side.device + (rows * side.pitch) + side.x_bytes, .pitch = side.pitch};
  };
  for (std::size_t z = 0; z < copy->depth; ++z) {
    const cu::Copy2D rows{slice(copy->from, z), slice(copy->to, z), copy->width_bytes, copy->height};
    if (const cu::Result result = cuMemcpy2DAsync_v2(&rows, stream); result != cu::success) return result;
  }
  return cu::success;
}

// NOLINTBEGIN(readability-non-const-parameter): CUDA's signature.
cu::Result cuMemcpyBatchAsync_v2(cu::Pointer* to, cu::Pointer* from, std::size_t* bytes, std::size_t count,
                                 void* /*attributes*/, std::size_t* /*attribute_starts*/,
                                 std::size_t /*attribute_count*/, cu::Handle stream) {
  // NOLINTEND(readability-non-const-parameter)
  for (std::size_t index = 0; index < count; ++index) {
    const cu::Result result = cuMemcpyAsync(to[index], from[index], bytes[index], stream);
    if (result != cu::success) return result;
  }
  return cu::success;
}

}  // namespace plimsoll::test
