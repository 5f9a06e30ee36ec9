// CUDA's legacy IPC for the heap's blocks, which the driver refuses. Their handles are the heap's own.

#include <map>

#include "tracer/hooks/cuda/memory/device_memory.hpp"
#include "tracer/hooks/cuda/memory/linked_blocks.hpp"

namespace plimsoll::tracer::cuda {
namespace {

/// A context that opens a handle again gets the same address, and must close it as often.
struct OpenHandle {
  cu::IpcHandle handle{};
  cu::Handle context = nullptr;
  std::size_t references = 1;
};

struct OpenHandles {
  /// It is held for all of an opening, so that two threads do not both map one block.
  std::mutex opening;
  std::mutex mutex;
  std::map<Address, OpenHandle> by_address;
};
constexpr auto* open_handles = never_destroyed<OpenHandles>;

/// Returns zero if the context does not have the handle open.
Address open_again(const cu::IpcHandle& handle, cu::Handle context) {
  const std::lock_guard lock{open_handles().mutex};
  for (auto& [address, open] : open_handles().by_address) {
    if (open.handle != handle || open.context != context) continue;
    ++open.references;
    return address;
  }
  return 0;
}

Status export_handle(const Next& next, cu::IpcHandle* made, cu::Pointer address) {
  const auto block = heap_block_at(address);
  if (!block && is_heap_address(address)) return cu::invalid_value;
  const auto linked =
      block || linked_blocks_of_run() == nullptr ? std::nullopt : linked_blocks::around(next, address);
  if (!block && !linked) return next();
  if (made == nullptr || (block && block->is_imported)) return cu::invalid_value;
  pagers::pin({address, 1});
  if (block ? block->heap->export_block({block->address, block->bytes}, block->id, *made)
            : linked_blocks::export_block(linked->range.address, *made)) {
    return cu::success;
  }
  notify_once(
      Event::Notice::heap_differs,
      block && block->has_overflowed
          ? "the program wants to share memory that has overflowed, which this driver refuses: raise the "
            "budget"
          : "the program wants to share the heap's memory, which this driver refuses: add --legacy-ipc",
      true);
  return cu::invalid_value;
}

Status open_handle(const Next& next, cu::Pointer* made, cu::IpcHandle handle, unsigned /*flags*/) {
  using Import = detail::RunHeap::Import;
  DeviceMemory* memory = DeviceMemory::current();
  if (memory == nullptr || made == nullptr || next.is_from_plimsoll()) return next();
  detail::RunHeap* heap = memory->open_heap();
  if (heap == nullptr) return next();
  TracedBlock block = memory->new_block(0);

  const std::lock_guard opening{open_handles().opening};
  if (const Address address = open_again(handle, block.context)) {
    *made = address;
    return cu::success;
  }
  detail::Range mapped;
  const Import outcome = [&] {
    const RunHeapCall call{*heap};
    return heap->import_block(handle, mapped);
  }();
  if (outcome == Import::of_the_driver) return next();
  if (outcome != Import::done) return outcome == Import::failed ? cu::invalid_value : cu::invalid_context;
  {
    const std::lock_guard lock{open_handles().mutex};
    open_handles().by_address[mapped.address] = {handle, block.context};
  }
  assign_heap_address(block, *heap, mapped.address);
  block.bytes = mapped.bytes;
  block.is_imported = true;
  block.is_recorded = false;
  blocks().add(block);
  *made = mapped.address;
  return cu::success;
}

Status close_handle(const Next& next, cu::Pointer address) {
  std::unique_lock lock{open_handles().mutex};
  const auto open = open_handles().by_address.find(address);
  const bool is_open = open != open_handles().by_address.end();
  if (is_open && --open->second.references != 0) return cu::success;
  if (is_open) open_handles().by_address.erase(open);
  lock.unlock();
  if (!is_open) return is_heap_address(address) ? cu::invalid_value : next();
  return free_block(blocks(), {NameKind::pointer, address}, 0, [](const TracedBlock* block) {
    if (block != nullptr) close_import(*block);
    return cu::success;
  });
}

}  // namespace

void close_import(const TracedBlock& block) {
  {
    const std::lock_guard lock{open_handles().mutex};
    open_handles().by_address.erase(block.address);
  }
  const RunHeapCall call{*block.heap};
  block.heap->close_import(block.address);
}

PLIMSOLL_CUDA_HOOK(cuIpcGetMemHandle, , 4010, export_handle);
PLIMSOLL_CUDA_HOOK(cuIpcOpenMemHandle, , 4010, open_handle);
PLIMSOLL_CUDA_HOOK(cuIpcOpenMemHandle, _v2, 11000, open_handle);
PLIMSOLL_CUDA_HOOK(cuIpcCloseMemHandle, , 4010, close_handle);

}  // namespace plimsoll::tracer::cuda
