#pragma once

#include <array>
#include <bit>
#include <boost/intrusive/list_hook.hpp>

#include "support/base/range.hpp"

namespace plimsoll::detail {

struct MallocPool;

/// A slab holds objects of one size in an aligned block of a heap. What is free is known here and not in the
/// objects, so managed pages stay where they are, and a stray write cannot damage the allocator.
class Slab : public boost::intrusive::list_base_hook<> {
 public:
  static constexpr std::size_t bytes = std::size_t{64} << 10U;
  static constexpr std::size_t largest_object_bytes = bytes / 8;
  static constexpr std::size_t class_count = 32;

  /// The classes go in steps of 16 bytes up to 128, and then four to each doubling. So the size of a class is
  /// a multiple of every power of two that divides a size in it.
  static constexpr std::size_t class_of(std::size_t object_bytes) noexcept {
    const std::size_t last = object_bytes - 1;
    if (last < 128) [[likely]] {
      return last / 16;
    }
    const auto step = static_cast<std::size_t>(std::bit_width(last)) - 3;
    return (4 * (step - 4)) + (last >> step);
  }
  static constexpr std::size_t bytes_of_class(std::size_t size_class) noexcept {
    return size_class < 8 ? 16 * (size_class + 1) : (5 + (size_class % 4)) << ((size_class / 4) + 3);
  }

  Slab(MallocPool& pool, Address start, std::size_t size_class) noexcept
      : pool_{pool},
        start_{start},
        size_class_{size_class},
        object_bytes_{bytes_of_class(size_class)},
        reciprocal_{(UINT32_MAX / object_bytes_) + 1},
        capacity_{bytes / object_bytes_} {
    for (std::size_t word = 0; 64 * word < capacity_; ++word) {
      free_bits_[word] = UINT64_MAX >> excess(64 * (word + 1), capacity_);
      words_with_room_ |= bit(word);
    }
  }

  [[nodiscard]] MallocPool& pool() const noexcept { return pool_; }
  [[nodiscard]] Address start() const noexcept { return start_; }
  [[nodiscard]] std::size_t object_bytes() const noexcept { return object_bytes_; }
  [[nodiscard]] bool is_full() const noexcept { return words_with_room_ == 0; }
  [[nodiscard]] std::size_t live_count() const noexcept { return live_count_; }
  [[nodiscard]] std::size_t size_class() const noexcept { return size_class_; }

  /// Takes the lowest free object. The slab is not full.
  Address take() noexcept {
    const auto word = lowest_bit(words_with_room_);
    std::uint64_t& bits = free_bits_[word];
    const std::size_t index = (64 * word) + lowest_bit(bits);
    bits &= bits - 1;
    if (bits == 0) [[unlikely]] {
      words_with_room_ &= words_with_room_ - 1;
    }
    ++live_count_;
    return start_ + (index * object_bytes_);
  }

  [[nodiscard]] bool starts_object(Address address) const noexcept {
    return index_of(address) < capacity_ && (quotient_of(address) & UINT32_MAX) < reciprocal_;
  }
  [[nodiscard]] bool is_live(Address object) const noexcept {
    const std::size_t index = index_of(object);
    return (free_bits_[index / 64] & bit(index)) == 0;
  }

  void give(Address object) noexcept {
    const std::size_t index = index_of(object);
    free_bits_[index / 64] |= bit(index);
    words_with_room_ |= bit(index / 64);
    --live_count_;
  }

 private:
  static constexpr std::uint64_t bit(std::size_t index) noexcept { return std::uint64_t{1} << (index % 64); }
  /// `bits` are not zero. std::countr_zero would test for that.
  static std::size_t lowest_bit(std::uint64_t bits) noexcept {
    return static_cast<unsigned>(__builtin_ctzll(bits));
  }
  /// Returns the offset divided by the size of an object, with 32 bits of fraction. As their product stays
  /// below 2^32, the whole part is exact, and the fraction is below the reciprocal only where an object
  /// starts.
  [[nodiscard]] std::uint64_t quotient_of(Address address) const noexcept {
    return address % bytes * reciprocal_;
  }
  [[nodiscard]] std::size_t index_of(Address address) const noexcept { return quotient_of(address) >> 32U; }

  MallocPool& pool_;
  Address start_;
  std::size_t size_class_;
  std::size_t object_bytes_;
  std::size_t reciprocal_;
  std::size_t capacity_;
  std::size_t live_count_ = 0;
  std::uint64_t words_with_room_ = 0;
  std::array<std::uint64_t, bytes / 16 / 64> free_bits_{};
};

static_assert(Slab::class_of(Slab::largest_object_bytes) == Slab::class_count - 1);
static_assert(Slab::bytes_of_class(Slab::class_count - 1) == Slab::largest_object_bytes);

}  // namespace plimsoll::detail
