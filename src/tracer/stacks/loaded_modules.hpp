#pragma once

#include <link.h>

#include <optional>
#include <span>
#include <string>

#include "tracer/stacks/peek.hpp"

namespace plimsoll::inject {

/// The program or one of its libraries. It is valid while that stays loaded, as it does with a frame on the
/// stack.
struct LoadedModule {
  /// What was added to the addresses in its file. No two modules have the same.
  Address bias = 0;
  const char* name = "";
  std::span<const ElfW(Phdr)> segments;

  /// Its build id, a tab and its absolute path.
  [[nodiscard]] std::string describe() const;
};

/// From glibc 2.35 it takes none of the loader's locks.
std::optional<LoadedModule> module_at(Address address) noexcept;

/// Changes with each dlclose, after which an address may belong to other code.
std::uint64_t loader_epoch() noexcept;

}  // namespace plimsoll::inject
