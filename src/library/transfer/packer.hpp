#pragma once

#include <span>
#include <vector>

#include "library/driver/driver.hpp"

namespace plimsoll::detail {

/// Cuts copies into loads that each fit one slab of staging memory.
class Packer {
 public:
  /// Each part lies in the slab as it does at this end, modulo 16, so that kernels can move whole words.
  enum class AlignWith : std::uint8_t { source, target };

  struct Load {
    std::vector<Copy> into_slab;
    std::vector<Copy> out_of_slab;
  };

  /// None of the copies is empty.
  Packer(std::span<const Copy> copies, AlignWith align_with) noexcept;

  /// It is a power of two, so that the pool of staging memory sees few sizes.
  [[nodiscard]] std::size_t slab_bytes() const noexcept { return slab_bytes_; }
  /// Returns how many slabs are worth keeping in flight.
  [[nodiscard]] std::size_t slab_count() const noexcept { return slab_count_; }

  [[nodiscard]] bool is_done() const noexcept { return copies_.empty(); }
  Load next(Address slab);

 private:
  std::span<const Copy> copies_;
  AlignWith align_with_;
  std::size_t slab_bytes_ = 0;
  std::size_t slab_count_ = 0;
  /// These say how far the first of `copies_` has got.
  std::size_t row_ = 0;
  std::size_t offset_ = 0;
};

}  // namespace plimsoll::detail
