// CudaDriver's plain allocations, and memory that others allocated.

#include <map>
#include <mutex>
#include <tuple>

#include "library/driver/cuda/cuda_driver.hpp"
#include "library/driver/cuda/cuda_page_sharing.hpp"
#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {
namespace {

/// The handles that this process has given out. The driver's answer to an import of one explains nothing.
class Exports {
 public:
  static Exports& get() {
    static auto* exports = new Exports;  // Chunks are freed during exit too.
    return *exports;
  }

  void add(const IpcHandle& handle, Address chunk) {
    const std::lock_guard lock{mutex_};
    chunks_[handle] = chunk;
  }
  void forget(Address chunk) {
    const std::lock_guard lock{mutex_};
    std::erase_if(chunks_, [&](const auto& entry) { return entry.second == chunk; });
  }
  bool contains(const IpcHandle& handle) {
    const std::lock_guard lock{mutex_};
    return chunks_.contains(handle);
  }

 private:
  std::mutex mutex_;
  std::map<IpcHandle, Address> chunks_;
};

/// One use of registered host pages. A range can be registered only once, and then serves all devices.
class Registration {
 public:
  Registration(const std::shared_ptr<const CudaContext>& context, Range range)
      : key_{&context->api(), range.address, range.bytes} {
    const std::lock_guard lock{table_.mutex};
    Entry& entry = table_.entries.try_emplace(key_, Entry{context}).first->second;
    if (entry.use_count == 0) {
      ScopeExit undo{[&] { table_.entries.erase(key_); }};
      context->checked(context->api().host_register, pointer_to(range.address), range.bytes,
                       cu::host_portable_and_mapped);
      undo.dismiss();
    }
    ++entry.use_count;
  }
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration() {
    const std::lock_guard lock{table_.mutex};
    const auto found = table_.entries.find(key_);
    if (--found->second.use_count != 0) return;
    const CudaContext& context = *found->second.context;
    context.quietly(context.api().host_unregister, pointer_to(std::get<1>(key_)));
    table_.entries.erase(found);
  }

 private:
  using Key = std::tuple<const CudaApi*, Address, std::size_t>;
  struct Entry {
    std::shared_ptr<const CudaContext> context;
    std::size_t use_count = 0;
  };
  struct Table {
    std::mutex mutex;
    std::map<Key, Entry> entries;
  };
  static Table& table() {
    static auto* shared = new Table;  // Ranges are given up during exit too.
    return *shared;
  }

  Table& table_ = table();
  Key key_;
};

}  // namespace

void CudaDriver::take_chunk(Chunk& chunk) {
  if (!info().has(chunk.kind.memory))
    fail(ErrorCode::unsupported, "{} lacks this kind of memory", info().name);
  if (chunk.kind.memory == MemoryKind::managed) {
    take_managed_chunk(chunk);
  } else if (chunk.kind.memory == MemoryKind::pinned) {
    void* pointer = nullptr;
    context_->checked(api_.host_allocate, &pointer, chunk.range.bytes, cu::host_portable_and_mapped);
    chunk.range.address = address_of(pointer);
  } else {
    context_->checked(api_.allocate, &chunk.range.address, chunk.range.bytes);
  }
}

void CudaDriver::take_managed_chunk(Chunk& chunk) {
  context_->checked(api_.managed_allocate, &chunk.range.address, chunk.range.bytes, cu::attach_global);
  ScopeExit undo{[&] { return_chunk(chunk); }};
  const auto advise = [&](int advice, cu::Device device) {
    context_->checked(api_.advise, chunk.range.address, chunk.range.bytes, advice, device);
  };
  if (device_.places_managed_memory) {
    advise(cu::advice_preferred_location, location_of(chunk.kind.affinity));
    // Kernels then reach pages on the host without a fault.
    advise(cu::advice_accessed_by, device_.handle);
    if (chunk.kind.is_read_mostly) advise(cu::advice_read_mostly, device_.handle);
  }
  undo.dismiss();
}

void CudaDriver::return_chunk(const Chunk& chunk) noexcept {
  if (chunk.kind.memory == MemoryKind::pinned) {
    context_->quietly(api_.host_free, pointer_to(chunk.range.address));
    return;
  }
  attempt([&] { Exports::get().forget(chunk.range.address); });
  context_->quietly(api_.free, chunk.range.address);
}

