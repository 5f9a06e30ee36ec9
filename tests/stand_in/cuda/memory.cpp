#include <fcntl.h>
#include <sys/mman.h>

#include <cstdlib>

#include "stand_in/cuda/state.hpp"

namespace plimsoll::test {
namespace {

bool is_here(const cu::Location& location) {
  return location.type == cu::location_device ? &context_of(location.id) == &current_context()
                                              : location.type == cu::location_host_numa && location.id == 0;
}

}  // namespace

Region* region_at(Address address) {
  const auto above = state().regions.upper_bound(address);
  if (above == state().regions.begin() || !std::prev(above)->second.range.contains(address)) return nullptr;
  return &std::prev(above)->second;
}

Region& region_of(Address address, Region::Kind kind) {
  Region* region = region_at(address);
  require(region != nullptr && region->range.address == address && region->kind == kind);
  return *region;
}

void add_region(Region::Kind kind, Range range) {
  state().regions[range.address] = {kind, range, &current_context()};
}

void unmap_when_idle(const Region& region, StateLock& lock) {
  const Range range = region.range;
  SimulatedGpu& gpu = current_context().gpu;
  state().regions.erase(range.address);
  lock.unlock();
  gpu.run_all();
  munmap(detail::pointer_to(range.address), range.bytes);
}

cu::Result cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  return memory_call([&](SimulatedGpu& gpu) {
    *free = gpu.free_bytes();
    *total = gpu.total_bytes();
  });
}

cu::Result cuMemGetAllocationGranularity(std::size_t* bytes, const cu::AllocationProperties* /*properties*/,
                                         int /*option*/) {
  return entry([&] { *bytes = SimulatedGpu::page_bytes; });
}

cu::Result cuMemAddressReserve(cu::Pointer* address, std::size_t bytes, std::size_t alignment,
                               cu::Pointer /*hint*/, std::uint64_t flags) {
  return memory_call([&](SimulatedGpu& gpu) {
    require(flags == 0 && bytes % 4096 == 0 && (alignment & (alignment - 1)) == 0);
    *address = gpu.reserve(bytes, alignment);
  });
}

cu::Result cuMemAddressFree(cu::Pointer address, std::size_t bytes) {
  return memory_call([&](SimulatedGpu& gpu) { gpu.unreserve({address, bytes}); });
}

cu::Result cuMemCreate(std::uint64_t* page, std::size_t bytes, const cu::AllocationProperties* properties,
                       std::uint64_t flags) {
  return memory_call([&](SimulatedGpu& gpu) {
    require(flags == 0 && properties->type == cu::allocation_pinned && is_here(properties->location));
    *page = gpu.create_page(bytes, properties->location.type != cu::location_device);
  });
}

cu::Result cuMemRelease(std::uint64_t page) {
  return memory_call([&](SimulatedGpu& gpu) {
    if (state().imported_pages.erase(page) == 0) gpu.release_page(page);
  });
}

cu::Result cuMemExportToShareableHandle(void* shared, std::uint64_t page, int type, std::uint64_t flags) {
  return memory_call([&](SimulatedGpu& gpu) {
    require(type == cu::handle_type_descriptor && flags == 0);
    const int file = open(("/proc/self/fd/" + std::to_string(gpu.file())).c_str(), O_RDWR | O_CLOEXEC);
    require(lseek(file, static_cast<off_t>(page), SEEK_SET) >= 0);
    *static_cast<int*>(shared) = file;
  });
}

cu::Result cuMemImportFromShareableHandle(std::uint64_t* page, void* shared, int type) {
  return memory_call([&](SimulatedGpu& /*gpu*/) {
    require(type == cu::handle_type_descriptor);
    *page = (2 * ++state().last_id) + 1;  // The handles of its own pages are even.
    state().imported_pages[*page] = Descriptor{dup(static_cast<int>(detail::address_of(shared)))};
  });
}

