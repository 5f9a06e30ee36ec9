#include "library/transfer/packer.hpp"

#include <algorithm>
#include <bit>

namespace plimsoll::detail {
namespace {

constexpr std::size_t word_bytes = 16;
/// Each load costs a hand-over between device and host, of tens of microseconds.
constexpr std::size_t least_pipelined_slab_bytes = std::size_t{2} << 20U;
constexpr std::size_t largest_slab_bytes = std::size_t{16} << 20U;
/// The host works on one, the device on another, and the third covers the hand-overs.
constexpr std::size_t most_slabs = 3;
/// The first load and the last overlap with nothing.
constexpr std::size_t wanted_loads = 12;

}  // namespace

Packer::Packer(std::span<const Copy> copies, AlignWith align_with) noexcept
    : copies_{copies}, align_with_{align_with} {
  std::size_t bytes = 0;
  for (const Copy& copy : copies) bytes += copy.total_bytes() + word_bytes;
  slab_bytes_ = std::bit_ceil(
      std::min(bytes, std::clamp(bytes / wanted_loads, least_pipelined_slab_bytes, largest_slab_bytes)));
  slab_count_ = std::clamp<std::size_t>(bytes / slab_bytes_, 1, most_slabs);
}

Packer::Load Packer::next(Address slab) {
  Load load;
  for (std::size_t used = 0; !is_done();) {
    const Copy& copy = copies_.front();
    Copy part = copy.rows(row_, 1);
    part.to += offset_;
    part.from += offset_;
    part.bytes -= offset_;
    const std::size_t start =
        used + (((align_with_ == AlignWith::target ? part.to : part.from) - used) % word_bytes);
    const std::size_t room = excess(slab_bytes_, start);
    if (part.bytes <= room) {
      if (offset_ == 0) part.count = std::min(copy.count - row_, room / part.bytes);
      row_ += part.count;
      offset_ = 0;
    } else if (used == 0 || room > slab_bytes_ / 8) {
      part.bytes = room;
      offset_ += room;
    } else {
      break;
    }
    load.into_slab.push_back({slab + start, part.from, part.bytes, part.count, part.bytes, part.from_pitch});
    load.out_of_slab.push_back({part.to, slab + start, part.bytes, part.count, part.to_pitch, part.bytes});
    used = start + part.total_bytes();
    if (row_ == copy.count) {
      copies_ = copies_.subspan(1);
      row_ = 0;
    }
  }
  return load;
}

}  // namespace plimsoll::detail
