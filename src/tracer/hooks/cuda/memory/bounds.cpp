#include "tracer/hooks/cuda/memory/bounds.hpp"

#include <algorithm>

#include "tracer/hooks/cuda/memory/context_tools.hpp"
#include "tracer/hooks/cuda/memory/linked_blocks.hpp"

namespace plimsoll::tracer::cuda {
namespace {

struct Owner {
  cu::Handle context = nullptr;
  cu::Device ordinal = cu::host_device;
  bool is_heap = false;
};

Owner owner_of(Address address) {
  if (const auto block = heap_block_at(address)) return {block->context, block->device.ordinal, true};
  Owner owner;
  int type = 0;
  std::array which{cu::pointer_memory_type, cu::pointer_context, cu::pointer_device_ordinal};
  std::array<void*, 3> answers{&type, static_cast<void*>(&owner.context), &owner.ordinal};
  real::pointer_attributes(which.size(), which.data(), answers.data(), address);
  return type == cu::memory_type_device ? owner : Owner{};
}

}  // namespace

detail::Range rows_at(Address start, std::size_t row_bytes, std::size_t rows, std::size_t pitch) {
  if (row_bytes == 0 || rows == 0) return {};
  std::size_t bytes = 0;
  const bool is_too_long =
      __builtin_mul_overflow(rows - 1, pitch, &bytes) || __builtin_add_overflow(bytes, row_bytes, &bytes);
  return {start, is_too_long ? SIZE_MAX : bytes};
}

bool stays_in_blocks(const Reach& reach) {
  return std::ranges::all_of(reach, [](detail::Range end) {
    if (end.bytes == 0) return true;
    const auto block = heap_block_at(end.address);
    if (!block) return !is_heap_address(end.address);
    // A device that has allocated nothing may copy another's block.
    const auto device = tracker().current_device();
    if (device && device->ordinal != block->device.ordinal) DeviceMemory::of(*device).open_heap();
    return end.bytes <= block->address + block->bytes - end.address;
  });
}

Status submit_within_blocks(const Reach& reach, std::optional<cu::Handle> implied_stream,
                            const std::function<Status()>& submit) {
  if (!stays_in_blocks(reach)) return cu::invalid_value;
  const Status status = submit();
  const auto synchronizes = [](detail::Range end) {
    const auto block = heap_block_at(end.address);
    return block && std::atomic_ref{block->synchronizes_copies}.load();
  };
  if (status != cu::success || !implied_stream || std::ranges::none_of(reach, synchronizes) ||
      tracker().is_capturing(*implied_stream)) {
    return status;
  }
  const HiddenCalls hidden{tracker().api};
  return real::stream_synchronize(*implied_stream);
}

std::optional<std::array<cu::Handle, 2>> contexts_if_unreachable(Address to, Address from) {
  int count = 0;
  const bool has_heaps = has_heap_blocks() || linked_blocks_of_run() != nullptr;
  if (!has_heaps || real::device_count(&count) != cu::success || count < 2) return std::nullopt;
  Owner target = owner_of(to);
  Owner source = owner_of(from);
  if (target.ordinal == cu::host_device || source.ordinal == cu::host_device ||
      target.ordinal == source.ordinal)
    return std::nullopt;
  int can_reach = 0;
  real::can_access_peer(&can_reach, target.ordinal, source.ordinal);
  if (can_reach != 0) return std::nullopt;
  for (const auto& [owner, address] : {std::pair{&target, to}, std::pair{&source, from}}) {
    if (!owner->is_heap && linked_blocks::around(address))
      *owner = {active_primary_context(owner->ordinal), owner->ordinal, true};
  }
  if (target.context == nullptr || source.context == nullptr || (!target.is_heap && !source.is_heap))
    return std::nullopt;
  return std::array{target.context, source.context};
}

}  // namespace plimsoll::tracer::cuda
