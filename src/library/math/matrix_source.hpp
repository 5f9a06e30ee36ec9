#pragma once

#include <algorithm>
#include <array>

#include "library/math/binding.hpp"

namespace plimsoll::detail {

/// The arrays that state, or the outcome of a check, derives from.
struct MatrixSource {
  std::array<ArrayIdentity, 5> pattern{};
  std::array<ArrayIdentity, 2> values{};
  /// How much is known to be the same in another run with these identities. An address alone tells nothing.
  Kept kept = Kept::nothing;

  void forget_values() noexcept { kept = std::min(kept, Kept::pattern); }

  /// How much of what was derived from this source holds for `now`.
  [[nodiscard]] Kept kept_for(const MatrixSource& now) const noexcept {
    if (pattern != now.pattern) return Kept::nothing;
    return std::min({kept, now.kept, values == now.values ? Kept::everything : Kept::pattern});
  }
};

}  // namespace plimsoll::detail
