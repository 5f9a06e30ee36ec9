#include "library/driver/driver.hpp"

#include <vector>

#include "library/driver/graphs.hpp"
#include "library/driver/pages.hpp"
#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"
#include "support/trace/tracer_link.hpp"

namespace plimsoll::detail {

bool Driver::is_capturing(NativeStream stream) const noexcept {
  return graphs() != nullptr && graphs()->is_capturing(stream);
}

bool Driver::is_gone_or_capturing(NativeStream stream) noexcept {
  return graphs() != nullptr ? graphs()->is_gone_or_capturing(stream) : is_gone();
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

std::shared_ptr<void> Driver::reach_host_pages(Range /*range*/) {
  if (!info_.uses_host_pointers) fail(ErrorCode::unsupported, "its kernels cannot use host pointers");
  return nullptr;
}

std::shared_ptr<void> Driver::bind_argument(void* /*kernel*/, unsigned /*index*/, Address /*address*/,
                                            std::size_t /*room_bytes*/) {
  fail(ErrorCode::unsupported, "{} is not an OpenCL device: pass its kernels the pointer", info_.name);
}

std::shared_ptr<Fence> Driver::fence_own_work(NativeStream stream) {
  auto fence = make_fence();
  fence->record(stream);
  return fence;
}

std::shared_ptr<Fence> Driver::wrap_event(void* /*event*/) {
  fail(ErrorCode::unsupported, "{} frees on streams, not on events", info_.name);
}

std::shared_ptr<void> Driver::allocate_staging(std::size_t bytes) {
  const auto owner = std::make_shared<std::vector<std::byte>>(bytes);
  return {owner, owner->data()};
}

Address Pages::reserve_addresses(std::size_t bytes, std::size_t alignment) {
  const Range range{take_addresses(bytes, alignment), bytes};
  ScopeExit undo{[&] { return_addresses(range); }};
  owner_.allocations().add({.range = range, .holds_pages = true});
  undo.dismiss();
  return range.address;
}

void Pages::free_addresses(Range range) noexcept {
  owner_.allocations().remove(range.address);
  return_addresses(range);
}

IpcHandle Pages::export_pages(Range /*range*/) {
  fail(ErrorCode::unsupported, "{} cannot export mapped pages: allocate the block as MemoryKind::shareable",
       owner_.info().name);
}

}  // namespace plimsoll::detail