cu::Result cuMemMap(cu::Pointer address, std::size_t bytes, std::size_t offset, std::uint64_t page,
                    std::uint64_t flags) {
  return memory_call([&](SimulatedGpu& gpu) {
    require(offset == 0 && flags == 0);
    if (const auto imported = state().imported_pages.find(page); imported != state().imported_pages.end()) {
      // A page of this process keeps the books, and the other process's bytes are laid over it.
      const std::uint64_t own = gpu.create_page(bytes);
      gpu.map({address, bytes}, own);
      gpu.release_page(own);
      const int file = imported->second.get();
      require(mmap(detail::pointer_to(address), bytes, PROT_NONE, MAP_SHARED | MAP_FIXED, file,
                   lseek(file, 0, SEEK_CUR)) != MAP_FAILED);
    } else {
      gpu.map({address, bytes}, page);
    }
    add_region(Region::Kind::mapping, {address, bytes});
  });
}

cu::Result cuMemUnmap(cu::Pointer address, std::size_t bytes) {
  return memory_call([&](SimulatedGpu& gpu) {
    gpu.unmap({address, bytes});
    auto& regions = state().regions;
    regions.erase(regions.lower_bound(address), regions.lower_bound(address + bytes));
  });
}

cu::Result cuMemSetAccess(cu::Pointer address, std::size_t bytes, const cu::AccessDescription* access,
                          std::size_t count) {
  return memory_call([&](SimulatedGpu& gpu) {
    require(count != 0);
    for (const auto& [location, flags] : std::span{access, count}) {
      require(flags == cu::access_read_write && location.type == cu::location_device);
      if (is_here(location)) gpu.grant({address, bytes});
      for (Address next = address; next != address + bytes;) {
        Region& mapping = region_of(next, Region::Kind::mapping);
        mapping.users.insert(&context_of(location.id));
        next = mapping.range.end();
      }
    }
  });
}

cu::Result cuMemAlloc_v2(cu::Pointer* address, std::size_t bytes) {
  return memory_call([&](SimulatedGpu& gpu) {
    *address = gpu.allocate_chunk(bytes);
    add_region(Region::Kind::chunk, {*address, bytes});
  });
}

cu::Result cuMemFree_v2(cu::Pointer address) {
  return entry([&](StateLock& lock) {
    note_unsafe_call();
    SimulatedGpu& gpu = current_context().gpu;
    if (const Region* region = region_at(address);
        region != nullptr && region->kind == Region::Kind::managed) {
      unmap_when_idle(region_of(address, Region::Kind::managed), lock);
      return;
    }
    state().regions.erase(region_of(address, Region::Kind::chunk).range.address);
    lock.unlock();
    // The frameworks' own allocators count on the driver's wait. Plimsoll must not, so for other tests the
    // memory goes first, and work that is still queued on it is a violation.
    static const bool waits_first = std::getenv("STAND_IN_FREE_WAITS_FIRST") != nullptr;
    if (waits_first) gpu.run_all();
    gpu.free_chunk(address);
    gpu.run_all();  // The driver waits for the whole device.
  });
}

// NOLINTNEXTLINE(readability-non-const-parameter): CUDA's signature.
cu::Result cuPointerGetAttributes(unsigned count, int* which, void** answers, cu::Pointer address) {
  return entry([&] {
    const Region* region = region_at(address);
    const bool is_known = region != nullptr;
    const bool is_on_host = is_known && (region->is_on_host() || region->owner->gpu.is_on_host(address));
    const bool is_managed = is_known && region->kind == Region::Kind::managed;
    const int type = is_on_host ? cu::memory_type_host : cu::memory_type_device;
    const bool has_context = is_known && region->kind != Region::Kind::mapping;
    const cu::Pointer context = has_context ? detail::address_of(region->owner) : 0;
    const cu::Pointer on_host = is_on_host || is_managed ? address : 0;
    const cu::Pointer on_device = is_known ? address : 0;
    for (unsigned index = 0; index < count; ++index) {
      const auto answer = [&](auto value) { std::memcpy(answers[index], &value, sizeof value); };
      switch (which[index]) {
        case cu::pointer_memory_type: answer(is_known ? type : 0); break;
        case cu::pointer_on_device: answer(on_device); break;
        case cu::pointer_on_host: answer(on_host); break;
        case cu::pointer_is_managed: answer(is_managed); break;
        case cu::pointer_device_ordinal: answer(is_known ? device_of(*region->owner) : -2); break;
        case cu::pointer_context: answer(context); break;
        case cu::pointer_range_start: answer(is_known ? region->range.address : 0); break;
        default: throw Failure{invalid_value};
      }
    }
  });
}

}  // namespace plimsoll::test
