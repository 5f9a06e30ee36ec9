// This file serves a device's blocks off the fast path, with options, kinds, arenas, debug mode and tracing.

#include <bit>

#include "library/device/access.hpp"
#include "library/device/block_lookup.hpp"
#include "library/driver/runtime_task.hpp"
#include "library/heap/refusal.hpp"
#include "library/residency/pager.hpp"
#include "support/base/error.hpp"

namespace plimsoll::detail {

void DeviceCore::refuse_pointers() const {
  fail(ErrorCode::unsupported, "{} has no pointers: use allocate_block", driver_->info().name);
}

Heap& DeviceCore::heap_for(const AllocateOptions& options) {
  refuse_after_fork();
  if (!std::has_single_bit(options.alignment) || options.alignment > largest_alignment) {
    fail(ErrorCode::invalid_argument, "the alignment {} is not a power of two up to {}", options.alignment,
         format_size(largest_alignment));
  }
  if (options.kind != MemoryKind::managed && (options.affinity != Affinity::device || options.read_mostly)) {
    fail(ErrorCode::invalid_argument, "affinity and read_mostly are for managed memory, not for {} memory",
         name_of(options.kind));
  }
  if (options.affinity > Affinity::host)
    fail(ErrorCode::invalid_argument, "the affinity is neither device nor host");
  if (options.kind != MemoryKind::device) {
    if ((options.overflow && options.kind != MemoryKind::shareable) || options.arena != nullptr) {
      fail(ErrorCode::invalid_argument, "overflow and arenas are for device memory, not for {} memory",
           name_of(options.kind));
    }
    return kind_heaps_.for_options(options).heap;
  }
  if (options.arena == nullptr) return heap_;
  const ArenaHandle& handle = Access::handle(*options.arena);
  if (&handle.device() != this) {
    fail(ErrorCode::invalid_argument, "the arena belongs to {}, not to {}",
         handle.device().driver().info().name, driver_->info().name);
  }
  return handle.arena().heap;
}

Request DeviceCore::request_for(std::size_t bytes, const AllocateOptions& options, const Heap& heap) const {
  const std::size_t unit_bytes = std::max(granule_bytes, driver_->capabilities().least_alignment);
  // Blocks that all need the frameworks' alignment then leave no slivers between them.
  const std::size_t size_unit_bytes = std::max(unit_bytes, std::min(options.alignment, 2 * granule_bytes));
  Request request{bytes, align_up(bytes, size_unit_bytes), std::max(options.alignment, unit_bytes),
                  intern_label(options.label)};
  if (debugger_) request.bytes = debugger_->padded_bytes(request);
  request.size_class = heap.class_for(request.bytes);
  request.may_wait_on_device = !options.avoid_stream_waits;
  return request;
}

std::optional<NativeStream> DeviceCore::if_usable(const StreamRef& stream) const {
  if (driver_->is_gone_or_capturing(stream.handle)) return std::nullopt;
  return stream.handle;
}

std::optional<NativeStream> DeviceCore::stream_for_checks(const StreamRef& stream) {
  if (is_in_runtime_task()) return std::nullopt;
  if (!stream.is_cache()) return if_usable(stream);
  if (driver_->is_gone() || !attempt([&] { driver_->wait_for_all_work(); })) return std::nullopt;
  return owned_streams_.idle().handle;
}

Event DeviceCore::event(Event::Kind kind, Address address, const StreamRef& stream) const {
  // A raw stream that is capturing cannot be asked for its id, so its handle stands in.
  std::uint64_t id = stream.id;
  if (id == 0 && if_usable(stream)) attempt([&] { id = driver_->stream_id(stream.handle); });
  return {.kind = kind,
          .device = trace_number_,
          .stream = id != 0 ? id : address_of(stream.handle),
          .address = address};
}

Address DeviceCore::place(Heap& heap, const Request& request, const StreamRef& stream,
                          std::chrono::nanoseconds timeout) {
  if (request.live_bytes > cap_bytes_)
    throw past_cap(driver_->info().name, "allocate", request, budget_bytes(), cap_bytes_);
  if (const std::uint64_t id = fast_id(stream); id != 0) {
    if (const Address address = heap.try_allocate(request, id)) return address;
    if (const Address address = heap.try_allocate_in_turn(request, id)) return address;
  }
  const ActiveStream active = streams_.activate(stream);
  // A cache has no handle to hold back, and the heap takes that of a green context's default stream for none.
  const bool can_hold_back = stream.handle != nullptr &&
                             (!stream.is_unordered || driver_->capabilities().barriers_hold_all_work) &&
                             (driver_->command_groups() == nullptr || !is_in_runtime_task());
  if (active.timeline && can_hold_back) return heap.allocate(request, active, timeout);
  Request without_waits = request;
  without_waits.may_wait_on_device = false;
  if (active.timeline) return heap.allocate(without_waits, active, timeout);
  // Nothing is known of the stream's earlier work, so it gets memory that no work can touch.
  return place(heap, without_waits, owned_streams_.idle(), timeout);
}

Address DeviceCore::place_or_overflow(Heap*& heap, Request request, const StreamRef& stream,
                                      const AllocateOptions& options) {
  if (options.overflow && overflow_.pages() && heap == &heap_) return place_paged(request, stream);
  request.has_fallback = options.overflow && overflow_.is_possible();
  try {
    if (const Address address = place(*heap, request, stream, options.timeout)) return address;
  } catch (const OutOfMemory& error) {
    if (!options.overflow || request.has_fallback) throw;
    throw overflow_.explain(error);
  }
  heap = &overflow_.heap();
  request.has_fallback = false;
  request.size_class = heap->class_for(request.bytes);
  const Address address = place(*heap, request, stream, {});
  overflow_.count_block();
  return address;
}

Address DeviceCore::allocate_slowly(std::size_t bytes, StreamRef stream, const AllocateOptions& options,
                                    Site site) {
  Heap* heap = &heap_for(options);
  if (bytes == 0) return 0;
  if (bytes > largest_block_bytes) heap->refuse(bytes);
  const Request request = request_for(bytes, options, *heap);
  const auto note = [&](Event::Kind kind, Address address, Event::Refuser refuser = {}) {
    if (recorder_ == nullptr) return;
    Event made = event(kind, address, stream);
    made.bytes = bytes;
    made.alignment = request.alignment == granule_bytes ? 0 : request.alignment;
    made.label = request.label;
    made.count = number_of(refuser);
    if (const KindHeap* other = kind_heaps_.find([&](const KindHeap& each) { return &each.heap == heap; })) {
      made.memory = static_cast<std::uint64_t>(other->kind.memory);
      made.on_host = other->kind.is_on_host() ? 1 : 0;
    } else {
      made.arena = heap != &heap_ ? 1 : 0;
    }
    recorder_->record(made);
  };

  Address address = 0;
  try {
    address = place_or_overflow(heap, request, stream, options);
  } catch (const OutOfMemory& error) {
    const bool is_over_budget = error.shortage().needed_budget_bytes > error.shortage().budget_bytes;
    note(Event::Kind::failure, 0, is_over_budget ? Event::Refuser::budget : Event::Refuser::driver);
    throw;
  }
  if (options.arena != nullptr)
    arenas_.note_block(Access::handle(*options.arena).arena(), {address, request.bytes});
  if (debugger_) address = debugger_->adopt(address, request, stream_for_checks(stream), site);
  note(Event::Kind::allocate, address);
  return address;
}

Address DeviceCore::resize(Address address, std::size_t bytes, const StreamRef& stream,
                           std::string_view label) {
  if (debugger_ || is_inherited() || bytes > cap_bytes_) return 0;
  const Request request = request_for(bytes, {.label = label}, heap_);
  const auto old = recorder_ != nullptr ? heap_.block_around(address) : std::nullopt;
  if (!old) return heap_.resize(address, request, stream.id);

  // The free is recorded first, because another thread may get the old address at once.
  recorder_->record(event(Event::Kind::free, address, stream));
  const auto note = [&](Event::Kind kind, const Heap::LiveBlock& block) {
    Event made = event(kind, block.range.address, stream);
    made.bytes = block.range.bytes;
    made.label = block.label;
    recorder_->record(made);
  };
  try {
    const Address resized = heap_.resize(address, request, stream.id);
    note(Event::Kind::allocate, resized != 0 ? Heap::LiveBlock{{resized, bytes}, request.label} : *old);
    return resized;
  } catch (const OutOfMemory&) {
    note(Event::Kind::failure, {{0, bytes}, request.label});
    note(Event::Kind::allocate, *old);
    throw;
  }
}

Address DeviceCore::take_untraced(Heap& heap, std::size_t bytes, std::size_t alignment, LabelId label,
                                  const std::optional<StreamRef>& stream) {
  const std::size_t rounded = align_up(bytes, alignment);
  const Request request{bytes, rounded, alignment, label, heap.class_for(rounded), stream.has_value()};
  return place(heap, request, stream ? *stream : owned_streams_.idle(), {});
}

void DeviceCore::return_untraced(Address address, const std::optional<StreamRef>& stream) noexcept {
  attempt([&] { free_in_any_heap(address, stream ? *stream : owned_streams_.idle(), {}); });
}

bool DeviceCore::free_in_any_heap(Address address, const StreamRef& stream,
                                  std::optional<ActiveStream> active) {
  if (free_paged(address, stream, active)) return true;
  const bool may_take_fast_path = !active && !stream.is_unordered;
  const auto free_quickly = [&](Heap& heap) {
    return may_take_fast_path && try_deallocate(heap, address, stream);
  };
  const auto free_in = [&](Heap& heap) {
    if (free_quickly(heap)) return true;
    if (!active && !driver_->is_gone()) active = streams_.activate_for_use(stream);
    return heap.deallocate(address, active ? &*active : nullptr);
  };
  return arenas_.free_block(address, free_in) ||
         kind_heaps_.find([&](KindHeap& each) { return free_quickly(each.heap); }) != nullptr ||
         free_in(heap_) || kind_heaps_.find([&](KindHeap& each) { return free_in(each.heap); }) != nullptr;
}

void DeviceCore::deallocate_slowly(Address address, StreamRef stream,
                                   const std::optional<ActiveStream>& active) {
  if (is_inherited()) return;
  Address outer = address;
  std::optional<Error> corruption;
  if (debugger_) {
    const auto entry = debugger_->remove(address);
    if (!entry) throw describe_misuse(*this, address);
    outer = entry->outer.address;
    const auto checker = stream_for_checks(stream);
    const auto not_now = sleepers_.hold_off();
    corruption =
        debugger_->check_and_scrub(*entry, sleepers_.is_asleep(entry->outer) ? std::nullopt : checker);
  }
  const auto free = [&] { return free_in_any_heap(outer, stream, active); };
  if (!(recorder_ != nullptr ? recorder_->record_free(event(Event::Kind::free, address, stream), free)
                             : free())) {
    throw describe_misuse(*this, address);
  }
  if (stream.id == fenced_stream_id_) default_timeline_->refresh(default_timeline_->open_epoch());
  if (corruption) throw std::move(*corruption);
}

void DeviceCore::deallocate_after(Address address, void* event) {
  if (is_inherited()) return;
  if (driver_->is_gone()) {
    deallocate_slowly(address, default_stream_);
    return;
  }
  if (event == nullptr)
    fail(ErrorCode::invalid_argument, "the event is null, so {:#x} stays allocated", address);
  const auto fence = driver_->wrap_event(event);
  if (debugger_ && !is_in_runtime_task()) fence->wait();
  deallocate_slowly(address, owned_streams_.idle(), streams_.single_point(fence));
}

void DeviceCore::deallocate_after(Address address, const SyncPoints& work) {
  if (debugger_ && !is_in_runtime_task()) {
    // It checks and scrubs the block at once.
    work.refresh();
    for (const auto& [timeline, epoch] : work) timeline->wait(epoch);
  }
  deallocate_slowly(address, driver_->is_gone() ? default_stream_ : owned_streams_.idle(),
                    ActiveStream{.other_work = work});
}

void DeviceCore::deallocate_after_all(Address address) {
  if (is_inherited()) return;
  const auto& [cache, timeline] = deferred_;
  const auto block = find_block(*this, address);
  deallocate(address, cache);
  // A fence for the whole device ruins captures, and a wait for it can hang. So one serves many frees.
  constexpr std::size_t most_deferred_bytes = std::size_t{256} << 20U;
  const std::size_t bytes = block ? std::max(block->range.bytes, largest_small_bytes / 16) : 0;
  if (driver_->info().captures_graphs && deferred_bytes_.fetch_add(bytes) < most_deferred_bytes) return;
  deferred_bytes_ = 0;
  // The driver's own free of the other kinds waits too, and leaves captures alone.
  const bool may_fence = block && block->kind == MemoryKind::device && !driver_->is_gone();
  const Epoch ended = timeline->end_epoch();
  if (auto fence = may_fence ? driver_->fence_device() : nullptr) {
    timeline->note_fenced(ended, std::move(fence));
  } else {
    timeline->wait(ended);
  }
}

Address DeviceCore::allocate_at_once(std::size_t bytes, AllocateOptions options) {
  options.avoid_stream_waits = true;
  return allocate(bytes, owned_streams_.idle(), options, {});
}

bool DeviceCore::deallocate_anywhere(Address address) {
  const std::optional<Address> outer = debugger_ ? debugger_->outer_address(address, false) : address;
  if (!outer) return false;
  std::optional<std::uint64_t> id;
  if (!any_heap_around(*outer, [&](Heap& heap) { return (id = heap.stream_of(*outer)).has_value(); }))
    return false;

  const auto owner = owned_streams_.find(id.value_or(0));
  if (!owner && id != default_stream_.id) driver_->wait_for_all_work();
  deallocate(address, owner ? owner->ref() : default_stream_);
  return true;
}

void DeviceCore::declare_use(Address address, const ActiveStream& stream) {
  refuse_after_fork();
  const std::optional<Address> outer = debugger_ ? debugger_->outer_address(address, true) : address;
  if (!outer || !any_heap_around(*outer, [&](Heap& heap) { return heap.declare_use(*outer, stream); })) {
    throw describe_misuse(*this, address);
  }
  if (recorder_ != nullptr) {
    recorder_->record(
        event(Event::Kind::use, address, {nullptr, stream.id != 0 ? stream.id : address_of(stream.handle)}));
  }
}

bool DeviceCore::would_fit(std::size_t bytes, const AllocateOptions& options) {
  Heap& heap = heap_for(options);
  account().free_spare_blocks();
  if (bytes == 0 || bytes > cap_bytes_) return bytes == 0;
  const auto fits_in = [&](Heap& candidate) {
    return candidate.would_fit(request_for(bytes, options, candidate),
                               &candidate == &heap_ ? arenas_.collectable_bytes() : 0);
  };
  if (options.overflow && overflow_.pages() && &heap == &heap_) {
    static_cast<void>(overflow_.paged_heap());
    return fits_in(heap) || bytes <= overflow_.pager()->room_bytes();
  }
  return fits_in(heap) || (options.overflow && overflow_.is_possible() && fits_in(overflow_.heap()));
}

}  // namespace plimsoll::detail
