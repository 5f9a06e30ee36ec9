#include "library/driver/driver.hpp"

#include <vector>

#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"
#include "support/trace/tracer_link.hpp"

namespace plimsoll::detail {

Address Driver::reserve_addresses(std::size_t bytes, std::size_t alignment) {
  const Range range{take_addresses(bytes, alignment), bytes};
  ScopeExit undo{[&] { return_addresses(range); }};
  allocations_.add({.range = range, .holds_pages = true});
  undo.dismiss();
  return range.address;
}

void Driver::free_addresses(Range range) noexcept {
  allocations_.remove(range.address);
  return_addresses(range);
}

Chunk Driver::allocate_chunk(std::size_t bytes, ChunkKind kind) {
  const HeapCall own;
  Chunk chunk{{0, bytes}, kind};
  take_chunk(chunk);
  ScopeExit undo{[&] { return_chunk(chunk); }};
  allocations_.add(chunk);
  undo.dismiss();
  return chunk;
}

void Driver::free_chunk(Address start) noexcept {
  const HeapCall own;
  if (const auto chunk = allocations_.remove(start)) return_chunk(*chunk);
}

Address Driver::take_addresses(std::size_t /*bytes*/, std::size_t /*alignment*/) {
  fail(ErrorCode::unsupported, "{} cannot map pages", info_.name);
}

PageHandle Driver::create_page(std::size_t /*bytes*/, PageKind /*kind*/) {
  fail(ErrorCode::unsupported, "{} cannot map pages", info_.name);
}

void Driver::map(Range /*range*/, PageHandle /*page*/) {
  fail(ErrorCode::unsupported, "{} cannot map pages", info_.name);
}

IpcHandle Driver::export_chunk(const Chunk& /*chunk*/) {
  fail(ErrorCode::unsupported, "{} cannot share memory with other processes", info_.name);
}

IpcHandle Driver::export_pages(Range /*range*/) {
  fail(ErrorCode::unsupported, "{} cannot export mapped pages: allocate the block as MemoryKind::shareable",
       info_.name);
}

std::shared_ptr<void> Driver::import_chunk(const IpcHandle& /*handle*/, std::size_t /*bytes*/) {
  fail(ErrorCode::unsupported, "{} cannot share memory with other processes", info_.name);
}

std::shared_ptr<void> Driver::reach_host_pages(Range /*range*/) {
  if (!info_.uses_host_pointers) fail(ErrorCode::unsupported, "its kernels cannot use host pointers");
  return nullptr;
}

std::shared_ptr<void> Driver::bind_argument(void* /*kernel*/, unsigned /*index*/, Address /*address*/,
                                            std::size_t /*room_bytes*/) {
  fail(ErrorCode::unsupported, "{} is not an OpenCL device: pass its kernels the pointer", info_.name);
}

std::shared_ptr<Fence> Driver::wrap_event(void* /*event*/) {
  fail(ErrorCode::unsupported, "{} frees on streams, not on events", info_.name);
}

std::shared_ptr<void> Driver::allocate_staging(std::size_t bytes) {
  const auto owner = std::make_shared<std::vector<std::byte>>(bytes);
  return {owner, owner->data()};
}

}  // namespace plimsoll::detail
