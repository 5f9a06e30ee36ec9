// USM, buffers, images and physical pages, and the questions about a device's capacity.
//
// A subscriber cannot skip a call. So a request that the budget refuses goes ahead for one byte, which is
// given back, and its result is replaced. That holds on every back end.

#include <algorithm>

#include "tracer/hooks/sycl/subscriber.hpp"

namespace plimsoll::tracer::ur {
namespace {

bool is_shortage(Result result) noexcept {
  return is_out_of_memory(result) || result == out_of_resources || result == invalid_usm_size ||
         result == invalid_buffer_size;
}

void reserve_block(Invocation& call, TracedBlock block, bool can_overflow) {
  if (block.bytes == 0) return;
  call.fits = state().memory().reserve(call.request.emplace(std::move(block)), can_overflow);
}

/// Reserves for a call whose size is the argument at `size_at`.
void reserve_before_call(Invocation& call, TracedBlock block, std::size_t size_at, bool can_overflow = true) {
  block.bytes = call.at<Size>(size_at);
  reserve_block(call, std::move(block), can_overflow);
  if (call.request && !call.fits) call.at<Size>(size_at) = 1;
}

/// `undo` frees what the call has made. `on_host` is given the request and the place for its result.
void finish_block(Invocation& call, std::size_t made_at, const std::function<void(void*)>& undo,
                  const std::function<Result(const TracedBlock&, void**)>& on_host = {}) {
  void** const place = call.at<void**>(made_at);
  if (!call.request || place == nullptr) return;
  TracedBlock& block = *call.request;
  void* const made = call.has_succeeded() ? *place : nullptr;
  if (!call.fits && made != nullptr) undo(made);
  const Outcome on_device =
      call.fits ? queues::outcome_of(block, made, is_shortage(*call.result)) : Outcome::refused_by_budget;
  const auto try_host = [&] {
    void* other = nullptr;
    return queues::outcome_of(block, on_host(block, &other) == success ? other : nullptr);
  };
  const Outcome outcome =
      state().memory().finish(block, on_device, on_host ? std::cref(try_host) : Attempt{});
  if (outcome != Outcome::served && call.fits) return;
  *place = detail::pointer_to(block.address);
  *call.result = outcome == Outcome::served ? success : out_of_device_memory;
}

/// Such a function takes a context, a device unless the memory is the host's, a description and a pool.
Handlers handlers_for_usm(MemoryKind kind) {
  const std::size_t description_at = kind == MemoryKind::pinned ? 1 : 2;
  const auto begin = [=](Invocation& call) {
    queues::Devices& devices = state().devices();
    const auto* const description = call.at<const UsmDescription*>(description_at);
    const queues::Device* const device = kind == MemoryKind::pinned ? devices.of_context(call.at<Handle>(0))
                                                                    : devices.find(call.at<Handle>(1));
    if (device == nullptr) return;
    reserve_before_call(
        call,
        {.device = *device, .alignment = description != nullptr ? description->alignment : 0, .kind = kind},
        description_at + 2);
  };
  const auto end = [=](Invocation& call) {
    Handle context = call.at<Handle>(0);
    finish_block(
        call, description_at + 3, [&](void* made) { functions.usm_free(context, made); },
        [&](const TracedBlock& block, void** made) {
          const UsmDescription plain{.alignment = static_cast<Uint>(block.alignment)};
          return functions.usm_allocate_host(context, &plain, nullptr, block.bytes, made);
        });
  };
  return {begin, end};
}

std::optional<TracedBlock> new_memory_object(const Invocation& call, Event::Source source) {
  const Uint flags = call.at<Uint>(1);
  Handle context = call.at<Handle>(0);
  const queues::Device* const device = state().devices().of_context(context);
  if (device == nullptr) return std::nullopt;
  // DPC++ offers the program's memory to an integrated GPU too, but Level Zero makes a copy of it.
  const bool is_lent = (flags & use_host_pointer) != 0 && state().runtime().is_processor(device->handle);
  return queues::new_object(context, *device, source, is_lent, (flags & allocate_on_host) != 0);
}

/// Returns the flags that put a buffer or an image in host memory.
Uint flags_for_host(const Invocation& call) {
  const Uint flags = call.at<Uint>(1);
  return (flags & use_host_pointer) != 0 ? flags : flags | allocate_on_host;
}

void release_made_object(void* object) { functions.memory_release(object); }

/// While XPTI is on, DPC++ asks for the native handle of a buffer even if it could not be made, and would
/// crash before its exception reached the program. That one question gets a buffer of one byte.
thread_local Handle context_of_failed_buffer = nullptr;

void begin_native_buffer(Invocation& call) {
  Handle context = std::exchange(context_of_failed_buffer, nullptr);
  if (context == nullptr || call.at<Handle>(0) != nullptr) return;
  if (functions.buffer_create(context, read_write, 1, nullptr, &call.substitute) == success) {
    call.at<Handle>(0) = call.substitute;
  }
}

void end_native_buffer(Invocation& call) {
  if (call.substitute != nullptr) functions.memory_release(call.substitute);
}

void begin_buffer(Invocation& call) {
  if (auto block = new_memory_object(call, Event::Source::plain))
    reserve_before_call(call, std::move(*block), 2);
}

void end_buffer(Invocation& call) {
  finish_block(call, 4, release_made_object, [&](const TracedBlock& block, void** buffer) {
    return functions.buffer_create(call.at<Handle>(0), flags_for_host(call), block.bytes,
                                   call.at<const void*>(3), buffer);
  });
  if (call.has_succeeded() || call.at<Handle*>(4) == nullptr) return;
  *call.at<Handle*>(4) = nullptr;
  context_of_failed_buffer = call.at<Handle>(0);
}

// The size of these two is known only once they exist, so one that does not fit is made and taken back.
void end_image(Invocation& call) {
  auto block = call.has_succeeded() ? new_memory_object(call, Event::Source::image) : std::nullopt;
  if (!block) return;
  block->bytes = queues::InfoQuery{functions.memory_info, memory_bytes}.value<Size>(*call.at<Handle*>(5));
  reserve_block(call, std::move(*block), true);
  finish_block(call, 5, release_made_object, [&](const TracedBlock& /*block*/, void** image) {
    return functions.image_create(call.at<Handle>(0), flags_for_host(call), call.at<const void*>(2),
                                  call.at<const void*>(3), call.at<void*>(4), image);
  });
}

void end_pitched_usm(Invocation& call) {
  const queues::Device* const device = state().devices().find(call.at<Handle>(1));
  if (!call.has_succeeded() || device == nullptr) return;
  reserve_block(call, {.device = *device, .bytes = *call.at<Size*>(8) * call.at<Size>(5)}, false);
  finish_block(call, 7, [&](void* block) { functions.usm_free(call.at<Handle>(0), block); });
}

void begin_pages(Invocation& call) {
  if (const queues::Device* const device = state().devices().find(call.at<Handle>(1)))
    reserve_before_call(
        call, {.device = *device, .name_kind = NameKind::object, .source = Event::Source::mapped}, 2, false);
}

void end_pages(Invocation& call) {
  finish_block(call, 4, [](void* pages) { functions.pages_release(pages); });
}

void end_partition(Invocation& call) {
  if (!call.has_succeeded()) return;
  state().blocks().add_part(*call.at<Handle*>(4), call.at<Handle>(0),
                            call.at<const BufferRegion*>(3)->offset);
}

/// DPC++ keeps a buffer itself until its commands have finished.
void begin_release(Invocation& call) {
  if (Handle whole = state().blocks().release_object(call.at<Handle>(0)))
    call.charge = state().memory().remove(object_name(whole));
}

void end_device_info(Invocation& call) {
  const auto what = call.at<Result>(1);
  if (what != device_total_bytes && what != device_free_bytes && what != device_most_bytes) return;
  auto* const answer = call.at<std::uint64_t*>(3);
  if (!call.has_succeeded() || answer == nullptr || call.at<Size>(2) < sizeof *answer) return;
  using enum queues::Capacity;
  const auto capacity =
      what == device_total_bytes ? total : (what == device_free_bytes ? free : largest_block);
  *answer = std::min(*answer, state().devices().ceiling(call.at<Handle>(0), capacity).value_or(*answer));
}

}  // namespace

std::optional<Handlers> handlers_for_memory(std::string_view name) {
  if (name == "urUSMDeviceAlloc") return handlers_for_usm(MemoryKind::device);
  if (name == "urUSMSharedAlloc") return handlers_for_usm(MemoryKind::managed);
  if (name == "urUSMHostAlloc") return handlers_for_usm(MemoryKind::pinned);
  if (name == "urUSMPitchedAllocExp") return Handlers{.end = end_pitched_usm};
  if (name == "urUSMFree") {
    return Handlers{
        [](Invocation& call) { call.freed = state().blocks().begin_free(pointer_name(call.at<void*>(1))); },
        [](Invocation& call) { state().blocks().end_free(call.freed, call.has_succeeded()); }};
  }
  if (name == "urMemBufferCreate") return Handlers{begin_buffer, end_buffer};
  if (name == "urMemGetNativeHandle") return Handlers{begin_native_buffer, end_native_buffer};
  if (name == "urMemImageCreate") return Handlers{.end = end_image};
  if (name == "urMemBufferPartition") return Handlers{.end = end_partition};
  if (name == "urPhysicalMemCreate") return Handlers{begin_pages, end_pages};
  if (name == "urMemRetain" || name == "urPhysicalMemRetain") {
    return Handlers{[](Invocation& call) { state().blocks().retain_object(call.at<Handle>(0)); }};
  }
  if (name == "urMemRelease" || name == "urPhysicalMemRelease") return Handlers{begin_release};
  if (name == "urDeviceGetInfo") return Handlers{.end = end_device_info};
  return std::nullopt;
}

}  // namespace plimsoll::tracer::ur
