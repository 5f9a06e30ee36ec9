// Physical pages that the program maps itself. They last until the last handle and the last mapping have
// gone.

#include "inject/cuda/memory/pages.hpp"

#include <map>

namespace plimsoll::inject::cuda {
namespace {

using SharedPage = std::shared_ptr<Holding>;

struct PageTable {
  std::mutex mutex;
  /// One entry for each reference.
  std::multimap<std::uint64_t, SharedPage> by_handle;
  std::map<Address, SharedPage> by_address;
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

Status create_on_host(Holding& holding, std::uint64_t* made, cu::AllocationProperties properties) {
  holding.charge = holding.allowance->charge_host(holding.bytes);
  if (!holding.charge) return cu::out_of_memory;
  int node = 0;
  real::device_attribute(&node, cu::attribute_host_numa_id, properties.location.id);
  properties.location = {cu::location_host_numa, std::max(node, 0)};
  // Compression, RDMA and the fabric are for the device's own memory.
  properties.handle_types &= cu::handle_type_descriptor;
  properties.flags = {};
  holding.is_on_host = real::page_create(made, holding.bytes, &properties, 0) == cu::success;
  return holding.is_on_host ? cu::success : cu::out_of_memory;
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
  Status status = is_on_device ? holding.take_from_driver(std::cref(next), refuser) : next();
  if (status == cu::out_of_memory && is_on_device && holding.is_recorded) {
    status = create_on_host(holding, made, *properties);
  }
  if (status != cu::success) return status == cu::out_of_memory ? holding.refuse(refuser) : status;

  SharedPage page{new Holding{std::move(holding)}, [](const Holding* ended) {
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
  const auto reference = page_table().by_handle.extract(handle);
  lock.unlock();
  return next();
}

Status retain_page(const Next& next, std::uint64_t* made, void* place) {
  const Status status = next();
  const std::lock_guard lock{page_table().mutex};
  const SharedPage page = mapped_page(detail::address_of(place));
  if (status == cu::success && page) page_table().by_handle.emplace(*made, page);
  return status;
}

Status map_page(const Next& next, cu::Pointer address, std::size_t /*bytes*/, std::size_t /*offset*/,
                std::uint64_t handle, std::uint64_t /*flags*/) {
  const Status status = next();
  const std::lock_guard lock{page_table().mutex};
  const auto page = page_table().by_handle.find(handle);
  if (status == cu::success && page != page_table().by_handle.end()) {
    page_table().by_address.emplace(address, page->second);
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

}  // namespace

std::optional<Holding> page_at(Address address) {
  const std::lock_guard lock{page_table().mutex};
  const SharedPage page = mapped_page(address);
  return page ? std::optional{*page} : std::nullopt;
}

PLIMSOLL_CUDA_HOOK(cuMemCreate, , 10020, create_page);
PLIMSOLL_CUDA_HOOK(cuMemRelease, , 10020, release_page);
PLIMSOLL_CUDA_HOOK(cuMemRetainAllocationHandle, , 11000, retain_page);
PLIMSOLL_CUDA_HOOK(cuMemMap, , 10020, map_page);
PLIMSOLL_CUDA_HOOK(cuMemUnmap, , 10020, unmap_pages);

}  // namespace plimsoll::inject::cuda
