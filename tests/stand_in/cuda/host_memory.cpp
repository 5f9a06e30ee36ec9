// Pinned, registered and managed memory, and memory of other processes.

#include <fcntl.h>
#include <sys/mman.h>

#include "stand_in/cuda/state.hpp"

namespace plimsoll::test {
namespace {

Address map_region(Region::Kind kind, std::size_t bytes) {
  require(bytes != 0);
  void* pointer =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pointer == MAP_FAILED) throw Failure{cu::out_of_memory};
  add_region(kind, {detail::address_of(pointer), bytes});
  return detail::address_of(pointer);
}

ManagedAdvice& advice_for(Range range, cu::Device device) {
  if (device != cu::host_device) context_of(device);
  Region* region = region_at(range.address);
  require(region != nullptr && region->kind == Region::Kind::managed && region->range.contains(range));
  return region->advice;
}

/// What an IPC handle holds.
struct ExportedPages {
  pid_t process = 0;
  int file = 0;
  Range in_file{};
};

}  // namespace

cu::Result cuMemHostAlloc(void** pointer, std::size_t bytes, unsigned flags) {
  return memory_call([&](SimulatedGpu& /*gpu*/) {
    require(flags == cu::host_portable_and_mapped);
    *pointer = detail::pointer_to(map_region(Region::Kind::pinned, bytes));
  });
}

cu::Result cuMemFreeHost(void* pointer) {
  return entry([&](StateLock& lock) {
    note_unsafe_call();
    unmap_when_idle(region_of(detail::address_of(pointer), Region::Kind::pinned), lock);
  });
}

cu::Result cuMemHostRegister_v2(void* pointer, std::size_t bytes, unsigned flags) {
  return memory_call([&](SimulatedGpu& /*gpu*/) {
    require(bytes != 0 && flags == cu::host_portable_and_mapped);
    const Range range{detail::address_of(pointer), bytes};
    const auto& regions = state().regions;
    if (region_at(range.address) != nullptr ||
        regions.lower_bound(range.address) != regions.lower_bound(range.end())) {
      throw Failure{already_registered};
    }
    add_region(Region::Kind::registered, range);
    ++state().counts.registrations;
  });
}

cu::Result cuMemHostUnregister(void* pointer) {
  return memory_call([&](SimulatedGpu& /*gpu*/) {
    if (region_at(detail::address_of(pointer)) == nullptr) throw Failure{not_registered};
    state().regions.erase(region_of(detail::address_of(pointer), Region::Kind::registered).range.address);
  });
}

cu::Result cuMemHostGetDevicePointer_v2(cu::Pointer* address, void* pointer, unsigned flags) {
  return memory_call([&](SimulatedGpu& /*gpu*/) {
    const Region* region = region_at(detail::address_of(pointer));
    require(flags == 0 && region != nullptr && region->is_on_host());
    *address = detail::address_of(pointer);
  });
}

cu::Result cuMemAllocManaged(cu::Pointer* address, std::size_t bytes, unsigned flags) {
  return memory_call([&](SimulatedGpu& /*gpu*/) {
    require(flags == cu::attach_global);
    *address = map_region(Region::Kind::managed, bytes);
  });
}

cu::Result cuMemAdvise(cu::Pointer address, std::size_t bytes, int what, cu::Device device) {
  return memory_call([&](SimulatedGpu& /*gpu*/) {
    ManagedAdvice& advice = advice_for({address, bytes}, device);
    switch (what) {
      case cu::advice_read_mostly: advice.is_read_mostly = true; break;
      case cu::advice_preferred_location: advice.preferred = device; break;
      case cu::advice_accessed_by: advice.accessed_by = device; break;
      default: throw Failure{invalid_value};
    }
  });
}

cu::Result cuMemPrefetchAsync(cu::Pointer address, std::size_t bytes, cu::Device device, cu::Handle stream) {
  return entry([&] {
    if (Capture* capture = stream_of(stream).capture()) ruin(*capture, capture_unsupported);
    advice_for({address, bytes}, device).prefetched_to = device;
  });
}

cu::Result cuStandInAdvice(cu::Pointer address, ManagedAdvice* advice) {
  return entry([&] { *advice = advice_for({address, 1}, cu::host_device); });
}

cu::Result cuIpcGetMemHandle(cu::IpcHandle* handle, cu::Pointer address) {
  return memory_call([&](SimulatedGpu& /*gpu*/) {
    const Region& chunk = region_of(address, Region::Kind::chunk);
    SimulatedGpu& gpu = chunk.owner->gpu;
    const ExportedPages pages{getpid(), gpu.file(), gpu.physical(chunk.range).front()};
    *handle = {};
    std::memcpy(handle->data(), &pages, sizeof pages);
  });
}

cu::Result cuIpcOpenMemHandle_v2(cu::Pointer* address, cu::IpcHandle handle, unsigned flags) {
  return memory_call([&](SimulatedGpu& /*gpu*/) {
    require(flags == cu::ipc_lazy_peer_access);
    ExportedPages pages;
    std::memcpy(static_cast<void*>(&pages), handle.data(), sizeof pages);
    if (pages.process == getpid()) throw Failure{cu::invalid_context};
    const std::string path = "/proc/" + std::to_string(pages.process) + "/fd/" + std::to_string(pages.file);
    const Descriptor file{open(path.c_str(), O_RDWR | O_CLOEXEC)};
    void* pointer = mmap(nullptr, pages.in_file.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(),
                         static_cast<off_t>(pages.in_file.address));
    if (pointer == MAP_FAILED) throw Failure{invalid_handle};
    *address = detail::address_of(pointer);
    add_region(Region::Kind::imported, {*address, pages.in_file.bytes});
  });
}

cu::Result cuIpcCloseMemHandle(cu::Pointer address) {
  return memory_call([&](SimulatedGpu& /*gpu*/) {
    const Range range = region_of(address, Region::Kind::imported).range;
    munmap(detail::pointer_to(address), range.bytes);
    state().regions.erase(address);
  });
}

}  // namespace plimsoll::test
