#pragma once

#include <cstddef>
#include <cstdint>

/// Kernels that do the same on a GPU, from this text, and on the stand-in, which knows them by name. Each is
/// launched with one thread.
namespace plimsoll::test::kernels {

/// The kernels touch one word of 32 bits at each multiple of this.
constexpr std::size_t stride_bytes = std::size_t{1} << 18U;

/// The result depends on the order of the values, so a lost or repeated launch shows.
constexpr std::uint32_t mixed(std::uint32_t word, std::uint32_t value) { return (word * 3) + value; }

struct Target {
  std::uint64_t address = 0;
  std::uint64_t word_count = 0;
};

/// - `mix(value, target)` mixes the value into each of the target's words.
/// - `mix_hidden(value, place)` reads its Target from device memory, so no argument names what it touches.
/// - `wait_for_host(flag)` runs until the word in pinned memory is not zero.
constexpr const char* source = R"(.version 7.0
.target sm_52
.address_size 64
.func mix_words(.reg .u32 value, .reg .u64 start, .reg .u64 count) {
  .reg .u64 place, left; .reg .u32 word; .reg .pred done;
  mov.u64 place, start; mov.u64 left, count;
again:
  setp.eq.u64 done, left, 0; @done ret;
  ld.u32 word, [place]; mad.lo.u32 word, word, 3, value; st.u32 [place], word;
  add.u64 place, place, 262144; sub.u64 left, left, 1; bra again;
}
.visible .entry mix(.param .u32 given, .param .align 8 .b8 target[16]) {
  .reg .u64 start, count; .reg .u32 value;
  ld.param.u32 value, [given]; ld.param.u64 start, [target]; ld.param.u64 count, [target+8];
  call mix_words, (value, start, count); ret;
}
.visible .entry mix_hidden(.param .u32 given, .param .u64 place) {
  .reg .u64 target, start, count; .reg .u32 value;
  ld.param.u32 value, [given]; ld.param.u64 target, [place];
  ld.u64 start, [target]; ld.u64 count, [target+8];
  call mix_words, (value, start, count); ret;
}
.visible .entry wait_for_host(.param .u64 place) {
  .reg .u64 flag; .reg .u32 word; .reg .pred is_zero;
  ld.param.u64 flag, [place];
again:
  ld.volatile.u32 word, [flag]; setp.eq.u32 is_zero, word, 0; @is_zero bra again;
  ret;
}
)";

}  // namespace plimsoll::test::kernels
