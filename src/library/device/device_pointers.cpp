// What a device knows of an address: its block, and why it cannot be freed.

#include "library/device/device_core.hpp"
#include "support/base/error.hpp"

namespace plimsoll::detail {

std::optional<DeviceCore::FoundBlock> DeviceCore::find_in_heaps(Address address) {
  std::optional<Heap::LiveBlock> block;
  const auto holds = [&](Heap& heap) { return (block = heap.block_around(address)).has_value(); };
  if (arenas_.any_of([&](ArenaHeap& arena) { return holds(arena.heap); }) || holds(heap_)) {
    // Wrapped memory is of the kind of the block that it lies in.
    const auto chunk = driver_->allocations().find(address);
    return block ? std::optional{FoundBlock{*block, chunk.value_or(Chunk{}).kind.memory}} : std::nullopt;
  }
  const Pools::Pool* pool = pools_.find([&](Pools::Pool& each) { return holds(each.heap); });
  return pool != nullptr && block ? std::optional{FoundBlock{*block, pool->kind.memory, pool->is_overflow}}
                                  : std::nullopt;
}

std::optional<DeviceCore::FoundBlock> DeviceCore::find_block(Address address) {
  auto found = find_in_heaps(address);
  if (found && debugger_) found->range = debugger_->inner_range(address);
  return found && found->range.contains(address) ? found : std::nullopt;
}

Block DeviceCore::describe_block(Address address, std::size_t bytes) const {
  if (address == 0) return {};
  if (has_pointers_) return {.pointer = pointer_to(address), .bytes = bytes, .id = address};
  const Chunk chunk = driver_->allocations().find(address).value_or(Chunk{});
  return {.buffer = chunk.handle, .offset = address - chunk.range.address, .bytes = bytes, .id = address};
}

Error DeviceCore::describe_misuse(Address address) {
  std::optional<std::string> block = debugger_ ? debugger_->describe_around(address) : std::nullopt;
  if (const auto found = block ? std::nullopt : find_in_heaps(address)) {
    block = fmt::format("the block of {} bytes at {:#x}", found->range.bytes, found->range.address);
  }
  const std::string& name = driver_->info().name;
  if (block) {
    return {ErrorCode::interior_pointer,
            fmt::format("interior pointer: {:#x} on {} lies inside {}", address, name, *block)};
  }
  if (any_heap([&](Heap& heap) { return heap.covers(address); })) {
    return {ErrorCode::double_free,
            fmt::format("double free or use after free: {:#x} on {} is not a live block", address, name)};
  }
  return {ErrorCode::foreign_pointer,
          fmt::format("foreign pointer: {:#x} was not allocated by Plimsoll on {}", address, name)};
}

}  // namespace plimsoll::detail
