#pragma once

// What plimsoll.torch calls. Each returns zero or a plimsoll::ErrorCode, and then plimsoll_torch_message says
// why. Nothing changes on failure. Calls must not overlap.

#include <plimsoll/export.h>

#include <cstddef>

extern "C" {

/// Makes Plimsoll PyTorch's allocator, before PyTorch has started CUDA. Later calls only set `overflow`.
PLIMSOLL_API int plimsoll_torch_install(bool overflow) noexcept;

/// The same, for a program that has not asked for it. As with PyTorch's own allocator, its memory
/// fraction then limits only its tensors, and its IPC handles are CUDA's, which only `plimsoll run` can give.
PLIMSOLL_API int plimsoll_torch_install_for_run(bool overflow) noexcept;

/// The budget of each device that PyTorch has used, or uses later.
PLIMSOLL_API int plimsoll_torch_use_budget(const char* budget) noexcept;

/// Gives the calling thread's later tensors this label, or the default one for null. The text must last until
/// the thread's next call. Any thread may call it at any time.
PLIMSOLL_API void plimsoll_torch_use_label(const char* label) noexcept;

/// What torch.cuda.mem_get_info gives. Any thread may call it at any time.
PLIMSOLL_API int plimsoll_torch_memory_info(int device, std::size_t* free_bytes,
                                            std::size_t* total_bytes) noexcept;

PLIMSOLL_API const char* plimsoll_torch_message() noexcept;
}
