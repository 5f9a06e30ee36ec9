#include "support/os/symbol_table.hpp"

#include <elf.h>

#include <algorithm>
#include <cstring>

namespace plimsoll::detail::os {
namespace {

/// What lies beyond the end is left out.
std::string_view part_of(std::string_view bytes, std::size_t offset, std::size_t count = SIZE_MAX) noexcept {
  return bytes.substr(std::min(offset, bytes.size()), count);
}

/// It is zeros beyond the end.
template <class Entry>
Entry entry_of(std::string_view table, std::size_t index) noexcept {
  Entry entry{};
  if (index < table.size() / sizeof entry) std::memcpy(&entry, &table[index * sizeof entry], sizeof entry);
  return entry;
}

}  // namespace

SymbolTable::SymbolTable(const LoadedBinary& binary)
    : file_{MappedFile::for_reading(binary.absolute_path())}, bias_{binary.bias} {
  const std::string_view bytes = file_.bytes();
  const auto header = entry_of<Elf64_Ehdr>(bytes, 0);
  const std::string_view segments{static_cast<const char*>(pointer_to(binary.segment_table.address)),
                                  binary.segment_table.bytes};
  if (segments.empty() || part_of(bytes, header.e_phoff, segments.size()) != segments) return;

  const std::string_view sections = part_of(bytes, header.e_shoff);
  for (std::size_t index = 0; index < header.e_shnum; ++index) {
    const auto symbols = entry_of<Elf64_Shdr>(sections, index);
    if (symbols.sh_type != SHT_SYMTAB) continue;
    const auto names = entry_of<Elf64_Shdr>(sections, symbols.sh_link);
    symbols_ = part_of(bytes, symbols.sh_offset, symbols.sh_size);
    names_ = part_of(bytes, names.sh_offset, names.sh_size);
  }
}

void* SymbolTable::find_function(std::string_view name) const noexcept {
  for (std::size_t index = 0; index < symbols_.size() / sizeof(Elf64_Sym); ++index) {
    const auto symbol = entry_of<Elf64_Sym>(symbols_, index);
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF) continue;
    const std::string_view text = part_of(names_, symbol.st_name);
    if (text.starts_with(name) && part_of(text, name.size()).starts_with('\0'))
      return pointer_to(bias_ + symbol.st_value);
  }
  return nullptr;
}

}  // namespace plimsoll::detail::os
