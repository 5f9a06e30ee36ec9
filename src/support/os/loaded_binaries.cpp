#include "support/os/loaded_binaries.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <span>

#include "support/os/machine.hpp"

namespace plimsoll::detail::os {
namespace {

using Segment = ElfW(Phdr);

std::span<const Segment> segments_of(const LoadedBinary& binary) noexcept {
  return {static_cast<const Segment*>(pointer_to(binary.segment_table.address)),
          binary.segment_table.bytes / sizeof(Segment)};
}

std::string_view bytes_of(const LoadedBinary& binary, const Segment& segment) noexcept {
  return {static_cast<const char*>(pointer_to(binary.bias + segment.p_vaddr)), segment.p_filesz};
}

/// Returns the value of an entry in the dynamic section, or zero.
std::uint64_t dynamic_value(const LoadedBinary& binary, std::int64_t tag) noexcept {
  for (const Segment& segment : segments_of(binary)) {
    if (segment.p_type != PT_DYNAMIC) continue;
    const auto* entry = static_cast<const Elf64_Dyn*>(pointer_to(binary.bias + segment.p_vaddr));
    while (entry->d_tag != DT_NULL && entry->d_tag != tag) ++entry;
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

template <class Entry>
const Entry* dynamic_table(const LoadedBinary& binary, std::int64_t tag) noexcept {
  // The loader adds the bias only where the dynamic section is writable.
  const Address address = dynamic_value(binary, tag);
  return static_cast<const Entry*>(pointer_to(address < binary.bias ? binary.bias + address : address));
}

/// The kernel's name for the file at an address.
std::string mapped_file_at(Address address) {
  std::ifstream maps{"/proc/self/maps"};
  for (std::string line; std::getline(maps, line);) {
    const Address end = std::strtoull(line.c_str() + line.find('-') + 1, nullptr, 16);
    if (end > address) return line.substr(std::min(line.find('/'), line.size()));
  }
  return {};
}

/// Whether the loader made the page read-only once it had relocated it.
bool is_sealed_page(Address page) noexcept {
  return any_loaded_binary([page](const LoadedBinary& binary) {
    return std::ranges::any_of(segments_of(binary), [&](const Segment& segment) {
      const Address start = binary.bias + segment.p_vaddr;
      return segment.p_type == PT_GNU_RELRO && page >= round_down(start, page_bytes()) &&
             page < round_down(start + segment.p_memsz, page_bytes());
    });
  });
}

}  // namespace

std::string build_id_in(std::string_view notes, std::uint64_t alignment) {
  const auto aligned = [step = alignment == 8 ? 8U : 4U](std::size_t n) {
    return (n + step - 1) / step * step;
  };
  for (Elf64_Nhdr note{}; notes.size() >= sizeof note;) {
    std::memcpy(&note, notes.data(), sizeof note);
    const std::size_t start = aligned(sizeof note + note.n_namesz);
    if (start + note.n_descsz > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof note, note.n_namesz).starts_with("GNU")) {
      constexpr std::string_view digits = "0123456789abcdef";
      constexpr std::size_t most_bytes = 64;
      std::string id;
      for (const char byte : notes.substr(start, std::min<std::size_t>(note.n_descsz, most_bytes))) {
        id +=
            {digits[static_cast<unsigned char>(byte) / 16U], digits[static_cast<unsigned char>(byte) % 16U]};
      }
      return id;
    }
    notes.remove_prefix(std::min(aligned(start + note.n_descsz), notes.size()));
  }
  return {};
}

std::string_view LoadedBinary::file_name() const noexcept {
  const std::string_view path = name;
  return path.substr(path.rfind('/') + 1);
}

std::string_view LoadedBinary::library_name() const noexcept {
  const std::uint64_t offset = dynamic_value(*this, DT_SONAME);
  return offset == 0 ? "" : dynamic_table<char>(*this, DT_STRTAB) + offset;
}

std::string LoadedBinary::absolute_path() const {
  std::string path = *name == '/' ? name : "";
  for (const Segment& segment : segments_of(*this)) {
    if (segment.p_type == PT_LOAD && path.empty()) path = mapped_file_at(bias + segment.p_vaddr);
  }
  return path.empty() ? name : path;
}

std::string LoadedBinary::build_id() const {
  std::string id;
  for (const Segment& segment : segments_of(*this)) {
    if (segment.p_type == PT_NOTE && id.empty()) id = build_id_in(bytes_of(*this, segment), segment.p_align);
  }
  return id;
}

bool LoadedBinary::has_text(std::string_view text) const noexcept {
  return std::ranges::any_of(segments_of(*this), [&](const Segment& segment) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & (PF_R | PF_W)) != PF_R) return false;
    const std::string_view bytes = bytes_of(*this, segment);
    return memmem(bytes.data(), bytes.size(), text.data(), text.size()) != nullptr;
  });
}

