#pragma once

#include <cstdint>
#include <optional>
#include <plimsoll/memory.hpp>
#include <string>
#include <vector>

#include "library/diagnostics/labels.hpp"
#include "support/base/progress.hpp"
#include "support/trace/input.hpp"

namespace plimsoll::detail {

/// The requests that one device saw in a trace, checked and ready to be run again.
struct Workload {
  static constexpr std::size_t most_steps = 500'000'000;
  /// A trace with more streams shares these among them.
  static constexpr std::size_t most_streams = 256;

  struct Step {
    enum class Action : std::uint8_t { allocate, free, use };
    /// `run_heap` is for a call of the driver that `plimsoll run --heap` would serve.
    enum class Origin : std::uint8_t { heap, run_heap, driver };
    std::uint64_t bytes = 0;
    /// Stands for the block while it is live, and is then given to another.
    std::uint32_t slot = 0;
    LabelId label = 0;
    std::uint16_t stream = 0;
    std::uint8_t alignment_bits = 8;
    Action action = Action::allocate;
    /// Only an allocation has these two.
    Origin origin = Origin::heap;
    MemoryKind kind = MemoryKind::device;
  };

  std::vector<Step> steps;
  /// Allocations and frees, those of zero bytes included.
  std::size_t event_count = 0;
  std::size_t slot_count = 0;
  std::size_t stream_count = 0;
  /// Saturates.
  std::size_t peak_live_bytes = 0;
  std::vector<std::string> warnings;
};

/// `recorded_device` is a name, and in the trace of a run may be NAME@PID. Without it the device that
/// allocated first is taken; in the trace of a run, the device and process with the highest peak. Throws
/// Error on a damaged trace.
Workload load_workload(const std::string& path,
                       const std::optional<std::string>& recorded_device = std::nullopt,
                       const Progress& progress = {});
Workload load_workload(Input input, const std::optional<std::string>& recorded_device,
                       const Progress& progress);

}  // namespace plimsoll::detail
