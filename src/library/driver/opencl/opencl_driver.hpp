#pragma once

#include <memory>

#include "library/driver/opencl/opencl_memory.hpp"

namespace plimsoll::detail::ocl {

/// Retains the context and the device, which may be a part of the one described. The ledger must outlive it.
std::shared_ptr<Driver> make_driver(const Description& description, Handle context, Handle device,
                                    Ledger& ledger);

}  // namespace plimsoll::detail::ocl
