// CUDA's tracker, and the objects in its contexts.

#include <string>

#include "tracer/hooks/cuda/hooks.hpp"
#include "tracer/hooks/cuda/memory/device_memory.hpp"
#include "tracer/hooks/cuda/paging/arguments.hpp"

namespace plimsoll::tracer::cuda {
namespace {

constexpr StreamApi nvidia{.family = "cuda",
                           .device_traits = detail::device_traits::of_cuda,
                           .current_context =
                               [] {
                                 cu::Handle context = nullptr;
                                 real::context_current(&context);
                                 return context;
                               },
                           .record_versions =
                               [] {
                                 int version = 0;
                                 if (real::driver_version(&version) != cu::success) return;
                                 record_fact("CUDA driver", std::to_string(version / 1000) + "." +
                                                                std::to_string(version % 1000 / 10));
                               },
                           .card_of = card_of,
                           .legacy_stream = cu::legacy_stream,
                           .current_ordinal = real::context_device,
                           .device_name = real::device_name,
                           .device_total = real::device_total,
                           .memory_info = real::memory_info,
                           .event_create = real::event_create,
                           .event_destroy = real::event_destroy,
                           .event_record = real::event_record,
                           .event_query = real::event_query,
                           .is_capturing = real::is_capturing,
                           .exchange_capture_mode = real::exchange_capture_mode,
                           .trim_heaps = DeviceMemory::trim_all_heaps};

using Object = Event::Object;
using Options = void**;

Status unload_program(const Next& next, cu::Handle program) {
  forget_kernel_layouts();
  return tracker().destroy(next, Object::program, program);
}

}  // namespace

Tracker& tracker() {
  static auto* const instance = new Tracker{nvidia};
  return *instance;
}

PLIMSOLL_CUDA_HOOK(cuStreamCreate, , 2000, On::create_stream<>);
PLIMSOLL_CUDA_HOOK(cuStreamCreateWithPriority, , 5050, On::create_stream<int>);
PLIMSOLL_CUDA_HOOK(cuGreenCtxStreamCreate, , 12050,
                   [](const Next& next, cu::Handle* made, cu::Handle, unsigned flags, int) {
                     return tracker().create_stream(next, made, flags);
                   });
PLIMSOLL_CUDA_HOOK(cuStreamDestroy, _v2, 4000, On::destroy<Object::stream>);

PLIMSOLL_CUDA_HOOK(cuEventCreate, , 2000, On::create<Object::event, unsigned>);
PLIMSOLL_CUDA_HOOK(cuIpcOpenEventHandle, , 4010, On::create<Object::event, cu::IpcHandle>);
PLIMSOLL_CUDA_HOOK(cuEventDestroy, _v2, 4000, On::destroy<Object::event>);

PLIMSOLL_CUDA_HOOK(cuModuleLoad, , 2000, On::create<Object::program, const char*>);
PLIMSOLL_CUDA_HOOK(cuModuleLoadData, , 2000, On::create<Object::program, const void*>);
PLIMSOLL_CUDA_HOOK(cuModuleLoadDataEx, , 2010,
                   On::create<Object::program, const void*, unsigned, int*, Options>);
PLIMSOLL_CUDA_HOOK(cuModuleLoadFatBinary, , 2000, On::create<Object::program, const void*>);
PLIMSOLL_CUDA_HOOK(cuModuleUnload, , 2000, unload_program);
PLIMSOLL_CUDA_HOOK(cuLibraryLoadData, , 12000,
                   On::create_without_context<Object::program, const void*, int*, Options, unsigned, int*,
                                              Options, unsigned>);
PLIMSOLL_CUDA_HOOK(cuLibraryLoadFromFile, , 12000,
                   On::create_without_context<Object::program, const char*, int*, Options, unsigned, int*,
                                              Options, unsigned>);
PLIMSOLL_CUDA_HOOK(cuLibraryUnload, , 12000, unload_program);

PLIMSOLL_CUDA_HOOK(cuGraphCreate, , 10000, On::create_without_context<Object::graph, unsigned>);
PLIMSOLL_CUDA_HOOK(cuGraphClone, , 10000, On::create_without_context<Object::graph, cu::Handle>);
PLIMSOLL_CUDA_HOOK(cuGraphDestroy, , 10000, On::destroy<Object::graph>);

}  // namespace plimsoll::tracer::cuda
