#pragma once

#include <memory>

#include "library/driver/cuda/cuda_mappings.hpp"

// Mapped pages for other processes. CUDA shares a page as a file descriptor, which cannot be written into a
// handle. So a handle names a server in the exporting process, and the importer asks that for each page.

namespace plimsoll::detail {

/// The handle works for as long as the range stays mapped and this process lives.
[[nodiscard]] IpcHandle offer_pages(Range range, const std::shared_ptr<const CudaMappings>& mappings);

/// Tells the handles of offer_pages from the driver's own.
[[nodiscard]] bool is_page_handle(const IpcHandle& handle) noexcept;

/// These three take a handle of offer_pages.
[[nodiscard]] bool is_own_page_handle(const IpcHandle& handle);
[[nodiscard]] std::size_t bytes_behind(const IpcHandle& handle) noexcept;
/// Programs remember what they have opened by a handle's bytes. So a new block at an old address needs
/// other bytes.
[[nodiscard]] IpcHandle with_serial(const IpcHandle& handle, std::uint64_t serial) noexcept;

/// Maps the pages for `device`. The result points to the start of the range. Dropping it waits for nothing.
[[nodiscard]] std::shared_ptr<void> import_pages(const std::shared_ptr<const CudaContext>& context,
                                                 cu::Device device, const IpcHandle& handle);

}  // namespace plimsoll::detail
