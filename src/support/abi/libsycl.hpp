#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "support/os/loaded_binaries.hpp"

namespace plimsoll::detail {

constexpr std::string_view supported_oneapi = "oneAPI 2025.3 (libsycl.so.8) and 2026 (libsycl.so.9)";

/// The runtime library of DPC++. Its classes have the same names in every ABI, but other layouts.
struct Libsycl {
  /// It is a name such as "libsycl.so.8".
  std::string_view name;
  os::LoadedBinary binary;

  /// Returns the number of its ABI, or zero if Plimsoll does not support that.
  [[nodiscard]] unsigned abi() const noexcept {
    if (name == "libsycl.so.8") return 8;
    return name == "libsycl.so.9" ? 9 : 0;
  }

  /// The tracer takes no objects of libsycl, so to it the preview of a release is as good as the release.
  [[nodiscard]] bool can_be_traced() const noexcept {
    return name.ends_with(".so.8") || name.ends_with(".so.9");
  }

  [[nodiscard]] std::string description() const {
    constexpr std::array<std::array<std::string_view, 2>, 4> releases{
        {{".so.6", "2023"}, {".so.7", "2024"}, {".so.8", "2025"}, {".so.9", "2026"}}};
    std::string text{name};
    for (const auto& [ending, year] : releases) {
      if (name.ends_with(ending)) text.append(" of oneAPI ").append(year);
    }
    return text + " (" + binary.absolute_path() + ")";
  }
};

/// Returns the first one that the process has loaded, apart from the one with the name `but`.
inline std::optional<Libsycl> loaded_libsycl(std::string_view but = {}) noexcept {
  std::optional<Libsycl> found;
  os::any_loaded_binary([&](const os::LoadedBinary& binary) {
    const std::string_view name = binary.library_name();
    // A program that is built with -fpreview-breaking-changes has an ABI of its own.
    if (name != but && (name.starts_with("libsycl.so") || name.starts_with("libsycl-preview.so")))
      found = {name, binary};
    return found.has_value();
  });
  return found;
}

}  // namespace plimsoll::detail
