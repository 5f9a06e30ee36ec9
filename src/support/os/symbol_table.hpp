#pragma once

#include <string_view>

#include "support/os/loaded_binaries.hpp"
#include "support/os/mapped_file.hpp"

namespace plimsoll::detail::os {

/// The table in a loaded binary's file, which also has the functions that the binary does not export. It is
/// empty if the file is stripped, cannot be read, or is no longer the one that was loaded.
class SymbolTable {
 public:
  explicit SymbolTable(const LoadedBinary& binary);

  /// Returns the function's address in memory, or null.
  [[nodiscard]] void* find_function(std::string_view name) const noexcept;

 private:
  MappedFile file_;
  Address bias_;
  std::string_view symbols_;
  std::string_view names_;
};

}  // namespace plimsoll::detail::os
