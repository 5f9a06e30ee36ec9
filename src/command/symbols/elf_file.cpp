#include "command/symbols/elf_file.hpp"

#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "support/os/build_id.hpp"
#include "support/os/file.hpp"

// The linker's name for the header of the binary that this is part of.
extern "C" const ElfW(Ehdr) own_elf_header __asm__("__ehdr_start");

namespace plimsoll::detail {
namespace {

template <class T>
std::vector<T> elf_table(std::string_view bytes) {
  std::vector<T> table(bytes.size() / sizeof(T));
  for (std::size_t i = 0; i < table.size(); ++i) table[i] = elf_entry<T>(bytes, i);
  return table;
}

}  // namespace

std::string_view elf_string(std::string_view table, std::uint64_t offset) noexcept {
  table.remove_prefix(std::min(offset, table.size()));
  return table.substr(0, table.find('\0'));
}

std::optional<ElfFile> ElfFile::open(const std::string& path) {
  // The path may come from a stranger's trace, and opening a device or a pipe has effects.
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  const os::File file{::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  if (!file || fstat(file.get(), &status) != 0) return std::nullopt;
  const auto bytes = static_cast<std::size_t>(status.st_size);
  void* start = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (start == MAP_FAILED) return std::nullopt;
  std::unique_ptr<char, Unmap> pages{static_cast<char*>(start), Unmap{bytes}};
  if (!std::string_view{pages.get(), bytes}.starts_with(ELFMAG)) return std::nullopt;
  return ElfFile{std::move(pages)};
}

ElfFile::ElfFile(std::unique_ptr<char, Unmap> pages) : pages_{std::move(pages)} {
  const auto header = elf_entry<Elf64_Ehdr>(bytes());
  is_native_ = header.e_ident[EI_CLASS] == ELFCLASS64 &&
               header.e_ident[EI_DATA] == own_elf_header.e_ident[EI_DATA] &&
               header.e_machine == own_elf_header.e_machine;
  if (!is_native_) return;
  segments_ = elf_table<Elf64_Phdr>(slice(header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr)));
  sections_ = elf_table<Elf64_Shdr>(slice(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr)));
  if (header.e_shstrndx < sections_.size()) section_names_ = contents(sections_[header.e_shstrndx]);
}

std::string_view ElfFile::interpreter() const noexcept { return elf_string(segment(PT_INTERP), 0); }

bool ElfFile::has_soname() const noexcept {
  for (std::size_t i = 0;; ++i) {
    const auto tag = elf_entry<Elf64_Dyn>(segment(PT_DYNAMIC), i).d_tag;
    if (tag == DT_NULL || tag == DT_SONAME) return tag == DT_SONAME;
  }
}

std::string ElfFile::build_id() const {
  // Sections come first: the segments of a separate debug file describe the file that it was taken from.
  if (std::string id = build_id_in(section(".note.gnu.build-id"), 4); !id.empty()) return id;
  for (const Elf64_Phdr& notes : segments_) {
    if (notes.p_type != PT_NOTE) continue;
    if (std::string id = build_id_in(slice(notes.p_offset, notes.p_filesz), notes.p_align); !id.empty())
      return id;
  }
  return {};
}

std::string_view ElfFile::contents(const Elf64_Shdr& section) const noexcept {
  return section.sh_type == SHT_NOBITS ? std::string_view{} : slice(section.sh_offset, section.sh_size);
}

std::string_view ElfFile::section(std::string_view name) const noexcept {
  const auto found = std::ranges::find(sections_, name, [&](const Elf64_Shdr& candidate) {
    return elf_string(section_names_, candidate.sh_name);
  });
  return found == sections_.end() ? std::string_view{} : contents(*found);
}

std::string_view ElfFile::segment(std::uint32_t type) const noexcept {
  const auto found = std::ranges::find(segments_, type, &Elf64_Phdr::p_type);
  return found == segments_.end() ? std::string_view{} : slice(found->p_offset, found->p_filesz);
}

std::string_view ElfFile::slice(std::uint64_t offset, std::uint64_t count) const noexcept {
  const std::string_view all = bytes();
  return offset <= all.size() && count <= all.size() - offset ? all.substr(offset, count)
                                                              : std::string_view{};
}

void ElfFile::Unmap::operator()(char* pages) const noexcept { munmap(pages, bytes); }

}  // namespace plimsoll::detail
