#pragma once

#include <functional>

namespace plimsoll::inject {

/// Starts the thread that takes samples. It records nothing on the caller's thread.
void start_sampler() noexcept;

/// Records the GPU libraries that have been loaded since the last call.
void record_new_libraries();
/// Whether a GPU's driver or runtime is loaded.
bool has_gpu_runtime() noexcept;

/// For a probe that enters libplimsoll.so, where it takes the heap's locks and may submit a fence.
void add_heap_probe(std::function<void()> probe) noexcept;
/// Takes a sample on a thread that may hold the heap's locks or a SYCL queue's, and so leaves those probes
/// out.
void sample_without_heaps() noexcept;

}  // namespace plimsoll::inject
