#pragma once

#include <elf.h>

#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace plimsoll::detail {

/// The `index`th T of a table, or zeros if it lies past the end.
template <class T>
T elf_entry(std::string_view table, std::size_t index = 0) noexcept {
  T entry{};
  if (index < table.size() / sizeof(T))
    std::memcpy(static_cast<void*>(&entry), table.data() + (index * sizeof(T)), sizeof(T));
  return entry;
}

/// The text from `offset` to the next zero.
std::string_view elf_string(std::string_view table, std::uint64_t offset) noexcept;

/// A mapped program or library. Whatever a damaged file points to outside itself reads as empty.
class ElfFile {
 public:
  /// Nothing unless it is a regular file that can be read and starts as ELF does.
  static std::optional<ElfFile> open(const std::string& path);

  /// Of this machine's architecture. Any other has no sections or segments here.
  [[nodiscard]] bool is_native() const noexcept { return is_native_; }
  [[nodiscard]] std::string_view bytes() const noexcept { return {pages_.get(), pages_.get_deleter().bytes}; }

  /// The dynamic loader that it asks for. Empty for a static program.
  [[nodiscard]] std::string_view interpreter() const noexcept;
  [[nodiscard]] bool has_soname() const noexcept;
  /// In hexadecimal.
  [[nodiscard]] std::string build_id() const;

  [[nodiscard]] const std::vector<Elf64_Shdr>& sections() const noexcept { return sections_; }
  [[nodiscard]] std::string_view contents(const Elf64_Shdr& section) const noexcept;
  [[nodiscard]] std::string_view section(std::string_view name) const noexcept;

 private:
  struct Unmap {
    std::size_t bytes;
    void operator()(char* pages) const noexcept;
  };
  explicit ElfFile(std::unique_ptr<char, Unmap> pages);
  [[nodiscard]] std::string_view slice(std::uint64_t offset, std::uint64_t count) const noexcept;
  [[nodiscard]] std::string_view segment(std::uint32_t type) const noexcept;

  std::unique_ptr<char, Unmap> pages_;
  bool is_native_ = false;
  std::vector<Elf64_Phdr> segments_;
  std::vector<Elf64_Shdr> sections_;
  std::string_view section_names_;
};

}  // namespace plimsoll::detail
