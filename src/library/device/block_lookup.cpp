#include "library/device/block_lookup.hpp"

#include "support/base/error.hpp"

namespace plimsoll::detail {
namespace {

/// In debug mode the result includes the block's guards.
std::optional<FoundBlock> find_in_heaps(DeviceCore& device, Address address) {
  std::optional<Heap::LiveBlock> block;
  const auto holds = [&](Heap& heap) { return (block = heap.block_around(address)).has_value(); };
  if (device.arenas().any_around(address, [&](ArenaHeap& arena) { return holds(arena.heap); }) ||
      holds(device.heap())) {
    // Wrapped memory is of the kind of the block that it lies in.
    const auto chunk = device.driver().allocations().find(address);
    return block ? std::optional{FoundBlock{*block, chunk.value_or(Chunk{}).kind.memory}} : std::nullopt;
  }
  const KindHeap* found = device.kind_heaps().find([&](KindHeap& each) { return holds(each.heap); });
  return found != nullptr && block ? std::optional{FoundBlock{*block, found->kind.memory, found->is_overflow}}
                                   : std::nullopt;
}

}  // namespace

std::optional<FoundBlock> find_block(DeviceCore& device, Address address) {
  auto found = find_in_heaps(device, address);
  if (found && device.debugger() != nullptr) found->range = device.debugger()->inner_range(address);
  return found && found->range.contains(address) ? found : std::nullopt;
}

Block describe_block(const DeviceCore& device, Address address, std::size_t bytes) {
  if (address == 0) return {};
  if (device.driver().info().has_pointers)
    return {.pointer = pointer_to(address), .bytes = bytes, .id = address};
  const Chunk chunk = device.driver().allocations().find(address).value_or(Chunk{});
  return {.buffer = chunk.handle, .offset = address - chunk.range.address, .bytes = bytes, .id = address};
}

Error describe_misuse(DeviceCore& device, Address address) {
  const Debugger* debugger = device.debugger();
  std::optional<std::string> block = debugger != nullptr ? debugger->describe_around(address) : std::nullopt;
  if (const auto found = block ? std::nullopt : find_in_heaps(device, address)) {
    block = fmt::format("the block of {} bytes at {:#x}", found->range.bytes, found->range.address);
  }
  const std::string& name = device.driver().info().name;
  if (block) {
    return {ErrorCode::interior_pointer,
            fmt::format("interior pointer: {:#x} on {} lies inside {}", address, name, *block)};
  }
  const auto covers = [&](Heap& heap) { return heap.covers(address); };
  // A freed block may have been in any reservation's alias.
  if (device.any_heap_around(address, covers) ||
      std::ranges::any_of(device.arenas().all(), [&](const auto& arena) { return covers(arena->heap); })) {
    return {ErrorCode::double_free,
            fmt::format("double free or use after free: {:#x} on {} is not a live block", address, name)};
  }
  return {ErrorCode::foreign_pointer,
          fmt::format("foreign pointer: {:#x} was not allocated by Plimsoll on {}", address, name)};
}

}  // namespace plimsoll::detail
