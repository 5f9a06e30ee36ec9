#pragma once

#include <cstddef>

namespace plimsoll::detail::report {

/// Starts to bring an object into the processor's cache.
template <class T>
void prefetch_object(const T& object) noexcept {
  constexpr std::size_t cache_line_bytes = 64;
  const auto* bytes = reinterpret_cast<const char*>(&object);
  for (std::size_t offset = 0; offset < sizeof(T); offset += cache_line_bytes)
    __builtin_prefetch(bytes + offset);
  __builtin_prefetch(bytes + sizeof(T) - 1);
  // Otherwise GCC finds that the callers have no effect, and removes them.
  asm volatile("");
}

}  // namespace plimsoll::detail::report
