// Plain, pitched, managed and pinned memory.

#include "support/abi/cuda_abi.hpp"
#include "tracer/hooks/cuda/memory/pending_frees.hpp"
#include "tracer/hooks/cuda/memory/pools.hpp"

namespace plimsoll::tracer::cuda {
namespace {

/// What the driver rounds rows to.
constexpr std::size_t pitch_unit_bytes = 512;

/// `after_call` may correct the block once the driver has served it.
Status allocate_plain(const Next& next, cu::Pointer* made, std::size_t bytes,
                      const std::function<void(TracedBlock&)>& after_call = {}) {
  DeviceMemory* memory = DeviceMemory::current();
  if (memory == nullptr || made == nullptr || bytes == 0) return next();
  TracedBlock block = memory->new_block(bytes);
  const auto call = [&] {
    const Outcome outcome = call_driver(next, made, block);
    if (outcome == Outcome::served && after_call) after_call(block);
    return outcome;
  };
  bool is_first_try = true;
  const auto on_device = [&] {
    if (block.is_recorded && memory->serves_from_heap()) {
      const Outcome outcome = memory->take_from_heap(block, false, made);
      // A block of the driver's could never be paged.
      if (std::exchange(is_first_try, false) && memory->pages()) return outcome;
      // The heap also fails for want of addresses, and during exit. The driver may then still serve.
      if (outcome == Outcome::served ||
          bytes > detail::round_down(memory->budget().free_bytes(), cu::page_bytes))
        return outcome;
    }
    return take_from_driver(block, std::cref(call));
  };
  return status_of(memory->serve_or_overflow(block, std::cref(on_device), made), next);
}

Status allocate_pitched(const Next& next, cu::Pointer* made, std::size_t* pitch, std::size_t row_bytes,
                        std::size_t rows, unsigned element_bytes) {
  std::size_t used_pitch = detail::round_up(row_bytes, pitch_unit_bytes);
  std::size_t bytes = 0;
  const bool is_sound = element_bytes == 4 || element_bytes == 8 || element_bytes == 16;
  if (!is_sound || pitch == nullptr || __builtin_mul_overflow(used_pitch, rows, &bytes) || bytes == 0)
    return next();
  const Status status = allocate_plain(next, made, bytes, [&](TracedBlock& block) {
    used_pitch = *pitch;
    block.bytes = used_pitch * rows;
  });
  if (status == cu::success) *pitch = used_pitch;
  return status;
}

/// The driver moves managed pages itself, so to overflow they need only a charge to the host limit.
// NOLINTNEXTLINE(readability-non-const-parameter): CUDA's signature.
Status allocate_managed(const Next& next, cu::Pointer* made, std::size_t bytes, unsigned /*flags*/) {
  DeviceMemory* memory = DeviceMemory::current();
  if (memory == nullptr || is_heap_calling()) return next();
  TracedBlock block = memory->new_block(bytes);
  block.kind = MemoryKind::managed;
  memory->make_room_on_host(bytes);
  const auto on_host = [&] {
    memory->trim_host_pages();
    return call_driver(next, made, block);
  };
  return status_of(serve_from_driver(blocks(), block, next, made, std::cref(on_host)), next);
}

Status free_plain(const Next& next, cu::Pointer address) {
  return free_block(blocks(), {NameKind::pointer, address}, 0, [&](const TracedBlock* block) {
    if (block != nullptr && block->is_heap_block()) return pending_frees::free(*block);
    return pools::free_drivers_block(next, address, block != nullptr);
  });
}

Status take_host_memory(const Next& next, void* const* place, std::size_t bytes, Event::Source source) {
  DeviceMemory* memory = DeviceMemory::current();
  if (memory == nullptr || bytes == 0 || next.is_from_plimsoll()) return next();
  TracedBlock block = memory->new_block(bytes, source);
  block.kind = MemoryKind::pinned;
  if (source == Event::Source::registered) block.name_kind = NameKind::registered;
  return status_of(serve_from_driver(blocks(), block, next, place), next);
}

}  // namespace

PLIMSOLL_CUDA_HOOK(cuMemAlloc, _v2, 3020, [](const Next& next, cu::Pointer* made, std::size_t bytes) {
  return allocate_plain(next, made, bytes);
});
PLIMSOLL_CUDA_HOOK(cuMemAllocPitch, _v2, 3020, allocate_pitched);
PLIMSOLL_CUDA_HOOK(cuMemAllocManaged, , 6000, allocate_managed);
PLIMSOLL_CUDA_HOOK(cuMemFree, _v2, 3020, free_plain);

PLIMSOLL_CUDA_HOOK(cuMemAllocHost, _v2, 3020, [](const Next& next, void** made, std::size_t bytes) {
  return take_host_memory(next, made, bytes, Event::Source::plain);
});
PLIMSOLL_CUDA_HOOK(cuMemHostAlloc, , 2020, [](const Next& next, void** made, std::size_t bytes, unsigned) {
  return take_host_memory(next, made, bytes, Event::Source::plain);
});
PLIMSOLL_CUDA_HOOK(cuMemFreeHost, , 2000, free_in_driver<blocks, NameKind::pointer>);
PLIMSOLL_CUDA_HOOK(cuMemHostRegister, _v2, 6050,
                   [](const Next& next, void* pointer, std::size_t bytes, unsigned) {
                     return take_host_memory(next, &pointer, bytes, Event::Source::registered);
                   });
PLIMSOLL_CUDA_HOOK(cuMemHostUnregister, , 4000, free_in_driver<blocks, NameKind::registered>);

}  // namespace plimsoll::tracer::cuda
