#pragma once

#include <atomic>
#include <cstdint>

namespace plimsoll::detail {

/// How the host's threads touch the words that a check's conclusion writes.
struct AtomicWords {
  static std::uint64_t load(std::uint64_t& word) noexcept {
    return std::atomic_ref{word}.load(std::memory_order_acquire);
  }
  static void store(std::uint64_t& word, std::uint64_t value) noexcept {
    std::atomic_ref{word}.store(value, std::memory_order_release);
  }
};

}  // namespace plimsoll::detail
