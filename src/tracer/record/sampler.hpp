#pragma once

#include <functional>

#include "tracer/record/recording.hpp"

namespace plimsoll::tracer {

/// Starts the thread that takes samples. It records nothing on the caller's thread.
void start_sampler() noexcept;

/// Records the GPU libraries that have been loaded since the last call.
void record_new_libraries();
/// Tells the user, once, that SYCL's own calls are not seen, and why.
void notice_unseen_sycl(std::string_view reason);
/// Does that, and returns true, if the process has loaded a release of libsycl that the tracer does not know.
bool notice_unknown_libsycl();
/// Whether a GPU's driver or runtime is loaded.
bool has_gpu_runtime() noexcept;

/// Has the sampler's thread call `probe`, within a Call, at each sample: every 2 ms at first, and every 100
/// ms in an old process. A probe records `sample` events, and may poll for finished work. Add it once its
/// driver has started: the last sample is then taken before that driver's exit handlers run.
void add_probe(std::function<void()> probe) noexcept;
/// Takes a sample on this thread, as before a failure is recorded.
void sample_now() noexcept;
/// Takes one when this thread's Call ends, as it then holds none of the locks that probes take.
void sample_after_call() noexcept;
/// Leaves out a reading that is the same as the last.
void record_sample(Event::Gauge gauge, std::uint64_t device, std::uint64_t bytes) noexcept;

/// Adds a probe that enters libplimsoll.so, where it takes the heap's locks and may submit a fence.
void add_heap_probe(std::function<void()> probe) noexcept;
/// Takes a sample on a thread that may hold the heap's locks or a SYCL queue's, and so leaves those probes
/// out.
void sample_without_heaps() noexcept;

}  // namespace plimsoll::tracer
