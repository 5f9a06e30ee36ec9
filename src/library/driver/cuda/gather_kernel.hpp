#pragma once

#include <array>
#include <cstdint>

namespace plimsoll::detail::gather_kernel {

struct Piece {
  std::uint64_t to = 0;
  std::uint64_t from = 0;
  std::uint64_t bytes = 0;
};

/// The only parameter, within the 4 KiB that every device allows.
using Pieces = std::array<Piece, 168>;
static_assert(sizeof(Piece) == 24 && sizeof(Pieces) == 4032, "the source has these numbers");

constexpr const char* name = "plimsoll_gather";

/// Row y of the grid copies piece y, and may have any number of threads. A piece has a body of whole aligned
/// units, and edges before and after it that go byte by byte.
constexpr const char* source = R"ptx(
.version 6.0
.target sm_52
.address_size 64

.visible .entry plimsoll_gather(.param .align 8 .b8 pieces[4032])
{
  .reg .pred %wide, %unaligned, %done, %after;
  .reg .b32 %row, %block, %blocks, %thread, %threads, %a, %b, %c, %d;
  .reg .b64 %piece, %to, %from, %bytes, %rank, %ranks, %skew, %low, %unit, %mask;
  .reg .b64 %head, %body, %end, %at, %step, %offset, %source, %target;

  mov.u32 %row, %ctaid.y;
  mov.u64 %piece, pieces;
  mad.wide.u32 %piece, %row, 24, %piece;
  ld.param.u64 %to, [%piece];
  ld.param.u64 %from, [%piece+8];
  ld.param.u64 %bytes, [%piece+16];

  // This is thread number rank of the ranks that share the piece.
  mov.u32 %block, %ctaid.x;
  mov.u32 %blocks, %nctaid.x;
  mov.u32 %thread, %tid.x;
  mov.u32 %threads, %ntid.x;
  cvt.u64.u32 %rank, %thread;
  mad.wide.u32 %rank, %block, %threads, %rank;
  mul.wide.u32 %ranks, %blocks, %threads;

  // A unit is 16 bytes if both sides can be aligned to that at once, else 4.
  xor.b64 %skew, %to, %from;
  and.b64 %low, %skew, 15;
  setp.eq.u64 %wide, %low, 0;
  selp.u64 %unit, 16, 4, %wide;
  sub.u64 %mask, %unit, 1;

  // The head reaches the first aligned address. If not even 4 bytes fit both sides, it is everything.
  neg.s64 %head, %to;
  and.b64 %head, %head, %mask;
  min.u64 %head, %head, %bytes;
  and.b64 %low, %skew, 3;
  setp.ne.u64 %unaligned, %low, 0;
  selp.u64 %head, %bytes, %head, %unaligned;
  sub.u64 %body, %bytes, %head;
  and.b64 %low, %body, %mask;
  sub.u64 %body, %body, %low;

  add.u64 %end, %head, %body;
  mad.lo.u64 %at, %rank, %unit, %head;
  mul.lo.u64 %step, %ranks, %unit;
NEXT_UNIT:
  setp.ge.u64 %done, %at, %end;
  @%done bra EDGES;
  add.u64 %source, %from, %at;
  add.u64 %target, %to, %at;
  @%wide ld.global.v4.u32 {%a, %b, %c, %d}, [%source];
  @%wide st.global.v4.u32 [%target], {%a, %b, %c, %d};
  @!%wide ld.global.u32 %a, [%source];
  @!%wide st.global.u32 [%target], %a;
  add.u64 %at, %at, %step;
  bra NEXT_UNIT;

  // The bytes of both edges are numbered as if the body were cut out.
EDGES:
  sub.u64 %end, %bytes, %body;
  mov.u64 %at, %rank;
NEXT_BYTE:
  setp.ge.u64 %done, %at, %end;
  @%done bra FINISH;
  setp.ge.u64 %after, %at, %head;
  selp.u64 %offset, %body, 0, %after;
  add.u64 %offset, %offset, %at;
  add.u64 %source, %from, %offset;
  add.u64 %target, %to, %offset;
  ld.global.u8 %a, [%source];
  st.global.u8 [%target], %a;
  add.u64 %at, %at, %ranks;
  bra NEXT_BYTE;
FINISH:
  ret;
}
)ptx";

}  // namespace plimsoll::detail::gather_kernel
