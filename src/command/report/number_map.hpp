#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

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

/// A key for several numbers. It is odd, and so never zero.
constexpr std::uint64_t key_of_numbers(std::initializer_list<std::uint64_t> numbers) noexcept {
  constexpr std::uint64_t odd_factor = 0x2545F4914F6CDD1D;
  std::uint64_t key = 0;
  for (const std::uint64_t number : numbers) key = std::rotl((key ^ number) * odd_factor, 29);
  return key | 1U;
}

/// A hash table in one array, from numbers other than zero. A table of nodes would cost each event several
/// cache misses. Any change invalidates pointers to values.
template <class Value>
class NumberMap {
 public:
  [[nodiscard]] Value* find(std::uint64_t key) noexcept {
    Slot& slot = slots_[place_of(key)];
    return slot.key != 0 ? &slot.value : nullptr;
  }
  [[nodiscard]] const Value* find(std::uint64_t key) const noexcept {
    const Slot& slot = slots_[place_of(key)];
    return slot.key != 0 ? &slot.value : nullptr;
  }
  /// Starts to fetch what `find` will read.
  void prefetch(std::uint64_t key) const noexcept {
    // A search mostly ends within three slots.
    prefetch_object(slots_[home_of(key)]);
    prefetch_object(slots_[(home_of(key) + 2) & (slots_.size() - 1)]);
  }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }

  /// `key` must be absent.
  void insert(std::uint64_t key, const Value& value) {
    if (2 * ++size_ > slots_.size()) {
      --shift_;
      for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
        if (slot.key != 0) slots_[place_of(slot.key)] = slot;
      }
    }
    slots_[place_of(key)] = {key, value};
  }

  /// `key` must be present.
  void erase(std::uint64_t key) noexcept {
    const std::size_t mask = slots_.size() - 1;
    std::size_t hole = place_of(key);
    // No search may meet a hole between its home and its slot.
    for (std::size_t next = (hole + 1) & mask; slots_[next].key != 0; next = (next + 1) & mask) {
      if (((next - home_of(slots_[next].key)) & mask) >= ((next - hole) & mask)) {
        slots_[std::exchange(hole, next)] = slots_[next];
      }
    }
    slots_[hole].key = 0;
    --size_;
  }

 private:
  struct Slot {
    std::uint64_t key = 0;
    Value value{};
  };

  [[nodiscard]] std::size_t home_of(std::uint64_t key) const noexcept {
    // One multiplication would crowd addresses at some strides together.
    constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;
    const std::uint64_t mixed = key * golden_ratio;
    return ((mixed ^ (mixed >> 32U)) * golden_ratio) >> shift_;
  }

  [[nodiscard]] std::size_t place_of(std::uint64_t key) const noexcept {
    std::size_t place = home_of(key);
    while (slots_[place].key != 0 && slots_[place].key != key) place = (place + 1) & (slots_.size() - 1);
    return place;
  }

  std::vector<Slot> slots_ = std::vector<Slot>(4);
  unsigned shift_ = 62;
  std::size_t size_ = 0;
};

}  // namespace plimsoll::detail::report
