#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "library/job/schedule.hpp"

// Offsets for lifetimes that are only partly ordered.

namespace plimsoll::detail::job {

/// Something that takes a place in the arena.
struct Tenant {
  const Lifetime* lifetime = nullptr;
  /// A multiple of workspace_alignment.
  std::size_t bytes = 0;
  std::size_t offset = 0;
};

[[nodiscard]] std::size_t top_of(std::span<const Tenant> tenants) noexcept;

/// Tenants that can all be live at once. On one stream no such set is heavier.
struct Peak {
  std::vector<std::size_t> members;
  std::size_t bytes = 0;
};
[[nodiscard]] Peak find_peak(std::span<const Tenant> tenants);

/// Fills the offsets in, as low as it can, and tries harder if they pass `room_bytes`.
void lay_out(std::span<Tenant> tenants, std::size_t room_bytes, std::uint64_t work_limit);

/// Tenants that have their places, by offset. They must neither move nor change while they are here.
class Floor {
 public:
  /// Takes in tenants that have their offsets.
  explicit Floor(std::span<const Tenant> placed = {});

  /// Gives it the lowest place that is free for its lifetime.
  void place(Tenant& tenant);
  void add(const Tenant& tenant);
  void remove(const Tenant& tenant);

 private:
  struct Plot {
    explicit Plot(const Tenant& placed) noexcept;

    std::size_t offset;
    std::size_t end;
    const Tenant* tenant;
    const Lifetime* lifetime;
    /// It meets nothing that lies outside these, which settles most pairs without a look at the lifetime.
    Moment first;
    Moment release;
  };
  std::vector<Plot> plots_;
};

}  // namespace plimsoll::detail::job
