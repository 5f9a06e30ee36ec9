#include "tracer/stacks/stacks.hpp"

#include <array>
#include <atomic>

#include "support/base/error.hpp"
#include "tracer/stacks/frame_table.hpp"
#include "tracer/stacks/lossy_map.hpp"

namespace plimsoll::tracer {
namespace {

/// A deeper stack loses its outer end.
constexpr std::size_t most_native_frames = 256;
constexpr std::size_t most_python_frames = 128;

/// Maps the hash of a whole stack to its number.
constinit LossyMap<13> known_stacks;
/// It is part of every key for an address, and changes whenever a library may have been unloaded.
constinit std::atomic<std::uint64_t> loader_epoch{0};

}  // namespace

void forget_known_stacks() noexcept { ++loader_epoch; }

std::uint64_t current_stack(WriteEvent write) noexcept {
  const std::uint64_t epoch = loader_epoch.load(std::memory_order_acquire);
  std::array<NativeFrame, most_native_frames> native_room;
  std::array<PythonFrame, most_python_frames> python_room;
  const auto native = walk_native_stack(native_room, epoch);
  const auto python = walk_python_stack(python_room);

  std::uint64_t hash = mixed_in(~std::uint64_t{0}, epoch);
  for (const NativeFrame& frame : native) hash = mixed_in(hash, frame.return_address);
  for (const PythonFrame& frame : python) hash = mixed_in(hash, frame.hash());
  std::uint64_t number = known_stacks.find(hash);
  if (number == 0) [[unlikely]] {
    detail::attempt([&] { number = number_stack(native, python, epoch, write); });
    known_stacks.put(hash, number);
  }
  return number;
}

}  // namespace plimsoll::tracer
