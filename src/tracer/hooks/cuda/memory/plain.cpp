// cuMemAlloc and its kin, and host memory.

#include "support/abi/cuda_sizes.hpp"
#include "tracer/hooks/cuda/memory/leaving.hpp"
#include "tracer/hooks/cuda/memory/pages.hpp"
#include "tracer/hooks/cuda/memory/pools.hpp"

namespace plimsoll::inject::cuda {
namespace {

/// What the driver rounds rows to.
constexpr std::size_t pitch_unit_bytes = 512;

/// `after_call` may correct the holding once the driver has served it.
Status allocate_plain(const Next& next, cu::Pointer* made, std::size_t bytes,
                      const std::function<void(Holding&)>& after_call = {}) {
  auto holding = Holding::here(bytes, Event::Source::plain);
  if (!holding || made == nullptr || bytes == 0) return next();
  Allowance& allowance = *holding->allowance;
  Event::Refuser refuser = Event::Refuser::budget;
  const auto on_device = [&] {
    if (holding->is_recorded && allowance.redirects()) {
      if (holding->take_from_heap(false)) return cu::success;
      // The heap also fails for want of addresses, and during exit. The driver may then still serve.
      if (bytes > detail::round_down(allowance.ledger().free_bytes(), detail::cuda_page_bytes))
        return cu::out_of_memory;
    }
    const Status status = holding->take_from_driver(std::cref(next), refuser);
    if (status != cu::success) return status;
    holding->address = *made;
    if (after_call) after_call(*holding);
    return status;
  };
  const Status status = holding->take_anywhere(on_device, [&] { return holding->take_from_heap(true); });
  if (status != cu::success) return status == cu::out_of_memory ? holding->refuse(refuser) : status;
  *made = holding->address;
  holdings::add(std::move(*holding));
  return cu::success;
}

Status allocate_pitched(const Next& next, cu::Pointer* made, std::size_t* pitch, std::size_t row_bytes,
                        std::size_t rows, unsigned element_bytes) {
  std::size_t used_pitch = detail::round_up(row_bytes, pitch_unit_bytes);
  std::size_t bytes = 0;
  const bool is_sound = element_bytes == 4 || element_bytes == 8 || element_bytes == 16;
  if (!is_sound || pitch == nullptr || __builtin_mul_overflow(used_pitch, rows, &bytes) || bytes == 0)
    return next();
  const Status status = allocate_plain(next, made, bytes, [&](Holding& holding) {
    used_pitch = *pitch;
    holding.bytes = used_pitch * rows;
  });
  if (status == cu::success) *pitch = used_pitch;
  return status;
}

/// The driver moves managed pages itself, so past the budget it only has to be let.
// NOLINTNEXTLINE(readability-non-const-parameter): CUDA's signature.
Status allocate_managed(const Next& next, cu::Pointer* made, std::size_t bytes, unsigned /*flags*/) {
  auto holding = Holding::here(bytes, Event::Source::plain);
  if (!holding || is_heap_calling()) return next();
  holding->kind = MemoryKind::managed;
  Event::Refuser refuser{};
  const auto on_host = [&] {
    holding->charge = holding->allowance->charge_host(bytes);
    return holding->is_on_host = holding->charge && next() == cu::success;
  };
  const Status status =
      holding->take_anywhere([&] { return holding->take_from_driver(std::cref(next), refuser); }, on_host);
  if (status != cu::success) return status == cu::out_of_memory ? holding->refuse(refuser) : status;
  holding->address = *made;
  holdings::add(std::move(*holding));
  return status;
}

Status free_plain(const Next& next, cu::Pointer address) {
  return holdings::free(address, Event::Source::plain, [&](const Holding* holding) {
    if (holding != nullptr && holding->is_heap_block())
      return leaving::free(holding->block(), holding->context);
    // The driver must not be asked to free a part of the heap.
    if (is_heap_address(address)) return cu::invalid_value;
    const Status status = next();
    if (holding == nullptr && status == cu::success) pools::forget_graph_block(address);
    return status;
  });
}

Status take_host_memory(const Next& next, void* const* place, std::size_t bytes, Event::Source source) {
  const Status status = next();
  auto holding = Holding::here(bytes, source);
  if (!holding || next.is_from_plimsoll()) return status;
  holding->kind = MemoryKind::pinned;
  holding->is_on_host = true;
  if (status == cu::out_of_memory) return holding->refuse(Event::Refuser::driver);
  if (status == cu::success && *place != nullptr) {
    holding->address = detail::address_of(*place);
    holdings::add(std::move(*holding));
  }
  return status;
}

template <Event::Source TheSource>
Status return_host_memory(const Next& next, void* pointer) {
  return holdings::free(detail::address_of(pointer), TheSource, next);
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
PLIMSOLL_CUDA_HOOK(cuMemFreeHost, , 2000, return_host_memory<Event::Source::plain>);
PLIMSOLL_CUDA_HOOK(cuMemHostRegister, _v2, 6050,
                   [](const Next& next, void* pointer, std::size_t bytes, unsigned) {
                     return take_host_memory(next, &pointer, bytes, Event::Source::registered);
                   });
PLIMSOLL_CUDA_HOOK(cuMemHostUnregister, , 4000, return_host_memory<Event::Source::registered>);

}  // namespace plimsoll::inject::cuda
