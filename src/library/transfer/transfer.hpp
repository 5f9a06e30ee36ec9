#pragma once

#include <plimsoll/transfer.hpp>
#include <span>

#include "library/transfer/device_stream.hpp"

// These implement Stream::copy and Stream::fill. They check all arguments before they queue anything.

namespace plimsoll::detail {

/// Says who keeps the ordinary host memory of a copy alive.
enum class HostMemoryOwner : std::uint8_t { program, buffer };

void copy_pieces(const DeviceStream& stream, std::span<const Piece> pieces,
                 HostMemoryOwner owner = HostMemoryOwner::program);
void copy_box(const DeviceStream& stream, Target to, Pitch to_pitch, Source from, Pitch from_pitch,
              const Extent& extent);
void fill_pattern(const DeviceStream& main, Target to, std::span<const std::uint8_t> pattern,
                  std::size_t count);

/// Says that the stream's work so far touches ordinary host memory, so that errors wait for it.
void note_work_on_host_memory(const DeviceStream& stream) noexcept;

/// Returns the pitch at which each row of a box is aligned, and the bytes that it then takes.
std::pair<Pitch, std::size_t> lay_out(const Extent& extent, std::size_t alignment);

}  // namespace plimsoll::detail
