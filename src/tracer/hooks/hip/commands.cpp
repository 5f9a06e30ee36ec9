// HIP's launches, copies and fills, the order between streams, and waits.

#include "tracer/hooks/hip/hooks.hpp"
#include "tracer/work/copy_end.hpp"

namespace plimsoll::tracer::hip {
namespace {

using Size = std::size_t;
using Extent = std::array<std::uint32_t, 3>;

const char* name_of_function(const void* function) {
  auto* ask = reinterpret_cast<const char* (*)(const void*)>(library.find("hipKernelNameRef"));
  return ask != nullptr ? ask(function) : nullptr;
}

const char* name_of_stub(const void* stub) {
  auto* ask =
      reinterpret_cast<const char* (*)(const void*, cu::Handle)>(library.find("hipKernelNameRefByPtr"));
  return ask != nullptr ? ask(stub, nullptr) : nullptr;
}

template <class Shared, class... Rest>
Status launch_stub(const Next& next, const void* stub, Extent /*grid*/, Extent /*block*/,
                   void** /*arguments*/, Shared /*shared_bytes*/, cu::Handle stream, Rest... /*rest*/) {
  return tracker().launch(next, stream, stub, name_of_stub);
}

CopyEnd end_at(const void* pointer) {
  static const int device_type = [] {
    int version = 0;
    real::runtime_version(&version);
    return version < rocm::version_of(6, 0) ? rocm::early_memory_type_device : cu::memory_type_device;
  }();
  const HiddenCalls hidden{tracker().api};
  rocm::PointerAttributes attributes;
  const bool is_on_device = real::pointer_attributes(&attributes, pointer) == cu::success &&
                            (attributes.memory_type == device_type || attributes.is_managed != 0);
  return {detail::address_of(pointer), is_on_device ? attributes.device : CopyEnd::host};
}

/// HIP goes by the addresses too, whatever direction the program names.
template <class... Direction>
Event linear(void* to, const void* from, Size bytes, Direction... /*direction*/) {
  return copy_event(end_at(to), end_at(from), bytes);
}

Event rows(void* to, Size /*to_pitch*/, const void* from, Size /*from_pitch*/, Size width_bytes, Size height,
           int /*direction*/) {
  return linear(to, from, width_bytes * height);
}

Event between_peers(void* to, int to_device, const void* from, int from_device, Size bytes) {
  return copy_event({detail::address_of(to), to_device}, {detail::address_of(from), from_device}, bytes);
}

CopyEnd end_in_symbol(const void* symbol, Size offset) {
  CopyEnd end{detail::address_of(symbol) + offset, 0};
  real::get_device(&end.device);
  return end;
}

Event to_symbol(const void* symbol, const void* from, Size bytes, Size offset, int /*direction*/) {
  return copy_event(end_in_symbol(symbol, offset), end_at(from), bytes);
}

Event from_symbol(void* to, const void* symbol, Size bytes, Size offset, int /*direction*/) {
  return copy_event(end_at(to), end_in_symbol(symbol, offset), bytes);
}

}  // namespace

#define PLIMSOLL_HIP_FORMS(hook, name, ...) \
  hook(name, __VA_ARGS__::plain);           \
  hook(name##Async, __VA_ARGS__::async)

PLIMSOLL_HIP_FORMS(PLIMSOLL_HIP_STREAM_HOOK, hipMemcpy, On::Copy<linear<int>>);
PLIMSOLL_HIP_FORMS(PLIMSOLL_HIP_STREAM_HOOK, hipMemcpy2D, On::Copy<rows>);
PLIMSOLL_HIP_FORMS(PLIMSOLL_HIP_STREAM_HOOK, hipMemcpyToSymbol, On::Copy<to_symbol>);
PLIMSOLL_HIP_FORMS(PLIMSOLL_HIP_STREAM_HOOK, hipMemcpyFromSymbol, On::Copy<from_symbol>);
PLIMSOLL_HIP_FORMS(PLIMSOLL_HIP_HOOK, hipMemcpyHtoD, On::Copy<linear<>>);
PLIMSOLL_HIP_FORMS(PLIMSOLL_HIP_HOOK, hipMemcpyDtoH, On::Copy<linear<>>);
PLIMSOLL_HIP_FORMS(PLIMSOLL_HIP_HOOK, hipMemcpyDtoD, On::Copy<linear<>>);
PLIMSOLL_HIP_FORMS(PLIMSOLL_HIP_HOOK, hipMemcpyPeer, On::Copy<between_peers>);
PLIMSOLL_HIP_HOOK(hipMemcpyWithStream,
                  [](const Next& next, void* to, const void* from, Size bytes, int, cu::Handle stream) {
                    return tracker().submit(
                        next, stream, [&] { return linear(to, from, bytes); }, Tracker::Waits::if_host_copy);
                  });

PLIMSOLL_HIP_FORMS(PLIMSOLL_HIP_STREAM_HOOK, hipMemset, On::Command<void*, int, Size>);
PLIMSOLL_HIP_FORMS(PLIMSOLL_HIP_STREAM_HOOK, hipMemset2D, On::Command<void*, Size, int, Size, Size>);
PLIMSOLL_HIP_FORMS(PLIMSOLL_HIP_HOOK, hipMemsetD8, On::Command<void*, unsigned char, Size>);
PLIMSOLL_HIP_FORMS(PLIMSOLL_HIP_HOOK, hipMemsetD16, On::Command<void*, unsigned short, Size>);
PLIMSOLL_HIP_FORMS(PLIMSOLL_HIP_HOOK, hipMemsetD32, On::Command<void*, int, Size>);

PLIMSOLL_HIP_STREAM_HOOK(hipLaunchKernel, launch_stub<Size>);
PLIMSOLL_HIP_STREAM_HOOK(hipLaunchCooperativeKernel, launch_stub<unsigned>);
PLIMSOLL_HIP_HOOK(hipExtLaunchKernel, launch_stub<Size, cu::Handle, cu::Handle, int>);
PLIMSOLL_HIP_HOOK(hipModuleLaunchKernel, On::launch<name_of_function, void**, void**>);
PLIMSOLL_HIP_STREAM_HOOK(hipGraphLaunch, On::Command<cu::Handle>::async);
PLIMSOLL_HIP_STREAM_HOOK(hipStreamAddCallback, On::stream_first<rocm::StreamCallback, void*, unsigned>);
PLIMSOLL_HIP_STREAM_HOOK(hipLaunchHostFunc, On::stream_first<cu::HostFunction, void*>);
PLIMSOLL_HIP_HOOK(hipStreamWaitValue32, On::stream_first<void*, std::uint32_t, unsigned, std::uint32_t>);
PLIMSOLL_HIP_HOOK(hipStreamWaitValue64, On::stream_first<void*, std::uint64_t, unsigned, std::uint64_t>);
PLIMSOLL_HIP_HOOK(hipMemPrefetchAsync, On::Command<const void*, Size, int>::async);

PLIMSOLL_HIP_STREAM_HOOK(hipEventRecord, On::record_event<>);
PLIMSOLL_HIP_STREAM_HOOK(hipStreamWaitEvent, On::order_after);
PLIMSOLL_HIP_STREAM_HOOK(hipStreamSynchronize, On::wait_for_stream);
PLIMSOLL_HIP_STREAM_HOOK(hipStreamQuery, On::wait_for_stream);
PLIMSOLL_HIP_HOOK(hipEventSynchronize, On::wait_for_event);
PLIMSOLL_HIP_HOOK(hipEventQuery, On::wait_for_event);
PLIMSOLL_HIP_HOOK(hipDeviceSynchronize, On::wait_for_context);
PLIMSOLL_HIP_STREAM_HOOK(hipStreamBeginCapture, On::begin_capture<int>);
PLIMSOLL_HIP_STREAM_HOOK(hipStreamEndCapture, On::end_capture);

}  // namespace plimsoll::tracer::hip
