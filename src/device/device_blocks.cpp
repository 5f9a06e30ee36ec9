// A device's blocks off the fast path: options, arenas, debug mode, tracing and misuse.

#include <bit>

#include "base/error.hpp"
#include "device/access.hpp"
#include "device/device_core.hpp"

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
  if (options.arena == nullptr) return heap_;
  const ArenaHandle& handle = Access::handle(*options.arena);
  if (&handle.device() != this) {
    fail(ErrorCode::invalid_argument, "the arena belongs to {}, not to {}",
         handle.device().driver().info().name, driver_->info().name);
  }
  return handle.arena().heap;
}

Request DeviceCore::request_for(std::size_t bytes, const AllocateOptions& options, const Heap& heap) const {
  Request request{bytes, align_up(bytes, granule_bytes), std::max(options.alignment, granule_bytes),
                  intern_label(options.label)};
  if (debugger_) request.bytes = debugger_->padded_bytes(request);
  request.size_class = heap.class_for(request.bytes);
  request.may_wait_on_device = !options.avoid_stream_waits;
  return request;
}

std::optional<NativeStream> DeviceCore::if_usable(const StreamRef& stream) const {
  if (driver_->is_gone() || driver_->is_capturing(stream.handle)) return std::nullopt;
  return stream.handle;
}

Event DeviceCore::event(Event::Kind kind, Address address, const StreamRef& stream) const {
  // A raw stream that is capturing cannot be asked for its id, so its handle stands in.
  std::uint64_t id = stream.id;
  if (id == 0 && !(if_usable(stream) && attempt([&] { id = driver_->stream_id(stream.handle); }))) {
    id = address_of(stream.handle);
  }
  return {.kind = kind, .device = trace_number_, .stream = id, .address = address};
}

Address DeviceCore::place_slowly(Heap& heap, const Request& request, const StreamRef& stream,
                                 std::chrono::nanoseconds timeout) {
  return heap.allocate(request, streams_.activate(stream), timeout);
}

Address DeviceCore::allocate_with_care(std::size_t bytes, const StreamRef& stream,
                                       const AllocateOptions& options, const Site& site) {
  Heap& heap = heap_for(options);
  if (bytes == 0) return 0;
  if (bytes > largest_block_bytes) heap.refuse(bytes);
  const Request request = request_for(bytes, options, heap);
  const auto record = [&](Event::Kind kind, Address address) {
    if (recorder_ == nullptr) return;
    Event made = event(kind, address, stream);
    made.bytes = bytes;
    made.alignment = request.alignment == granule_bytes ? 0 : request.alignment;
    made.label = request.label;
    made.arena = &heap != &heap_ ? 1 : 0;
    recorder_->record(made);
  };

  Address address = 0;
  try {
    address = place(heap, request, stream, options.timeout);
  } catch (const OutOfMemory&) {
    record(Event::Kind::failure, 0);
    throw;
  }
  if (debugger_) address = debugger_->adopt(address, request, if_usable(stream), site);
  record(Event::Kind::allocate, address);
  return address;
}

bool DeviceCore::free_in_any_heap(Address address, const StreamRef& stream) {
  std::optional<ActiveStream> active;
  const auto free_in = [&](Heap& heap) {
    if (try_deallocate(heap, address, stream)) return true;
    if (!active && !driver_->is_gone()) active = streams_.activate(stream);
    return heap.deallocate(address, active ? &*active : nullptr);
  };
  bool is_closed = false;
  const bool was_in_arena = arenas_.any_of([&](ArenaHeap& arena) {
    is_closed = !arena.has_handle;
    return (arena.is_reservation || arena.memory.contains(address)) && free_in(arena.heap);
  });
  if (was_in_arena && is_closed) arenas_.reap(false);
  return was_in_arena || free_in(heap_);
}

