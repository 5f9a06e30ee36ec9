#pragma once

#include "library/math/sycl/plans.hpp"
#include "library/onemkl/onemkl_lender.hpp"

// The memory that oneMKL allocates inside the calls of Plimsoll's own operations.

namespace plimsoll::detail::sycl_math {

/// The most device memory that oneMKL allocates in one run of a dense operation.
[[nodiscard]] std::size_t mkl_temporary_bytes(const SyclDevice& target, const math::Description& d);

/// Has oneMKL do now what it would otherwise do in the first run, and returns the bytes that it keeps.
std::size_t prepare_mkl(const SyclDevice& target, const math::Description& d);

/// Runs `calls`, in which oneMKL takes its memory from the heap.
onemkl::Need set_up_in_heap(const SyclDevice& target, const std::function<void()>& calls);

/// Runs `calls`, in which oneMKL takes its memory from the scratch, and from the heap if that is too small.
void run_in_scratch(const SyclDevice& target, Chain& chain, Range scratch,
                    const std::function<void()>& calls);

}  // namespace plimsoll::detail::sycl_math
