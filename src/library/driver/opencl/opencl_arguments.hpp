#pragma once

#include <memory>
#include <mutex>

#include "library/driver/opencl/opencl_context.hpp"

namespace plimsoll::detail::ocl {

/// Hands memory to kernels: the driver's chunks, and host pages that kernels were shown to reach.
/// Thread-safe.
class Arguments {
 public:
  explicit Arguments(std::shared_ptr<const Context> context) : context_{std::move(context)} {}

  /// As Driver::bind_argument. `chunk` is the driver's that holds the address, if any does.
  [[nodiscard]] Owned<cl_mem> bind(cl_kernel kernel, cl_uint index, Range room,
                                   const std::optional<Chunk>& chunk) const;
  /// As Driver::reach_host_pages.
  [[nodiscard]] std::shared_ptr<void> reach(Range range);

 private:
  [[nodiscard]] Owned<cl_mem> bind_buffer(cl_kernel kernel, cl_uint index, Range room,
                                          const Chunk& chunk) const;
  void probe(Range range, cl_mem buffer);

  std::shared_ptr<const Context> context_;
  /// The handles are buffers over those pages.
  std::shared_ptr<AllocationMap> host_pages_ = std::make_shared<AllocationMap>();
  std::mutex probe_mutex_;
  /// Built on first use, which takes long.
  Owned<cl_kernel> probe_kernel_;
};

}  // namespace plimsoll::detail::ocl
