#pragma once

#include <elf.h>

#include <cstring>
#include <string>
#include <string_view>

namespace plimsoll::detail {

/// The build id among the notes of an ELF segment, in hexadecimal, or an empty text.
inline std::string build_id_in(std::string_view notes, std::uint64_t alignment) {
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

}  // namespace plimsoll::detail