void DeviceCore::deallocate_with_care(Address address, const StreamRef& stream) {
  if (is_inherited()) return;
  Address outer = address;
  std::optional<Error> corruption;
  if (debugger_) {
    const auto entry = debugger_->remove(address);
    if (!entry) throw describe_misuse(address);
    outer = entry->outer.address;
    corruption = debugger_->check_and_scrub(*entry, if_usable(stream));
  }
  const auto free = [&] { return free_in_any_heap(outer, stream); };
  if (!(recorder_ != nullptr ? recorder_->record_free(event(Event::Kind::free, address, stream), free)
                             : free())) {
    throw describe_misuse(address);
  }
  if (corruption) throw std::move(*corruption);
}

bool DeviceCore::deallocate_anywhere(Address address) {
  const std::optional<Address> outer = debugger_ ? debugger_->outer_address(address, false) : address;
  if (!outer) return false;
  std::optional<std::uint64_t> id;
  const auto find_in = [&](Heap& heap) { return (id = heap.stream_of(*outer)).has_value(); };
  if (!arenas_.any_of([&](ArenaHeap& arena) { return find_in(arena.heap); }) && !find_in(heap_)) return false;

  std::shared_ptr<StreamAnchor> anchor;
  {
    const std::lock_guard lock{mutex_};
    if (const auto known = anchors_.find(id.value_or(0)); known != anchors_.end())
      anchor = known->second.lock();
  }
  if (!anchor && id != default_stream_.id) driver_->synchronize_device();
  deallocate(address, anchor ? anchor->ref() : default_stream_);
  return true;
}

Error DeviceCore::describe_misuse(Address address) {
  std::optional<std::string> block = debugger_ ? debugger_->describe_around(address) : std::nullopt;
  bool is_covered = false;
  const auto look_in = [&](Heap& heap) {
    if (const auto range = block || is_covered ? std::nullopt : heap.block_around(address)) {
      block = fmt::format("the block of {} bytes at {:#x}", range->bytes, range->address);
    }
    is_covered = is_covered || heap.covers(address);
  };
  for (const auto& arena : arenas_.all()) look_in(arena->heap);
  look_in(heap_);

  const std::string& name = driver_->info().name;
  if (block) {
    return {ErrorCode::interior_pointer,
            fmt::format("interior pointer: {:#x} on {} lies inside {}", address, name, *block)};
  }
  if (is_covered) {
    return {ErrorCode::double_free,
            fmt::format("double free or use after free: {:#x} on {} is not a live block", address, name)};
  }
  return {ErrorCode::foreign_pointer,
          fmt::format("foreign pointer: {:#x} was not allocated by Plimsoll on {}", address, name)};
}

void DeviceCore::declare_use(Address address, const ActiveStream& stream) {
  refuse_after_fork();
  const std::optional<Address> outer = debugger_ ? debugger_->outer_address(address, true) : address;
  if (!outer || !(arenas_.any_of([&](ArenaHeap& arena) { return arena.heap.declare_use(*outer, stream); }) ||
                  heap_.declare_use(*outer, stream))) {
    throw describe_misuse(address);
  }
  if (recorder_ != nullptr) {
    recorder_->record(
        event(Event::Kind::use, address, {nullptr, stream.id != 0 ? stream.id : address_of(stream.handle)}));
  }
}

Block DeviceCore::describe_block(Address address, std::size_t bytes) const {
  if (address == 0) return {};
  if (driver_->info().has_pointers) return {.pointer = pointer_to(address), .bytes = bytes, .id = address};
  const Chunk chunk = driver_->territory().find(address).value_or(Chunk{});
  return {.buffer = chunk.handle, .offset = address - chunk.range.address, .bytes = bytes, .id = address};
}

bool DeviceCore::would_fit(std::size_t bytes, const AllocateOptions& options) {
  Heap& heap = heap_for(options);
  if (bytes == 0 || bytes > largest_block_bytes) return bytes == 0;
  return heap.would_fit(request_for(bytes, options, heap), &heap == &heap_ ? arenas_.leaving_bytes() : 0);
}

}  // namespace plimsoll::detail
