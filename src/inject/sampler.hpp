#pragma once

namespace plimsoll::inject {

/// Starts the thread that takes samples. It records nothing on the caller's thread.
void start_sampler() noexcept;

/// Records the GPU libraries that have been loaded since the last call.
void record_new_libraries();
/// Whether a GPU's driver or runtime is loaded.
bool has_gpu_runtime() noexcept;

}  // namespace plimsoll::inject
