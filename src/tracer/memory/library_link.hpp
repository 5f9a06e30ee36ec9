#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "support/trace/paging_link.hpp"

namespace plimsoll::tracer {

/// A device can have both.
enum class HeapOwner : std::uint8_t { program, run };
/// Records what the device's heaps hold together. It is for probes.
void record_heap_sample(std::uint64_t device, HeapOwner owner, std::size_t held_bytes);

/// Has the heaps that the program links give their free pages on a device back. No heap may be calling.
void trim_linked_heaps(const std::string& device);

// CUDA's hooks define these two.
/// Returns null if the driver is too old for a gate.
detail::Gate* cuda_gate() noexcept;
/// A heap that the program links has freed the block that starts there.
void note_linked_free(std::uint64_t address) noexcept;

}  // namespace plimsoll::tracer