void CudaDriver::prefetch(NativeStream stream, Range range, Affinity to) {
  // A graph has no node for it.
  if (!device_.places_managed_memory || range.bytes == 0 || is_capturing(stream)) return;
  context_->checked(api_.prefetch, range.address, range.bytes, location_of(to), stream);
}

std::shared_ptr<void> CudaDriver::allocate_staging(std::size_t bytes) {
  void* pointer = nullptr;
  context_->checked(api_.host_allocate, &pointer, bytes, cu::host_portable_and_mapped);
  return {pointer, [context = context_](void* owned) { context->quietly(context->api().host_free, owned); }};
}

IpcHandle CudaDriver::export_chunk(const Chunk& chunk) {
  const MemoryKind kind = chunk.kind.memory;
  if (chunk.holds_pages || (kind != MemoryKind::device && kind != MemoryKind::shareable))
    fail(ErrorCode::unsupported,
         "{} cannot export pinned, overflowed or managed memory: allocate the block as MemoryKind::shareable",
         info().name);
  IpcHandle handle{};
  context_->checked(api_.ipc_export, &handle, chunk.range.address);
  Exports::get().add(handle, chunk.range.address);
  return handle;
}

IpcHandle CudaDriver::export_pages(Range range) {
  if (!capabilities().exports_pages) return Pages::export_pages(range);
  static_cast<void>(mappings_->export_page_at(range.address));  // The exporter should hear of a refusal.
  return offer_pages(range, mappings_);
}

std::shared_ptr<void> CudaDriver::import_chunk(const IpcHandle& handle, std::size_t /*bytes*/) {
  std::shared_ptr<void> memory;
  if (is_page_handle(handle)) {
    memory = import_pages(context_, device_.handle, handle);
  } else if (Exports::get().contains(handle)) {
    fail(ErrorCode::invalid_argument,
         "{} cannot import a block in the process that exported it: use its pointer", info().name);
  } else {
    cu::Pointer address = 0;
    context_->checked(api_.ipc_open, &address, handle, cu::ipc_lazy_peer_access);
    memory = {pointer_to(address), [context = context_](void* owned) {
                context->quietly(context->api().ipc_close, address_of(owned));
              }};
  }
  // Neither unmapping nor closing is promised to wait for the work that uses the memory.
  return {memory.get(), [memory, wait = &helpers_.context_wait](void* /*start*/) mutable {
            attempt([&] { wait->run(); });
            memory.reset();
          }};
}

ForeignMemory CudaDriver::classify(Address address) {
  int type = 0;
  cu::Pointer on_device = 0;
  cu::Pointer on_host = 0;
  unsigned is_managed = 0;
  int ordinal = -1;
  std::array which{cu::pointer_memory_type, cu::pointer_on_device, cu::pointer_on_host,
                   cu::pointer_is_managed, cu::pointer_device_ordinal};
  std::array<void*, which.size()> answers{&type, &on_device, &on_host, &is_managed, &ordinal};
  if (is_gone() || context_->call(api_.pointer_attributes, static_cast<unsigned>(which.size()), which.data(),
                                  answers.data(), address) != cu::success) {
    return ForeignMemory::unknown;
  }
  if (is_managed != 0) return ForeignMemory::device;
  if (type == cu::memory_type_device) {
    return ordinal == device_.ordinal ? ForeignMemory::device : ForeignMemory::other_device;
  }
  // Kernels and the host are both given pinned memory at the caller's address.
  const bool is_shared = type == cu::memory_type_host && on_device == address && on_host == address;
  return is_shared ? ForeignMemory::pinned : ForeignMemory::unknown;
}

std::shared_ptr<void> CudaDriver::reach_host_pages(Range range) {
  auto registration = std::make_shared<Registration>(context_, range);
  cu::Pointer on_device = 0;
  context_->checked(api_.host_device_pointer, &on_device, pointer_to(range.address), 0U);
  if (on_device != range.address)
    fail(ErrorCode::unsupported, "its kernels see host pages at another address than the host does");
  return registration;
}

}  // namespace plimsoll::detail
