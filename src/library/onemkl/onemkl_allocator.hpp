#pragma once

#include "library/onemkl/onemkl_loan.hpp"

// The process's one allocator for oneMKL. Whatever it is not told to serve goes to the SYCL runtime as
// before.

namespace plimsoll::detail {

/// Throws unless the device is a SYCL device, and oneMKL is loaded and can be redirected. The two
/// functions below begin with it.
void redirect_onemkl(const DeviceCore& device);

/// See onemkl::use_heap.
void serve_onemkl_from_heaps(DeviceCore& device);

/// Runs `calls`, in which the loan serves the requests of this thread for its device. If a request was
/// refused, this throws the reason in place of whatever oneMKL throws, or afterwards.
void with_onemkl_loan(const std::shared_ptr<OnemklLoan>& loan, const std::function<void()>& calls);

}  // namespace plimsoll::detail
