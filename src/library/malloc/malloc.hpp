#pragma once

#include "library/malloc/malloc_pool.hpp"

/// These functions are the process's one allocator behind plimsoll/malloc.h. They are thread-safe.
namespace plimsoll::detail::malloc_heap {

void set_pool(MallocPool& pool) noexcept;
void push_pool(MallocPool& pool);
void pop_pool();

/// `label` may be null.
[[nodiscard]] Address allocate(std::size_t bytes, const char* label);
[[nodiscard]] Address allocate_cleared(std::size_t bytes, const char* label);
/// `bytes` are not zero.
[[nodiscard]] Address reallocate(Address address, std::size_t bytes, const char* label);
/// Returns false if the address is none of this allocator's. Throws on misuse.
bool free(Address address);

}  // namespace plimsoll::detail::malloc_heap
