#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "support/base/range.hpp"

namespace plimsoll::detail::os {

struct LoadFailure {
  /// The loader's own words.
  std::string reason;
  /// The file exists, so the fault lies in it or in a library that it needs.
  bool is_installed = false;
};

/// A shared library. None is ever unloaded, because vendors' runtimes start threads. A failed call leaves no
/// error behind for the program to find.
class Library {
 public:
  /// With `on_first_call`, a library loads even if a function that it needs is missing.
  enum class Binding : std::uint8_t { at_once, on_first_call };

  Library() = default;

  /// The result is empty on failure. A bare name is also sought where the calling binary says.
  static Library load(const std::string& name, LoadFailure& failure, Binding binding = Binding::at_once);
  /// The result is empty unless the process has loaded the library already.
  static Library if_loaded(const char* name) noexcept;

  explicit operator bool() const noexcept { return handle_ != nullptr; }
  [[nodiscard]] std::string path() const;

  /// The result is null if the library is empty or lacks the symbol.
  template <class Symbol = void>
  [[nodiscard]] Symbol* find(const char* name) const noexcept {
    return reinterpret_cast<Symbol*>(find_address(name));
  }

 private:
  explicit Library(void* handle) noexcept;
  [[nodiscard]] void* find_address(const char* name) const noexcept;

  void* handle_ = nullptr;
};

/// Searches the program and the libraries that share their symbols with it, such as a preloaded one.
void* find_global_symbol(const char* name) noexcept;

/// The program, or a library that it has loaded.
struct Binary {
  /// It may be relative to a working directory that the program has since left.
  std::string path;
  Address start = 0;
};

std::optional<Binary> binary_at(const void* address);

/// The path of the library or program that this code is linked into, whatever the working directory.
std::string own_binary_path();

}  // namespace plimsoll::detail::os
