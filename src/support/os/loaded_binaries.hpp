#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/base/range.hpp"

namespace plimsoll::detail::os {

/// The program or one of its libraries, as it lies in memory. It is valid while that stays loaded, as it does
/// with a frame on the stack.
struct LoadedBinary {
  /// What was added to the addresses in its file. No two binaries have the same.
  Address bias = 0;
  /// The path by which it was loaded. The program's is empty.
  const char* name = "";
  /// The system's own table of its segments.
  Range segment_table{};

  [[nodiscard]] std::string_view file_name() const noexcept;
  /// The name by which other binaries ask for it, whatever its file is called. It may be empty.
  [[nodiscard]] std::string_view library_name() const noexcept;
  /// It holds wherever the working directory has moved.
  [[nodiscard]] std::string absolute_path() const;
  /// It is in hexadecimal, or empty.
  [[nodiscard]] std::string build_id() const;
  /// Whether the text is among its constants.
  [[nodiscard]] bool has_text(std::string_view text) const noexcept;

  /// A place that the loader fills with the address of a symbol.
  struct Reference {
    const char* symbol;
    Address slot;
    /// The binary does not define the symbol itself.
    bool is_import;
  };
  /// Returns those to the symbols with that start.
  [[nodiscard]] std::vector<Reference> references(std::string_view start) const;
  /// Returns the symbols with that start that it takes from other binaries. One may be there twice.
  [[nodiscard]] std::vector<std::string> imports(std::string_view start) const;
};

/// Returns the build id among the notes of an ELF segment, in hexadecimal, or an empty text.
std::string build_id_in(std::string_view notes, std::uint64_t alignment);

/// From glibc 2.35 it takes none of the loader's locks. The table of segments may be empty.
std::optional<LoadedBinary> loaded_binary_at(Address address) noexcept;

/// Calls `test` with each binary until it returns true. The loader's lock is held meanwhile, and `test` must
/// not throw.
bool any_loaded_binary(const std::function<bool(const LoadedBinary&)>& test) noexcept;
/// It rises whenever a library is loaded.
std::uint64_t load_count() noexcept;

/// Calls `write` while a range of a binary's data is writable, even if the loader has made it read-only.
/// Returns false, without the call, if the system refuses.
bool write_loaded_data(Range range, const std::function<void()>& write);

}  // namespace plimsoll::detail::os
