#pragma once

#include <memory>
#include <vector>

#include "library/malloc/slab.hpp"

namespace plimsoll::detail {

/// Owns slabs, and finds the one around an address without touching that address.
class SlabMap {
 public:
  [[nodiscard]] Slab* find(Address address) const noexcept {
    const Region* region = region_of(address);
    return region != nullptr ? region->slot(address).get() : nullptr;
  }

  Slab& insert(std::unique_ptr<Slab> slab) {
    const Address start = slab->start();
    const Region* region = region_of(start);
    if (region == nullptr) region = &regions_.emplace_back(Region{start / region_bytes});
    return *(region->slot(start) = std::move(slab));
  }

  std::unique_ptr<Slab> remove(const Slab& slab) noexcept {
    return std::move(region_of(slab.start())->slot(slab.start()));
  }

 private:
  /// A region is so large that a process has very few.
  static constexpr std::size_t region_bytes = std::size_t{2} << 30U;
  using Slots = std::array<std::unique_ptr<Slab>, region_bytes / Slab::bytes>;

  struct Region {
    Address number = 0;
    std::unique_ptr<Slots> slots = std::make_unique<Slots>();

    [[nodiscard]] std::unique_ptr<Slab>& slot(Address address) const noexcept {
      return (*slots)[address % region_bytes / Slab::bytes];
    }
  };

  [[nodiscard]] const Region* region_of(Address address) const noexcept {
    for (const Region& region : regions_) {
      if (region.number == address / region_bytes) [[likely]] {
        return &region;
      }
    }
    return nullptr;
  }

  std::vector<Region> regions_;
};

}  // namespace plimsoll::detail
