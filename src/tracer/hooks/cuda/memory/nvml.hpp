#pragma once

#include <cstddef>
#include <optional>

namespace plimsoll::tracer::cuda {

/// Whether NVML works. The first call needs the dynamic loader, and after it nothing in this file does.
bool start_nvml();
/// What the driver says that this process uses of a device. Nothing without NVML, and in a container that
/// hides which process is which. Not thread-safe.
std::optional<std::size_t> bytes_of_this_process(int ordinal);
/// What is free on a device, for which CUDA would need a context. Nothing without NVML.
std::optional<std::size_t> free_bytes_without_context(int ordinal);

}  // namespace plimsoll::tracer::cuda
