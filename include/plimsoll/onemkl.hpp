#pragma once

// Workspace from the heap, for programs that call oneMKL themselves. For its calls that take none, such as
// the sparse ones, see onemkl_memory.hpp.

#include <oneapi/mkl/dft.hpp>
#include <oneapi/mkl/exceptions.hpp>
#include <plimsoll/array.hpp>
#include <plimsoll/math/vendor.hpp>
#include <plimsoll/onemkl_memory.hpp>
#include <plimsoll/sycl.hpp>
#include <plimsoll/sycl_barrier.hpp>
#include <string>
#include <vector>

namespace plimsoll {
namespace detail {

/// Returns the bytes that the descriptor must be given. On a processor oneMKL accepts none.
template <class Descriptor>
std::size_t commit_without_workspace(Descriptor& descriptor, sycl::queue& queue) {
  namespace dft = oneapi::mkl::dft;
  const bool is_external = !queue.get_device().is_cpu();
  if (is_external) descriptor.set_value(dft::config_param::WORKSPACE, dft::config_value::WORKSPACE_EXTERNAL);
  descriptor.commit(queue);
  std::int64_t bytes = 0;
  if (is_external) descriptor.get_value(dft::config_param::WORKSPACE_BYTES, &bytes);
  return static_cast<std::size_t>(bytes);
}

}  // namespace detail

/// What a oneMKL DFT descriptor has of the budget. Keep it while the descriptor is used.
struct DftWorkspace {
  /// Freed in the order of the stream. oneMKL keeps tables in it, so nothing else may use it. It is empty on
  /// a processor, where oneMKL accepts no workspace.
  Array<std::byte> scratch;
  /// What the commit took for itself. It has no charge where keep_headroom cannot measure.
  math::Headroom tables;
};

/// Takes the place of `descriptor.commit(queue)`. It commits to the stream's queue, charges the tables and
/// attaches workspace from the heap. It waits for the stream.
template <oneapi::mkl::dft::precision Precision, oneapi::mkl::dft::domain Domain>
[[nodiscard]] DftWorkspace attach_workspace(oneapi::mkl::dft::descriptor<Precision, Domain>& descriptor,
                                            const Stream& stream, CallSite site = CallSite::here()) {
  using Real = std::conditional_t<Precision == oneapi::mkl::dft::precision::SINGLE, float, double>;
  sycl::queue queue = queue_of(stream);
  std::size_t bytes = 0;
  DftWorkspace workspace;
  const auto commit = [&] { bytes = detail::commit_without_workspace(descriptor, queue); };
  if (math::can_measure_headroom(stream.device())) {
    workspace.tables = math::keep_headroom(stream, "oneMKL FFT tables", commit);
  } else {
    commit();
  }
  if (bytes == 0) return workspace;
  AllocateOptions options;
  options.label = "oneMKL FFT workspace";
  workspace.scratch = {stream.device(), bytes, stream, options, site};
  // The kernels that write the tables follow nothing, and in a queue that is out of order nothing follows
  // them.
  stream.synchronize();
  descriptor.set_workspace(reinterpret_cast<Real*>(workspace.scratch.data()));
  stream.synchronize();
  return workspace;
}

/// Lends a LAPACK call its scratchpad: `size` elements, as oneMKL's `..._scratchpad_size<T>` counts them.
/// `call(queue, scratchpad, size, events)` must pass all four on, and return the event that this returns.
/// The scratchpad is freed after it, or if `call` throws, in the order of the stream.
template <class T, class Call>
sycl::event with_scratchpad(const Stream& stream, std::int64_t size, Call&& call,
                            CallSite site = CallSite::here()) {
  if (size < 0) throw Error{ErrorCode::invalid_argument, "the scratchpad's size is " + std::to_string(size)};
  sycl::queue queue = queue_of(stream);
  AllocateOptions options;
  options.label = "oneMKL LAPACK scratchpad";
  Array<T> scratchpad{stream.device(), static_cast<std::size_t>(size), stream, options, site};
  // The memory is ours only from here on in the stream, and on a processor oneMKL heeds nothing but events.
  const std::vector<sycl::event> ready{detail::SyclBarriers{queue}.submit(queue)};
  sycl::event done = std::forward<Call>(call)(queue, scratchpad.data(), size, ready);
  deallocate(stream.device(), scratchpad.release(), done);
  return done;
}

}  // namespace plimsoll
