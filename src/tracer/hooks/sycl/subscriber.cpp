#include "tracer/hooks/sycl/subscriber.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "support/abi/card.hpp"
#include "support/base/error.hpp"
#include "support/os/library.hpp"
#include "tracer/hooks/opencl/layer.hpp"
#include "tracer/hooks/sycl/releases.hpp"

namespace plimsoll::tracer::ur {
namespace {

struct SeenDevices {
  std::mutex mutex;
  std::vector<Handle> handles;
};
constexpr auto* seen_devices = never_destroyed<SeenDevices>;

bool lies_on_opencl(Handle device) { return backend_of(device) == backend_opencl; }

/// On OpenCL, urQueueFlush waits for the queue. The other back ends need no flush.
Result flush_sycl_queue(Handle queue) {
  std::uintptr_t native = 0;
  if (!opencl::has_started() || !lies_on_opencl(state().runtime().queue_device.value<Handle>(queue)))
    return success;
  const Result result = functions.queue_native(queue, nullptr, &native);
  return result == success ? opencl::next.clFlush(static_cast<cl_command_queue>(detail::pointer_to(native)))
                           : result;
}

/// The order, and those that are left out, are those of the SYCL driver's list.
std::vector<Handle> list_sycl_devices() {
  const queues::Runtime& runtime = state().runtime();
  std::unique_lock lock{seen_devices().mutex};
  const std::vector<Handle> seen = seen_devices().handles;
  lock.unlock();
  std::multimap<std::tuple<bool, bool, std::string>, Handle> ranked;
  for (Handle device : seen) {
    if (queues::InfoQuery{functions.device_info, device_usm}.value<Uint>(device) == 0) continue;
    const bool is_gpu =
        queues::InfoQuery{functions.device_info, device_type}.value<Result>(device) == type_gpu;
    ranked.emplace(std::tuple{!is_gpu, lies_on_opencl(device),
                              runtime.platform_name.text(runtime.device_platform.value<Handle>(device))},
                   device);
  }
  return queues::in_order_of_rank(ranked);
}

bool is_sycl_processor(Handle device) {
  return queues::InfoQuery{functions.device_info, device_type}.value<Result>(device) == type_cpu;
}

std::string card_of_sycl_device(Handle device) {
  if (std::uintptr_t native = 0; opencl::has_started() && lies_on_opencl(device) &&
                                 functions.device_native(device, &native) == success) {
    return opencl::card_of(detail::pointer_to(native));
  }
  const auto ask = [](Uint what) { return queues::InfoQuery{functions.device_info, what}; };
  const auto uuid = ask(device_vendor_id).value<Uint>(device) == detail::amd_vendor_id
                        ? detail::uuid_from_pci_address(ask(device_pci_address).text(device))
                        : ask(device_uuid).value<detail::CardUuid>(device);
  return uuid != detail::CardUuid{} ? detail::card_with_uuid(uuid) : "";
}

queues::Progress progress_of_sycl_event(Handle event) {
  Result status = event_complete;
  const Result result = functions.event_info(event, event_status, sizeof status, &status, nullptr);
  if (is_out_of_memory(result)) return queues::Progress::out_of_memory;
  const bool has_ended = result != success || status <= event_complete || status == event_failed;
  return has_ended ? queues::Progress::finished : queues::Progress::unfinished;
}

queues::Runtime describe_sycl_runtime() {
  const auto of_device = [](Uint what) { return queues::InfoQuery{functions.device_info, what}; };
  return {.family = "sycl",
          .platform_name = {functions.platform_info, platform_name},
          .platform_version = {functions.platform_info, platform_version},
          .device_name = of_device(device_name),
          .device_version = of_device(device_version),
          .driver_version = of_device(driver_version),
          .device_platform = of_device(device_platform),
          .device_parent = of_device(device_parent),
          .device_total_bytes = of_device(device_total_bytes),
          .device_free_bytes = of_device(device_free_bytes),
          .context_devices = {functions.context_info, context_devices},
          .queue_context = {functions.queue_info, queue_context},
          .queue_device = {functions.queue_info, queue_device},
          .kernel_name = {functions.kernel_info, kernel_name},
          .image_element_bytes = {functions.image_info, image_element_bytes},
          .is_processor = is_sycl_processor,
          .reuses_events = [](Handle device) { return !lies_on_opencl(device); },
          .list_devices = list_sycl_devices,
          .card_of = card_of_sycl_device,
          .progress_of = progress_of_sycl_event,
          .retain_event = functions.event_retain,
          .release_event = functions.event_release,
          .wait = functions.event_wait,
          .flush = flush_sycl_queue};
}

/// It is chosen at the first call of each function.
const Handlers* handlers_for(const Notification& call) {
  static constinit std::array<std::atomic<const Handlers*>, 1024> known{};
  if (call.function >= known.size()) return nullptr;
  std::atomic<const Handlers*>& place = known.at(call.function);
  const Handlers* handlers = place.load(std::memory_order_acquire);
  if (handlers != nullptr) return handlers;
  auto found = handlers_for_memory(call.name);
  if (!found) found = handlers_for_objects(call.name);
  if (!found) found = handlers_for_command(call);
  auto made = std::make_unique<Handlers>(std::move(found).value_or(Handlers{}));
  return place.compare_exchange_strong(handlers, made.get()) ? made.release() : handlers;
}

/// The thread's outermost call. Its Call keeps the back end's calls of OpenCL, CUDA or HIP from being counted
/// again.
struct OpenCall {
  Call call;
  const Handlers* handlers = nullptr;
  Invocation invocation;
};

// Neither has a destructor, as DPC++ makes calls after the thread's destructors have run.
thread_local OpenCall* open_call = nullptr;
thread_local unsigned open_call_depth = 0;

void on_call_begin(std::uint16_t /*type*/, void* /*parent*/, void* /*event*/, std::uint64_t /*instance*/,
                   const void* data) {
  if (open_call_depth++ != 0) return;
  detail::attempt([&] {
    auto open = std::make_unique<OpenCall>();
    if (!open->call) return;
    const auto& call = *static_cast<const Notification*>(data);
    open->handlers = handlers_for(call);
    open->invocation.arguments = call.arguments;
    if (open->handlers != nullptr && open->handlers->begin) open->handlers->begin(open->invocation);
    open_call = open.release();
  });
}

void on_call_end(std::uint16_t /*type*/, void* /*parent*/, void* /*event*/, std::uint64_t /*instance*/,
                 const void* data) {
  if (open_call_depth == 1 && open_call != nullptr) {
    const std::unique_ptr<OpenCall> open{std::exchange(open_call, nullptr)};
    open->invocation.result = static_cast<const Notification*>(data)->result;
    if (open->handlers != nullptr && open->handlers->end)
      detail::attempt([&] { open->handlers->end(open->invocation); });
  }
  if (open_call_depth != 0) --open_call_depth;
}

/// Looks only in a library that is loaded, which then stays so.
template <class Function>
bool find_function(const char* library, const char* symbol, Function*& function) noexcept {
  function = library == nullptr ? nullptr : os::Library::if_loaded(library).find<Function>(symbol);
  return function != nullptr;
}

/// Returns why it cannot, or nothing.
std::optional<std::string> subscribe(const char* stream, unsigned major, unsigned minor) {
  StreamId (*register_stream)(const char*) = nullptr;
  std::int32_t (*register_callback)(StreamId, std::uint16_t, Subscriber) = nullptr;
  const char* const dispatcher = std::getenv("XPTI_FRAMEWORK_DISPATCHER");
  if (!find_function(dispatcher, "xptiRegisterStream", register_stream) ||
      !find_function(dispatcher, "xptiRegisterCallback", register_callback))
    return "the library in XPTI_FRAMEWORK_DISPATCHER takes no subscribers";
  Functions found;
  if (auto fault = find_functions(major, minor, found)) return fault;
  functions = found;
  const StreamId id = register_stream(stream);
  register_callback(id, call_ends, on_call_end);
  register_callback(id, call_begins, on_call_begin);
  record_fact("SYCL's Unified Runtime", fmt::format("{}.{}", major, minor));
  return std::nullopt;
}

}  // namespace

queues::RuntimeState& state() {
  static const queues::Runtime runtime = describe_sycl_runtime();
  static auto* const instance = new queues::RuntimeState{runtime};
  return *instance;
}

void note_devices(std::span<const Handle> devices) {
  auto& [mutex, handles] = seen_devices();
  const std::lock_guard lock{mutex};
  for (Handle device : devices) {
    if (device != nullptr && std::ranges::find(handles, device) == handles.end()) handles.push_back(device);
  }
}

// NOLINTBEGIN(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] void xptiTraceInit(unsigned major, unsigned minor,
                                                             const char* /*version*/, const char* stream) {
  if (!is_traced() || stream == nullptr) return;
  detail::attempt([&] {
    if (notice_unknown_libsycl() || std::string_view{stream} != "ur.call") return;
    if (const auto fault = subscribe(stream, major, minor)) notice_unseen_sycl(*fault);
  });
}

extern "C" [[gnu::visibility("default")]] void xptiTraceFinish(const char* /*stream*/) {}

/// Given this callback, the runtime makes an XPTI event for each call within a submission and never frees it:
/// about 3 KB a kernel. The tracer has stacks of its own, so the callback is passed on only for other
/// subscribers.
extern "C" [[gnu::visibility("default")]] Result urLoaderConfigSetCodeLocationCallback(Handle config,
                                                                                       void* callback,
                                                                                       void* data) {
  if (is_only_subscriber()) return success;
  Result (*own)(Handle, void*, void*) = nullptr;
  return find_function(ur_library, "urLoaderConfigSetCodeLocationCallback", own) ? own(config, callback, data)
                                                                                 : success;
}
// NOLINTEND(readability-identifier-naming)

}  // namespace plimsoll::tracer::ur
