#include "tracer/stacks/python_frames.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <string_view>

#include "tracer/stacks/lossy_map.hpp"

namespace plimsoll::tracer {

// The loader binds these if the program has an interpreter, and leaves them null if not. Unlike dlsym, that
// needs no lock later. None of them needs the GIL.
#pragma GCC visibility push(default)
extern "C" {
[[gnu::weak]] const char* python_version() __asm__("Py_GetVersion");
[[gnu::weak]] int python_is_initialized() __asm__("Py_IsInitialized");
[[gnu::weak]] void* python_thread_state() __asm__("PyGILState_GetThisThreadState");
[[gnu::weak]] int python_line_of(void* code, int offset) __asm__("PyCode_Addr2Line");
[[gnu::weak]] extern const char python_evaluate __asm__("_PyEval_EvalFrameDefault");
[[gnu::weak]] extern const char python_code_type __asm__("PyCode_Type");
[[gnu::weak]] extern const char python_type_type __asm__("PyType_Type");
}
#pragma GCC visibility pop

namespace {

/// Offsets in CPython's structures on 64-bit machines. A series never changes them.
struct PythonLayout {
  std::string_view series;
  unsigned minor;
  /// This offset is in PyThreadState. In 3.11 and 3.12 it leads to a _PyCFrame, which has the frame.
  Address top_frame;
  /// These are in a frame.
  Address previous, code, instruction, owner;
  /// These are in PyCodeObject. The name is the qualified one, where there is one, and the table of lines
  /// follows it.
  Address name, file, first_line, bytecode;
  /// Where the characters of a string start.
  Address ascii_text, other_text;
};

constexpr std::array<PythonLayout, 6> python_layouts{{
    {"3.9.", 9, 24, 24, 32, 104, 0, 112, 104, 40, 0, 48, 72},
    {"3.10.", 10, 24, 24, 32, 96, 0, 112, 104, 40, 0, 48, 72},
    {"3.11.", 11, 56, 48, 32, 56, 68, 128, 112, 72, 184, 48, 72},
    {"3.12.", 12, 56, 8, 0, 56, 70, 128, 112, 68, 192, 40, 56},
    {"3.13.", 13, 72, 8, 0, 56, 70, 128, 112, 68, 200, 40, 56},
    {"3.14.", 14, 72, 8, 0, 56, 74, 128, 112, 68, 208, 40, 56},
}};

constexpr Address type_in_object = 8;
constexpr Address length_in_string = 16;
constexpr Address hash_in_string = 24;
constexpr Address state_in_string = 32;
constexpr Address data_in_bytes = 32;

const PythonLayout* find_python_layout() noexcept {
  if (sizeof(void*) != 8 || python_version == nullptr || python_line_of == nullptr ||
      python_thread_state == nullptr || &python_code_type == nullptr) {
    return nullptr;
  }
  // Builds without the GIL, and those that trace references, start each object differently.
  if (peek(detail::address_of(&python_code_type) + type_in_object) != detail::address_of(&python_type_type)) {
    return nullptr;
  }
  std::string_view version = python_version();
  version = version.substr(0, version.find(' '));
  if (version.find_first_not_of("0123456789.+") != std::string_view::npos) return nullptr;
  const auto* layout = std::ranges::find_if(
      python_layouts, [&](const PythonLayout& one) { return version.starts_with(one.series); });
  return layout == python_layouts.end() ? nullptr : layout;
}

const PythonLayout* python_layout() noexcept {
  static const PythonLayout* const layout = find_python_layout();
  return layout;
}

void append_as_utf8(std::string& text, std::uint32_t letter) {
  // Python keeps a byte of a file name that is not UTF-8 as a lone surrogate.
  if (letter < 0x80 || (letter >= 0xdc80 && letter <= 0xdcff)) {
    text += static_cast<char>(letter);
    return;
  }
  unsigned more = 1 + (letter >= 0x800 ? 1U : 0U) + (letter >= 0x10000 ? 1U : 0U);
  text += static_cast<char>((0xff80U >> more) | (letter >> (6 * more)));
  while (more-- != 0) text += static_cast<char>(0x80U | ((letter >> (6 * more)) & 0x3fU));
}

/// The characters of a string, each of `width` bytes. Python's own conversion would allocate, which needs the
/// GIL.
struct PythonLetters {
  Address start = 0;
  std::size_t count = 0;
  std::size_t width = 0;
};

PythonLetters letters_of(const PythonLayout& layout, Address string) noexcept {
  const auto state = peek<std::uint8_t>(string + state_in_string);
  const std::size_t width = (state >> 2U) & 7U;
  const bool is_compact = (state & 0x20U) != 0;
  const bool is_ascii = (state & 0x40U) != 0;
  if (!is_compact || width > sizeof(std::uint32_t)) return {};
  return {string + (is_ascii ? layout.ascii_text : layout.other_text), peek(string + length_in_string),
          width};
}

/// Hashes the last 16 bytes and the count. Fewer are filled up from the object's header.
std::uint64_t hash_of_end(Address start, std::size_t bytes) noexcept {
  return start == 0 ? 0 : mixed_in(peek(start + bytes - 16) + bytes, std::rotl(peek(start + bytes - 8), 29));
}

std::string python_text(const PythonLayout& layout, Address string) {
  constexpr std::size_t most_letters = 1024;
  const auto [start, count, width] = letters_of(layout, string);
  std::string text;
  for (std::size_t i = 0; i < std::min(count, most_letters); ++i) {
    std::uint32_t letter = 0;
    std::memcpy(&letter, detail::pointer_to(start + (i * width)), width);
    append_as_utf8(text, letter == '\t' ? ' ' : letter);
  }
  return text;
}

/// Goes through a thread's frames, the innermost first. Each call of the evaluator runs one or more of them,
/// and leaves a mark in its native frame: a CFrame in 3.10 and 3.11, and from 3.12 a frame without code.
class PythonCursor {
 public:
  PythonCursor(const PythonLayout& layout, Address thread) noexcept
      : layout_{layout}, frame_{peek(thread + layout.top_frame)} {
    if (layout.minor == 10) c_frame_ = peek(thread + 48);
    if (layout.minor == 11) c_frame_ = frame_;
    if (layout.minor == 11 || layout.minor == 12) frame_ = peek(frame_ + (layout.minor == 11 ? 8 : 0));
  }

