// Physical pages that the program or a heap maps. They last until the last handle and the last mapping have
// gone.

#include "tracer/hooks/cuda/memory/pages.hpp"

#include <algorithm>
#include <map>

namespace plimsoll::inject::cuda {
namespace {

struct Page : Holding {
  /// Null unless a run's heap has taken it.
  const detail::RunHeap* taker = RunHeapCall::heap();
};
using SharedPage = std::shared_ptr<Page>;

struct Reservation {
  std::size_t bytes = 0;
  const detail::RunHeap* taker = nullptr;
};

struct PageTable {
  std::mutex mutex;
  /// One entry for each reference.
  std::multimap<std::uint64_t, SharedPage> by_handle;
  std::map<Address, SharedPage> by_address;
  /// Only those of the run's heaps.
  std::map<Address, Reservation> reservations;
};

PageTable& page_table() {
  static auto* const table = new PageTable;
  return *table;
}

/// Needs the table's mutex.
SharedPage mapped_page(Address address) {
  const auto above = page_table().by_address.upper_bound(address);
  if (above == page_table().by_address.begin()) return nullptr;
  const auto& [start, page] = *std::prev(above);
  return address - start < page->bytes ? page : nullptr;
}

bool create_on_host(Holding& holding, std::uint64_t* made, cu::AllocationProperties properties) {
  holding.charge = holding.allowance->charge_host(holding.bytes);
  if (!holding.charge) return false;
  int node = 0;
  real::device_attribute(&node, cu::attribute_host_numa_id, properties.location.id);
  properties.location = {cu::location_host_numa, std::max(node, 0)};
  // Compression, RDMA and the fabric are for the device's own memory.
  properties.handle_types &= cu::handle_type_descriptor;
  properties.flags = {};
  holding.is_on_host = real::page_create(made, holding.bytes, &properties, 0) == cu::success;
  return holding.is_on_host;
}

Status create_page(const Next& next, std::uint64_t* made, std::size_t bytes,
                   const cu::AllocationProperties* properties, std::uint64_t /*flags*/) {
  if (made == nullptr || properties == nullptr) return next();
  const bool is_on_device = properties->location.type == cu::location_device;
  int count = 0;
  real::device_count(&count);
  if (is_on_device && (properties->location.id < 0 || properties->location.id >= count)) return next();
  const auto device = is_on_device ? tracker().device(properties->location.id) : tracker().current_device();
  if (!device) return next();

  Holding holding{.allowance = &Allowance::of(*device),
                  .bytes = bytes,
                  .source = Event::Source::mapped,
                  .kind = is_on_device ? MemoryKind::device : MemoryKind::pinned,
                  .is_on_host = !is_on_device};
  Event::Refuser refuser = Event::Refuser::driver;
  const auto on_device = [&] { return holding.take_from_driver(std::cref(next), refuser); };
  const auto on_host = [&] { return create_on_host(holding, made, *properties); };
  const Status status = is_on_device ? holding.take_anywhere(on_device, on_host) : next();
  if (status != cu::success) return status == cu::out_of_memory ? holding.refuse(refuser) : status;

  SharedPage page{new Page{std::move(holding)}, [](const Page* ended) {
                    ended->record().write_free();
                    delete ended;
                  }};
  // Not the handle, which the driver may give out again while the page is still mapped.
  page->address = detail::address_of(page.get());
  page->record().write_allocation();
  const std::lock_guard lock{page_table().mutex};
  page_table().by_handle.emplace(*made, std::move(page));
  return status;
}

Status release_page(const Next& next, std::uint64_t handle) {
  std::unique_lock lock{page_table().mutex};
  auto reference = page_table().by_handle.extract(handle);
  lock.unlock();
  const Status status = next();
  if (is_refusal_to_free(status)) {
    lock.lock();
    page_table().by_handle.insert(std::move(reference));
  }
  return status;
}

Status retain_page(const Next& next, std::uint64_t* made, void* place) {
  // Libraries such as NCCL learn in this way whether memory came from cuMemAlloc.
  if (!next.is_from_plimsoll() && is_heap_address(detail::address_of(place))) return cu::invalid_value;
  const Status status = next();
  const std::lock_guard lock{page_table().mutex};
  const SharedPage page = mapped_page(detail::address_of(place));
  if (status == cu::success && page) page_table().by_handle.emplace(*made, page);
  return status;
}

Status map_page(const Next& next, cu::Pointer address, std::size_t bytes, std::size_t /*offset*/,
                std::uint64_t handle, std::uint64_t /*flags*/) {
  const Status status = next();
  const std::lock_guard lock{page_table().mutex};
  const auto page = page_table().by_handle.find(handle);
  if (status == cu::success && page != page_table().by_handle.end()) {
    page_table().by_address.emplace(address, page->second);
  } else if (status == cu::success && RunHeapCall::heap() != nullptr) {
    // Another process's page costs nothing here, but must be unmapped if the heap is abandoned.
    page_table().by_address.emplace(address, std::make_shared<Page>(Page{{.bytes = bytes}}));
  }
  return status;
}

Status unmap_pages(const Next& next, cu::Pointer address, std::size_t bytes) {
  // They go last, with no lock held.
  std::map<Address, SharedPage> unmapped;
  std::unique_lock lock{page_table().mutex};
  auto& mappings = page_table().by_address;
  for (auto each = mappings.lower_bound(address); each != mappings.end() && each->first - address < bytes;) {
    unmapped.insert(mappings.extract(each++));
  }
  lock.unlock();
  const Status status = next();
  if (status != cu::success) {
    lock.lock();
    mappings.merge(unmapped);
  }
  return status;
}

// NOLINTNEXTLINE(readability-non-const-parameter): CUDA's signature.
Status reserve_addresses(const Next& next, cu::Pointer* made, std::size_t bytes, std::size_t /*alignment*/,
                         cu::Pointer /*hint*/, std::uint64_t /*flags*/) {
  const Status status = next();
  if (status != cu::success || RunHeapCall::heap() == nullptr) return status;
  const std::lock_guard lock{page_table().mutex};
  page_table().reservations[*made] = {bytes, RunHeapCall::heap()};
  return status;
}

Status free_addresses(const Next& next, cu::Pointer address, std::size_t /*bytes*/) {
  {
    const std::lock_guard lock{page_table().mutex};
    page_table().reservations.erase(address);
  }
  return next();
}

}  // namespace

std::optional<Holding> page_at(Address address) {
  const std::lock_guard lock{page_table().mutex};
  const SharedPage page = mapped_page(address);
  return page ? std::optional<Holding>{*page} : std::nullopt;
}

bool is_heap_address(Address address) {
  if (!holdings::has_redirected()) return false;
  const std::lock_guard lock{page_table().mutex};
  const auto above = page_table().reservations.upper_bound(address);
  return above != page_table().reservations.begin() &&
         address - std::prev(above)->first < std::prev(above)->second.bytes;
}

bool release_pages_of(const detail::RunHeap* heap) {
  const Unnoticed quiet{tracker().vendor};
  PageTable& table = page_table();
  const std::lock_guard lock{table.mutex};
  std::erase_if(table.by_address, [&](const auto& each) {
    return each.second->taker == heap && real::unmap(each.first, each.second->bytes) == cu::success;
  });
  std::erase_if(table.by_handle, [&](const auto& each) {
    return each.second->taker == heap && real::page_release(each.first) == cu::success;
  });
  std::erase_if(table.reservations, [&](const auto& each) {
    return each.second.taker == heap && real::address_free(each.first, each.second.bytes) == cu::success;
  });
  return std::ranges::none_of(table.reservations,
                              [&](const auto& each) { return each.second.taker == heap; });
}

PLIMSOLL_CUDA_HOOK(cuMemAddressReserve, , 10020, reserve_addresses);
PLIMSOLL_CUDA_HOOK(cuMemAddressFree, , 10020, free_addresses);
PLIMSOLL_CUDA_HOOK(cuMemCreate, , 10020, create_page);
PLIMSOLL_CUDA_HOOK(cuMemRelease, , 10020, release_page);
PLIMSOLL_CUDA_HOOK(cuMemRetainAllocationHandle, , 11000, retain_page);
PLIMSOLL_CUDA_HOOK(cuMemMap, , 10020, map_page);
PLIMSOLL_CUDA_HOOK(cuMemUnmap, , 10020, unmap_pages);

}  // namespace plimsoll::inject::cuda
