#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace plimsoll::tracer {

/// Folds one more word into a hash. For a given hash, no two words give the same result.
constexpr std::uint64_t mixed_in(std::uint64_t hash, std::uint64_t word) noexcept {
  hash = (hash ^ word) * 0x9e37'79b9'7f4a'7c15U;
  return hash ^ (hash >> 32U);
}

/// A cache of fixed size from words to words other than zero, without a lock. A slot holds its key XOR its
/// value, so the halves of two racing writes match no key.
template <unsigned Bits>
class LossyMap {
 public:
  /// Returns zero if the key is absent.
  [[nodiscard]] std::uint64_t find(std::uint64_t key) const noexcept {
    for (const Slot& slot : lines_[line_of(key)].slots) {
      const std::uint64_t value = slot.value.load(std::memory_order_acquire);
      if ((slot.check.load(std::memory_order_relaxed) ^ value) == key) return value;
    }
    return 0;
  }

  void put(std::uint64_t key, std::uint64_t value) noexcept {
    auto& slots = lines_[line_of(key)].slots;
    Slot* chosen = nullptr;
    for (Slot& slot : slots) {
      const std::uint64_t old = slot.value.load(std::memory_order_relaxed);
      const bool is_usable = old == 0 || (slot.check.load(std::memory_order_relaxed) ^ old) == key;
      if (chosen == nullptr && is_usable) chosen = &slot;
    }
    if (chosen == nullptr) chosen = &slots[evictions_.fetch_add(1, std::memory_order_relaxed) % slots.size()];
    chosen->check.store(key ^ value, std::memory_order_relaxed);
    chosen->value.store(value, std::memory_order_release);
  }

 private:
  struct Slot {
    std::atomic<std::uint64_t> check;
    std::atomic<std::uint64_t> value;
  };
  struct alignas(64) Line {
    std::array<Slot, 4> slots;
  };

  static std::size_t line_of(std::uint64_t key) noexcept {
    return (key * 0x9e37'79b9'7f4a'7c15U) >> (64 - Bits);
  }

  std::array<Line, std::size_t{1} << Bits> lines_{};
  std::atomic<std::size_t> evictions_{0};
};

}  // namespace plimsoll::tracer
