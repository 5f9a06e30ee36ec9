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

/// Does what allocate_ready does, for a container. Only deallocate_elements may free the result.
[[nodiscard]] PLIMSOLL_API void* allocate_elements(const Device& device, std::size_t bytes,
                                                   const AllocateOptions& options);

/// Frees in the order of the stream. It frees at once if the stream is empty, or if SYCL's host tasks both
/// allocate and free the block. Null does nothing. Misuse goes to the misuse handler.
PLIMSOLL_API void deallocate_elements(const Device& device, const Stream& stream, void* pointer,
                                      std::size_t bytes) noexcept;

}  // namespace plimsoll::detail
