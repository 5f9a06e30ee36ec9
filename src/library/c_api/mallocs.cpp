#include <plimsoll/malloc.h>

#include "library/c_api/boundary.hpp"
#include "library/device/access.hpp"
#include "library/malloc/malloc.hpp"

namespace {

namespace malloc_heap = plimsoll::detail::malloc_heap;
using plimsoll::c_api::guarded;
using plimsoll::c_api::required;
using plimsoll::detail::address_of;
using plimsoll::detail::pointer_to;

plimsoll::detail::MallocPool& pool_of(const plimsoll_device* device, plimsoll_malloc_kind kind) {
  return plimsoll::detail::MallocPool::open(
      device != nullptr ? &plimsoll::detail::Access::core(device->value) : nullptr,
      plimsoll::c_api::enumerator(kind, plimsoll::detail::MallocKind::managed_on_device, "malloc kind"));
}

}  // namespace

plimsoll_status plimsoll_malloc_set_kind(const plimsoll_device* device, plimsoll_malloc_kind kind) {
  return guarded([&] { malloc_heap::set_pool(pool_of(device, kind)); });
}

plimsoll_status plimsoll_malloc_push_kind(const plimsoll_device* device, plimsoll_malloc_kind kind) {
  return guarded([&] { malloc_heap::push_pool(pool_of(device, kind)); });
}

plimsoll_status plimsoll_malloc_pop_kind(void) { return guarded(malloc_heap::pop_pool); }

plimsoll_status plimsoll_malloc(size_t bytes, int clear, const char* label, void** pointer) {
  return guarded([&] {
    void*& result = required(pointer, "pointer") = nullptr;
    result = pointer_to(clear != 0 ? malloc_heap::allocate_cleared(bytes, label)
                                   : malloc_heap::allocate(bytes, label));
  });
}

plimsoll_status plimsoll_realloc(size_t bytes, const char* label, void** pointer) {
  if (pointer == nullptr || *pointer == nullptr) return plimsoll_malloc(bytes, 0, label, pointer);
  if (bytes != 0) {
    return guarded(
        [&] { *pointer = pointer_to(malloc_heap::reallocate(address_of(*pointer), bytes, label)); });
  }
  const plimsoll_status status = plimsoll_free(*pointer);
  if (status == PLIMSOLL_SUCCESS) *pointer = nullptr;
  return status;
}
