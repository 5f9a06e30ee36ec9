#pragma once

#include <plimsoll/export.h>

#include <cstddef>
#include <plimsoll/device.hpp>

/// The rules of cudaMalloc and cudaFree, for the adapters that take their place.
namespace plimsoll::detail {

/// CUDA promises 256 bytes and gives this much, which textures rely on.
constexpr std::size_t cuda_alignment = 512;

/// Memory that no queued work can touch, so that every stream and the host may use it at once. It makes no
/// stream wait, and waits on the host only where it would otherwise be refused. With several cards or
/// ranks, device memory is shareable.
[[nodiscard]] PLIMSOLL_API void* allocate_ready(const Device& device, std::size_t bytes,
                                                AllocateOptions options);

/// Blocks until all work that could touch the device's memory has finished. It leaves captures alone.
PLIMSOLL_API void wait_for_all_work(const Device& device);

/// Blocks until all work that could touch the memory has finished, and then frees it. It leaves captures
/// alone. Null does nothing. Misuse goes to the misuse handler.
PLIMSOLL_API void deallocate_blocking(const Device& device, void* pointer) noexcept;

/// Frees memory that no queued work touches. Null does nothing. Misuse goes to the misuse handler.
PLIMSOLL_API void deallocate_unused(const Device& device, void* pointer) noexcept;

/// Frees on the stream, and drops its handle, on a thread of Plimsoll's. The caller queues nothing and takes
/// no lock of the heap's. allocate_ready waits for such frees before it refuses. The pointer may be null.
/// It leaves `stream` empty, so that the caller cannot be the last to drop it.
PLIMSOLL_API void deallocate_soon(Stream& stream, void* pointer) noexcept;

}  // namespace plimsoll::detail
