#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace plimsoll::tracer {

/// A device can have both.
enum class HeapOwner : std::uint8_t { program, run };
/// Records what the device's heaps hold together. It is for probes.
void record_heap_sample(std::uint64_t device, HeapOwner owner, std::size_t held_bytes);

/// Has the heaps that the program links give their free pages on a device back. No heap may be calling.
void trim_linked_heaps(const std::string& device);

}  // namespace plimsoll::tracer
