#pragma once

#include <cstdint>
#include <string>

#include "base/range.hpp"

namespace plimsoll::detail {

/// One record of a trace. docs/traces.md gives the file format.
struct Event {
  /// The values are stored in files: never change or reuse one.
  enum class Kind : std::uint8_t {
    /// Names `device` in `text`. `bytes` is its total memory.
    device = 1,
    /// Gives `label` its `text`.
    label = 2,
    allocate = 3,
    free = 4,
    /// A request that was refused.
    failure = 5,
    /// `stream` was declared to use the block.
    use = 6,
    /// The program ended in order.
    end = 7,
    /// `bytes` of a buffer whose block is at `address` came to the device or, with `on_host`, went from it to
    /// the host.
    move = 8,
    /// That buffer left the device under pressure.
    spill = 9,
    /// `memory` is an Advice::Kind, `text` the call site, and `bytes` all that the buffer had moved.
    advice = 10,
  };

  Kind kind = Kind::end;
  /// Since the trace began.
  std::uint64_t time_ns = 0;
  std::uint64_t thread = 0;
  std::uint64_t device = 0;
  std::uint64_t stream = 0;
  Address address = 0;
  std::uint64_t bytes = 0;
  /// Zero for the default.
  std::uint64_t alignment = 0;
  std::uint64_t label = 0;
  /// Not zero for a block inside a reservation or wrapped memory.
  std::uint64_t arena = 0;
  /// The MemoryKind of an allocation.
  std::uint64_t memory = 0;
  /// Not zero for a block that draws on the budget of "system" and not on its device's.
  std::uint64_t on_host = 0;
  std::string text{};

  friend bool operator==(const Event&, const Event&) = default;
};

}  // namespace plimsoll::detail
