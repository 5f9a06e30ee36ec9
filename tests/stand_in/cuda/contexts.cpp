#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>

#include "stand_in/cuda/state.hpp"

namespace plimsoll::test {
namespace {

std::atomic<pid_t> initialised_by{0};
std::atomic<bool> has_exited{false};

// Plain data, as a thread's destructors may still call the driver.
thread_local std::array<Context*, 8> context_stack{};
thread_local std::size_t context_depth = 0;
thread_local int capture_mode = capture_mode_global;
thread_local bool is_in_callback = false;
thread_local std::array<Stream*, 2> per_thread_streams{};

[[noreturn]] void die(const char* what) {
  std::fprintf(stderr, "libcuda stand-in: %s\n", what);
  std::abort();
}

Stream& per_thread_stream(Context& context) {
  Stream*& stream = per_thread_streams.at(static_cast<std::size_t>(&context - state().contexts.data()));
  if (stream == nullptr) {
    stream = &state().streams.emplace_back(Stream{&context, context.gpu.create_stream(), context.id});
  }
  return *stream;
}

}  // namespace

State& state() {
  static auto* state = new State;
  return *state;
}

void check_callable() {
  if (has_exited) die("called after the driver was shut down at exit");
  if (initialised_by != 0 && initialised_by != getpid()) die("called in a forked child");
  if (is_in_callback) die("called from a callback");
}

void run_as_callback(cu::HostFunction function, void* data) {
  const bool was_in_callback = std::exchange(is_in_callback, true);
  function(data);
  is_in_callback = was_in_callback;
}

Context& context_of(cu::Device device) {
  if (device < 0 || device >= static_cast<int>(state().contexts.size())) throw Failure{invalid_device};
  return state().contexts.at(static_cast<std::size_t>(device));
}

cu::Device device_of(const Context& context) {
  return static_cast<cu::Device>(&context - state().contexts.data());
}

Context& current_context() {
  if (context_depth == 0) throw Failure{cu::invalid_context};
  Context& context = *context_stack.at(context_depth - 1);
  if (context.id == 0) throw Failure{cu::context_is_destroyed};
  return context;
}

Stream& stream_of(cu::Handle handle) {
  if (detail::address_of(handle) <= cu::legacy_stream) return current_context().legacy;
  if (detail::address_of(handle) == cu::per_thread_stream) return per_thread_stream(current_context());
  Stream& stream = *static_cast<Stream*>(handle);
  if (stream.context_id != stream.context->id) die("a stream was used after a reset");
  if (!stream.queue) {
    stream.context->gpu.violate("a dead stream was used");
    throw Failure{invalid_handle};
  }
  return stream;
}

Event& event_of(cu::Handle handle) {
  const auto found = state().events.find(handle);
  if (found == state().events.end()) die("a dead event was used");
  if (found->second->context_id != found->second->context->id) die("an event was used after a reset");
  return *found->second;
}

void note_unsafe_call() {
  for (Capture* capture : state().captures) {
    if (capture_mode != cu::capture_mode_relaxed && capture->mode != cu::capture_mode_relaxed) {
      ruin(*capture, capture_unsupported);
    }
  }
}

cu::Result cuInit(unsigned /*flags*/) {
  return entry([] {
    if (const char* result = std::getenv("STAND_IN_INIT_RESULT")) throw Failure{std::stoi(result)};
    if (initialised_by.exchange(getpid()) == 0) std::atexit([] { has_exited = true; });
  });
}

cu::Result cuGetErrorName(cu::Result result, const char** name) {
  *name = result == cu::out_of_memory ? "CUDA_ERROR_OUT_OF_MEMORY" : nullptr;
  return *name != nullptr ? cu::success : invalid_value;
}

cu::Result cuGetErrorString(cu::Result result, const char** text) {
  *text = result == cu::out_of_memory ? "out of memory" : nullptr;
  return *text != nullptr ? cu::success : invalid_value;
}

cu::Result cuDeviceGetCount(int* count) {
  return entry([&] { *count = static_cast<int>(state().contexts.size()); });
}

cu::Result cuDeviceGet(cu::Device* device, int ordinal) {
  return entry([&] {
    context_of(ordinal);
    *device = ordinal;
  });
}

cu::Result cuDeviceGetName(char* name, int length, cu::Device device) {
  return entry([&] { std::snprintf(name, static_cast<std::size_t>(length), "Stand-in %c", 'A' + device); });
}

cu::Result cuDeviceTotalMem_v2(std::size_t* bytes, cu::Device device) {
  return entry([&] { *bytes = context_of(device).gpu.total_bytes(); });
}

cu::Result cuDeviceGetAttribute(int* value, int attribute, cu::Device /*device*/) {
  return entry([&] {
    switch (attribute) {
      case cu::attribute_host_numa_id: *value = -1; break;
      case cu::attribute_max_pitch: *value = max_pitch_bytes; break;
      case cu::attribute_integrated:
      case cu::attribute_host_page_tables: *value = 0; break;
      default: *value = 1;
    }
  });
}

cu::Result cuDeviceGetUuid_v2(cu::Uuid* uuid, cu::Device device) {
  return entry([&] { *uuid = {0x0a, 0xbc, static_cast<unsigned char>(device_of(context_of(device)))}; });
}

cu::Result cuDeviceCanAccessPeer(int* is_possible, cu::Device device, cu::Device peer) {
  const bool has_peers = std::getenv("STAND_IN_LACKS_PEER_ACCESS") == nullptr;
  return entry([&] { *is_possible = has_peers && &context_of(device) != &context_of(peer) ? 1 : 0; });
}

cu::Result cuCtxEnablePeerAccess(cu::Handle peer, unsigned flags) {
  return memory_call([&](SimulatedGpu& /*gpu*/) {
    require(flags == 0);
    if (peer == &current_context()) throw Failure{cu::invalid_context};
    if (!current_context().peers.insert(static_cast<Context*>(peer)).second)
      throw Failure{cu::peer_access_already_enabled};
  });
}

cu::Result cuStandInCounts(StandInCounts* counts) {
  return entry([&] { *counts = state().counts; });
}

cu::Result cuDevicePrimaryCtxRetain(cu::Handle* handle, cu::Device device) {
  return entry([&] {
    Context& context = context_of(device);
    if (context.id == 0) {
      context.id = ++state().last_id;
      context.legacy = {&context, context.gpu.create_stream(), context.id};
    }
    ++context.references;
    *handle = &context;
  });
}

cu::Result cuDevicePrimaryCtxGetState(cu::Device device, unsigned* flags, int* active) {
  return entry([&] {
    *flags = 0;
    *active = context_of(device).id != 0 ? 1 : 0;
  });
}

cu::Result cuStandInReset(cu::Device device) {
  return entry([&] { context_of(device).id = 0; });
}

cu::Result cuStandInGpu(cu::Device device, SimulatedGpu** gpu) {
  return entry([&] { *gpu = &context_of(device).gpu; });
}

cu::Result cuCtxGetId(cu::Handle handle, std::uint64_t* id) {
  return entry([&] {
    *id = static_cast<Context*>(handle)->id;
    if (*id == 0) throw Failure{cu::context_is_destroyed};
  });
}

cu::Result cuCtxGetCurrent(cu::Handle* handle) {
  return entry([&] { *handle = context_depth == 0 ? nullptr : context_stack.at(context_depth - 1); });
}

cu::Result cuCtxSetCurrent(cu::Handle handle) {
  return entry([&] {
    context_depth -= context_depth != 0 ? 1 : 0;
    if (handle != nullptr) context_stack.at(context_depth++) = static_cast<Context*>(handle);
  });
}

cu::Result cuCtxPushCurrent_v2(cu::Handle handle) {
  return entry([&] { context_stack.at(context_depth++) = static_cast<Context*>(handle); });
}

cu::Result cuCtxPopCurrent_v2(cu::Handle* handle) {
  return entry([&] { *handle = context_stack.at(--context_depth); });
}

cu::Result cuCtxSynchronize() {
  return entry([&](StateLock& lock) {
    Context& context = current_context();
    if (!state().captures.empty()) ruin(**state().captures.begin(), capture_unsupported);
    lock.unlock();
    context.gpu.run_all();
  });
}

cu::Result cuThreadExchangeStreamCaptureMode(int* mode) {
  return entry([&] { std::swap(*mode, capture_mode); });
}

}  // namespace plimsoll::test
