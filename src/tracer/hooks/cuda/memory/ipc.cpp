// CUDA's legacy IPC for the heap's blocks, which the driver refuses. Their handles are the heap's own.

#include "tracer/hooks/cuda/memory/ipc.hpp"

#include <map>

#include "tracer/hooks/cuda/memory/pages.hpp"

namespace plimsoll::inject::cuda {
namespace {

/// A context that opens a handle again gets the same address, and must close it as often.
struct OpenHandle {
  cu::IpcHandle handle{};
  cu::Handle context = nullptr;
  std::size_t references = 1;
};

struct OpenHandles {
  /// Held for all of an opening, so that two threads do not both map one block.
  std::mutex opening;
  std::mutex mutex;
  std::map<Address, OpenHandle> by_address;
};

OpenHandles& open_handles() {
  static auto* const handles = new OpenHandles;
  return *handles;
}

/// Zero if the context does not have it open.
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
  const auto block = holdings::redirected_block(address);
  if (!block) return is_heap_address(address) ? cu::invalid_value : next();
  if (made == nullptr || block->is_imported) return cu::invalid_value;
  if (block->heap->export_block({block->address, block->bytes}, block->id, *made)) return cu::success;
  notify_once(
      Event::Notice::heap_differs,
      block->is_on_host
          ? "the program wants to share memory that has overflowed, which this driver refuses: raise the "
            "budget"
          : "the program wants to share the heap's memory, which this driver refuses: add --legacy-ipc",
      true);
  return cu::invalid_value;
}

Status open_handle(const Next& next, cu::Pointer* made, cu::IpcHandle handle, unsigned /*flags*/) {
  using Import = detail::RunHeap::Import;
  auto holding = Holding::here(0, Event::Source::plain);
  if (!holding || made == nullptr || next.is_from_plimsoll()) return next();
  holding->heap = holding->allowance->open_heap();
  if (holding->heap == nullptr) return next();

  const std::lock_guard opening{open_handles().opening};
  if (const Address address = open_again(handle, holding->context)) {
    *made = address;
    return cu::success;
  }
  detail::Range block;
  const Import outcome = [&] {
    const RunHeapCall call{*holding->heap};
    return holding->heap->import_block(handle, block);
  }();
  if (outcome == Import::of_the_driver) return next();
  if (outcome != Import::done) return outcome == Import::failed ? cu::invalid_value : cu::invalid_context;
  {
    const std::lock_guard lock{open_handles().mutex};
    open_handles().by_address[block.address] = {handle, holding->context};
  }
  *made = holding->address = block.address;
  holding->bytes = block.bytes;
  holding->is_imported = true;
  holding->is_recorded = false;
  holdings::add(std::move(*holding));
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
  return holdings::free(address, Event::Source::plain, [](const Holding* holding) {
    if (holding != nullptr) close_import(*holding);
    return cu::success;
  });
}

}  // namespace

void close_import(const Holding& holding) {
  {
    const std::lock_guard lock{open_handles().mutex};
    open_handles().by_address.erase(holding.address);
  }
  const RunHeapCall call{*holding.heap};
  holding.heap->close_import(holding.address);
}

PLIMSOLL_CUDA_HOOK(cuIpcGetMemHandle, , 4010, export_handle);
PLIMSOLL_CUDA_HOOK(cuIpcOpenMemHandle, , 4010, open_handle);
PLIMSOLL_CUDA_HOOK(cuIpcOpenMemHandle, _v2, 11000, open_handle);
PLIMSOLL_CUDA_HOOK(cuIpcCloseMemHandle, , 4010, close_handle);

}  // namespace plimsoll::inject::cuda
