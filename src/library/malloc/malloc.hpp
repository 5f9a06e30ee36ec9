#pragma once

#include "library/malloc/space.hpp"

/// The process's one allocator behind plimsoll/malloc.h. Thread-safe.
namespace plimsoll::detail::malloc_heap {

void set_space(MallocSpace& space) noexcept;
void push_space(MallocSpace& space);
void pop_space();

/// `label` may be null.
[[nodiscard]] Address allocate(std::size_t bytes, const char* label);
/// `bytes` are not zero.
[[nodiscard]] Address reallocate(Address address, std::size_t bytes, const char* label);
/// False if the address is none of this allocator's. Throws on misuse.
bool free(Address address);

}  // namespace plimsoll::detail::malloc_heap