std::vector<LoadedBinary::Reference> LoadedBinary::references(std::string_view start) const {
  const auto* symbols = dynamic_table<Elf64_Sym>(*this, DT_SYMTAB);
  const auto* texts = dynamic_table<char>(*this, DT_STRTAB);
  std::vector<Reference> found;
  // Nothing says how many symbols there are, but each import has a relocation.
  const auto add = [&](std::int64_t table, std::int64_t size, std::size_t first) {
    const auto* relocations = dynamic_table<Elf64_Rela>(*this, table);
    const std::size_t count = dynamic_value(*this, size) / sizeof(Elf64_Rela);
    for (std::size_t index = first; index < count; ++index) {
      const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocations[index].r_info)];
      const char* const text = texts + symbol.st_name;
      if (std::string_view{text}.starts_with(start))
        found.push_back({text, bias + relocations[index].r_offset, symbol.st_shndx == SHN_UNDEF});
    }
  };
  add(DT_JMPREL, DT_PLTRELSZ, 0);
  // The first ones name no symbol, and may be millions.
  add(DT_RELA, DT_RELASZ, dynamic_value(*this, DT_RELACOUNT));
  return found;
}

std::vector<std::string> LoadedBinary::imports(std::string_view start) const {
  std::vector<std::string> names;
  for (const Reference& reference : references(start)) {
    if (reference.is_import) names.emplace_back(reference.symbol);
  }
  return names;
}

std::optional<LoadedBinary> loaded_binary_at(Address address) noexcept {
#if __GLIBC_PREREQ(2, 35)
  dl_find_object found;
  if (_dl_find_object(pointer_to(address), &found) != 0) return std::nullopt;
  LoadedBinary binary{found.dlfo_link_map->l_addr, found.dlfo_link_map->l_name};
  // The program's mapping may have holes, and then this one need not start with its header.
  if (*binary.name == '\0') {
    binary.segment_table = {getauxval(AT_PHDR), getauxval(AT_PHNUM) * sizeof(Segment)};
    return binary;
  }
  const auto& header = *static_cast<const ElfW(Ehdr)*>(found.dlfo_map_start);
  // patchelf may move the table to the end of the file, where offsets and addresses differ.
  constexpr std::size_t least_page_bytes = 4096;
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_phoff < least_page_bytes)
    binary.segment_table = {address_of(&header) + header.e_phoff, header.e_phnum * sizeof(Segment)};
  return binary;
#else
  std::optional<LoadedBinary> found;
  any_loaded_binary([&](const LoadedBinary& binary) {
    for (const Segment& segment : segments_of(binary)) {
      if (segment.p_type == PT_LOAD && address - binary.bias - segment.p_vaddr < segment.p_memsz)
        found = binary;
    }
    return found.has_value();
  });
  return found;
#endif
}

bool any_loaded_binary(const std::function<bool(const LoadedBinary&)>& test) noexcept {
  const auto* place = &test;
  const auto visit = [](dl_phdr_info* info, std::size_t, void* data) {
    const LoadedBinary binary{
        info->dlpi_addr, info->dlpi_name, {address_of(info->dlpi_phdr), info->dlpi_phnum * sizeof(Segment)}};
    return (**static_cast<decltype(place)*>(data))(binary) ? 1 : 0;
  };
  return dl_iterate_phdr(visit, static_cast<void*>(&place)) != 0;
}

std::uint64_t load_count() noexcept {
  std::uint64_t count = 0;
  const auto read = [](dl_phdr_info* info, std::size_t, void* data) {
    *static_cast<std::uint64_t*>(data) = info->dlpi_adds;
    return 1;
  };
  dl_iterate_phdr(read, &count);
  return count;
}

bool write_loaded_data(Range range, const std::function<void()>& write) {
  const Address first = round_down(range.address, page_bytes());
  if (mprotect(pointer_to(first), range.end() - first, PROT_READ | PROT_WRITE) != 0) return false;
  write();
  for (Address page = first; page < range.end(); page += page_bytes()) {
    if (is_sealed_page(page)) mprotect(pointer_to(page), page_bytes(), PROT_READ);
  }
  return true;
}

}  // namespace plimsoll::detail::os
