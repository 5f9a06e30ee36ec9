// Physical pages that the program or a heap maps. They last until the last handle and the last mapping have
// gone.

#include <algorithm>
#include <map>

#include "tracer/hooks/cuda/memory/device_memory.hpp"
#include "tracer/hooks/cuda/paging/pagers.hpp"

namespace plimsoll::tracer::cuda {
namespace {

struct Reservation {
  std::size_t bytes = 0;
  const detail::RunHeap* heap = nullptr;
};

/// The ranges of addresses that the run's heaps have reserved.
struct Reservations {
  std::mutex mutex;
  std::map<Address, Reservation> by_start;
};
constexpr auto* reservations = never_destroyed<Reservations>;

Outcome create_on_host(TracedBlock& page, std::uint64_t* made, cu::AllocationProperties properties) {
  int node = 0;
  real::device_attribute(&node, cu::attribute_host_numa_id, properties.location.id);
  properties.location = {cu::location_host_numa, std::max(node, 0)};
  // Compression, RDMA and the fabric are for the device's own memory.
  properties.handle_types &= cu::handle_type_descriptor;
  properties.flags = {};
  const Outcome outcome = outcome_of(real::page_create(made, page.bytes, &properties, 0));
  if (outcome == Outcome::served) page.address = *made;
  return outcome;
}

Status create_page(const Next& next, std::uint64_t* made, std::size_t bytes,
                   const cu::AllocationProperties* properties, std::uint64_t /*flags*/) {
  if (made == nullptr || properties == nullptr) return next();
  const bool is_on_device = properties->location.type == cu::location_device;
  int count = 0;
  real::device_count(&count);
  if (is_on_device && (properties->location.id < 0 || properties->location.id >= count)) return next();
  DeviceMemory* memory =
      is_on_device ? &DeviceMemory::of(tracker().device(properties->location.id)) : DeviceMemory::current();
  if (memory == nullptr) return next();

  TracedBlock page{.device = memory->device(),
                   .name_kind = NameKind::page,
                   .bytes = bytes,
                   .kind = is_on_device ? MemoryKind::device : MemoryKind::pinned,
                   .source = Event::Source::mapped,
                   .page_of_heap = RunHeapCall::heap()};
  // A heap that pages has no blocks that are the host's, so the limit counts its pages there.
  if (!is_on_device && !page.is_recorded && run_settings().overflows &&
      pagers::has_pager(memory->device().ordinal, page.page_of_heap)) {
    page.charge = BudgetCounter::of_host().charge(bytes);
    if (!page.charge) return cu::out_of_memory;
  }
  if (is_on_device) memory->make_room_on_host(bytes);
  const auto on_host = [&] {
    memory->trim_host_pages();
    return create_on_host(page, made, *properties);
  };
  return status_of(serve_from_driver(blocks(), page, next, made, std::cref(on_host)), next);
}

Status release_page(const Next& next, std::uint64_t handle) {
  return drop_pages(blocks(), next, NameKind::page, {handle, 1});
}

// NOLINTNEXTLINE(readability-non-const-parameter): CUDA's signature.
Status retain_page(const Next& next, std::uint64_t* made, void* place) {
  const Address address = detail::address_of(place);
  // Libraries such as NCCL learn in this way whether memory came from cuMemAlloc.
  if (!next.is_from_plimsoll() && is_heap_address(address)) return cu::invalid_value;
  if (!next.is_from_plimsoll()) pagers::pin({address, 1});
  const InsideGate inside;
  const Status status = next();
  if (status == cu::success)
    blocks().add_page_reference({NameKind::page, *made}, blocks().containing({NameKind::mapping, address}));
  return status;
}

Status map_page(const Next& next, cu::Pointer address, std::size_t bytes, std::size_t /*offset*/,
                std::uint64_t handle, std::uint64_t /*flags*/) {
  const Status status = next();
  if (status != cu::success) return status;
  SharedBlock page = blocks().find({NameKind::page, handle}).block;
  // Another process's page costs nothing here, but must be unmapped when the heap is retired.
  if (!page && RunHeapCall::heap() != nullptr) {
    page = std::make_shared<TracedBlock>(
        TracedBlock{.bytes = bytes, .is_recorded = false, .page_of_heap = RunHeapCall::heap()});
  }
  blocks().add_page_reference({NameKind::mapping, address}, std::move(page));
  return status;
}

Status unmap_pages(const Next& next, cu::Pointer address, std::size_t bytes) {
  return drop_pages(blocks(), next, NameKind::mapping, {address, bytes});
}

// NOLINTNEXTLINE(readability-non-const-parameter): CUDA's signature.
Status reserve_addresses(const Next& next, cu::Pointer* made, std::size_t bytes, std::size_t /*alignment*/,
                         cu::Pointer /*hint*/, std::uint64_t /*flags*/) {
  const Status status = next();
  if (status != cu::success || RunHeapCall::heap() == nullptr) return status;
  const std::lock_guard lock{reservations().mutex};
  reservations().by_start[*made] = {bytes, RunHeapCall::heap()};
  return status;
}

Status free_addresses(const Next& next, cu::Pointer address, std::size_t /*bytes*/) {
  {
    const std::lock_guard lock{reservations().mutex};
    reservations().by_start.erase(address);
  }
  return next();
}

}  // namespace

bool is_heap_address(Address address) {
  if (!has_heap_blocks()) return false;
  const std::lock_guard lock{reservations().mutex};
  const auto above = reservations().by_start.upper_bound(address);
  return above != reservations().by_start.begin() &&
         address - std::prev(above)->first < std::prev(above)->second.bytes;
}

bool release_pages_of(const detail::RunHeap* heap) {
  const HiddenCalls hidden{tracker().api};
  blocks().drop_pages_of(heap, [](BlockTable::Name name, const TracedBlock& page) {
    const auto [kind, number] = name;
    return (kind == NameKind::mapping ? real::unmap(number, page.bytes) : real::page_release(number)) ==
           cu::success;
  });
  auto& [mutex, by_start] = reservations();
  const std::lock_guard lock{mutex};
  std::erase_if(by_start, [&](const auto& each) {
    return each.second.heap == heap && real::address_free(each.first, each.second.bytes) == cu::success;
  });
  return std::ranges::none_of(by_start, [&](const auto& each) { return each.second.heap == heap; });
}

PLIMSOLL_CUDA_HOOK(cuMemAddressReserve, , 10020, reserve_addresses);
PLIMSOLL_CUDA_HOOK(cuMemAddressFree, , 10020, free_addresses);
PLIMSOLL_CUDA_HOOK(cuMemCreate, , 10020, create_page);
PLIMSOLL_CUDA_HOOK(cuMemRelease, , 10020, release_page);
PLIMSOLL_CUDA_HOOK(cuMemRetainAllocationHandle, , 11000, retain_page);
PLIMSOLL_CUDA_HOOK(cuMemMap, , 10020, map_page);
PLIMSOLL_CUDA_HOOK(cuMemUnmap, , 10020, unmap_pages);

}  // namespace plimsoll::tracer::cuda