  std::size_t fill(std::span<PythonFrame> frames) noexcept {
    constexpr std::uint8_t owned_by_interpreter = 3;
    std::size_t count = 0;
    std::size_t anchored = 0;
    for (; frame_ != 0 && count < frames.size(); frame_ = peek(frame_ + layout_.previous)) {
      // In 3.11 this says whether the frame is its evaluator's first.
      const std::uint8_t owner = layout_.minor >= 11 ? peek<std::uint8_t>(frame_ + layout_.owner) : 1;
      if (layout_.minor >= 12 && owner >= owned_by_interpreter) {
        while (anchored < count) frames[anchored++].anchor = frame_;
        continue;
      }
      // 3.14 keeps flags in the lowest bits.
      const Address code = peek(frame_ + layout_.code) & ~Address{3};
      if (code == 0 || peek(code + type_in_object) != detail::address_of(&python_code_type)) break;
      frames[count++] = {code, offset_in(code), layout_.minor >= 12 ? ~Address{0} : c_frame_};
      if (c_frame_ != 0 && owner != 0) c_frame_ = peek(c_frame_ + (layout_.minor == 10 ? 8 : 16));
    }
    return count;
  }

 private:
  [[nodiscard]] std::int64_t offset_in(Address code) const noexcept {
    const Address instruction = frame_ + layout_.instruction;
    if (layout_.minor >= 11) return static_cast<std::int64_t>(peek(instruction) - code - layout_.bytecode);
    return std::int64_t{peek<std::int32_t>(instruction)} * (layout_.minor == 10 ? 2 : 1);
  }

  const PythonLayout& layout_;
  Address frame_;
  Address c_frame_ = 0;
};

}  // namespace

std::uint64_t PythonFrame::hash() const noexcept {
  const PythonLayout& layout = *python_layout();
  const Address name = peek(code + layout.name);
  const PythonLetters file = letters_of(layout, peek(code + layout.file));
  const Address lines = peek(code + layout.name + sizeof(Address));
  const std::uint64_t place = (std::uint64_t{peek<std::uint32_t>(code + layout.first_line)} << 32U) +
                              static_cast<std::uint64_t>(offset);
  return mixed_in(mixed_in(code, place) + hash_of_end(lines + data_in_bytes, peek(lines + length_in_string)),
                  mixed_in(peek(name + hash_in_string), hash_of_end(file.start, file.count * file.width)));
}

std::uint64_t PythonFrame::line() const noexcept {
  return static_cast<std::uint64_t>(
      std::max(0, python_line_of(detail::pointer_to(code), static_cast<int>(offset))));
}

std::string PythonFrame::describe() const {
  const PythonLayout& layout = *python_layout();
  return python_text(layout, peek(code + layout.name)) + '\t' + python_text(layout, peek(code + layout.file));
}

std::span<PythonFrame> walk_python_stack(std::span<PythonFrame> frames) noexcept {
  // On its way out, the interpreter frees the frames of threads that are still running.
  if (python_is_initialized == nullptr || python_is_initialized() == 0) return {};
  const PythonLayout* layout = python_layout();
  const Address thread = layout != nullptr ? detail::address_of(python_thread_state()) : 0;
  return frames.first(thread != 0 ? PythonCursor{*layout, thread}.fill(frames) : 0);
}

Address python_evaluator() noexcept { return detail::address_of(&python_evaluate); }

}  // namespace plimsoll::tracer
