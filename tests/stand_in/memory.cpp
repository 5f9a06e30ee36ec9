#include <cstdlib>

#include "stand_in/state.hpp"

namespace plimsoll::test {
namespace {

/// The documents do not say which of these calls a capture forbids, so the stand-in forbids all.
template <class Body>
cu::Result memory_call(Body body) {
  return entry([&] {
    note_unsafe_call();
    body(current_context().gpu);
  });
}

void expect(bool is_valid) {
  if (!is_valid) throw Failure{invalid_value};
}

bool is_here(const cu::Location& location) {
  return location.type == cu::location_device ? &context_of(location.id) == &current_context()
                                              : location.type == cu::location_host_numa && location.id == 0;
}

}  // namespace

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
    expect(flags == 0 && bytes % 4096 == 0 && (alignment & (alignment - 1)) == 0);
    *address = gpu.reserve(bytes, alignment);
  });
}

cu::Result cuMemAddressFree(cu::Pointer address, std::size_t bytes) {
  return memory_call([&](SimulatedGpu& gpu) { gpu.unreserve({address, bytes}); });
}

cu::Result cuMemCreate(std::uint64_t* page, std::size_t bytes, const cu::AllocationProperties* properties,
                       std::uint64_t flags) {
  return memory_call([&](SimulatedGpu& gpu) {
    expect(flags == 0 && properties->type == cu::allocation_pinned && is_here(properties->location));
    *page = gpu.create_page(bytes);
  });
}

cu::Result cuMemRelease(std::uint64_t page) {
  return memory_call([&](SimulatedGpu& gpu) { gpu.release_page(page); });
}

cu::Result cuMemMap(cu::Pointer address, std::size_t bytes, std::size_t offset, std::uint64_t page,
                    std::uint64_t flags) {
  return memory_call([&](SimulatedGpu& gpu) {
    expect(offset == 0 && flags == 0);
    gpu.map({address, bytes}, page);
  });
}

cu::Result cuMemUnmap(cu::Pointer address, std::size_t bytes) {
  return memory_call([&](SimulatedGpu& gpu) { gpu.unmap({address, bytes}); });
}

cu::Result cuMemSetAccess(cu::Pointer address, std::size_t bytes, const cu::AccessDescription* access,
                          std::size_t count) {
  return memory_call([&](SimulatedGpu& gpu) {
    expect(count == 1 && access->flags == cu::access_read_write && is_here(access->location));
    gpu.grant({address, bytes});
  });
}

cu::Result cuMemAlloc_v2(cu::Pointer* address, std::size_t bytes) {
  return memory_call([&](SimulatedGpu& gpu) { *address = gpu.allocate_chunk(bytes); });
}

cu::Result cuMemFree_v2(cu::Pointer address) {
  return entry([&](StateLock& lock) {
    note_unsafe_call();
    SimulatedGpu& gpu = current_context().gpu;
    lock.unlock();
    gpu.free_chunk(address);  // First, so that work which is still queued on it counts as a violation.
    gpu.run_all();            // The driver waits for the whole device.
  });
}

cu::Result cuMemAllocHost_v2(void** pointer, std::size_t bytes) {
  return memory_call([&](SimulatedGpu& /*gpu*/) { *pointer = std::malloc(bytes); });
}

cu::Result cuMemFreeHost(void* pointer) {
  return memory_call([&](SimulatedGpu& /*gpu*/) { std::free(pointer); });
}

cu::Result cuMemsetD8Async(cu::Pointer address, unsigned char value, std::size_t bytes, cu::Handle stream) {
  return entry([&] { submit(stream_of(stream), fill_work({address, bytes}, value)); });
}

cu::Result cuMemcpyAsync(cu::Pointer to, cu::Pointer from, std::size_t bytes, cu::Handle stream) {
  return entry([&] { submit(stream_of(stream), copy_work({to, from, bytes})); });
}

cu::Result cuMemcpy2DAsync_v2(const cu::Copy2D* copy, cu::Handle stream) {
  return entry([&] {
    expect(copy->to.pitch >= copy->width_bytes && copy->from.pitch >= copy->width_bytes);
    submit(stream_of(stream), copy_work({copy->to.device, copy->from.device, copy->width_bytes, copy->height,
                                         copy->to.pitch, copy->from.pitch}));
  });
}

}  // namespace plimsoll::test
