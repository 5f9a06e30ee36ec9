#pragma once

#include <memory>

#include "library/driver/opencl/opencl_memory.hpp"

namespace plimsoll::detail::ocl {

/// Retains the context and the device, which may be a part of the one described. `held` must outlive it.
std::shared_ptr<Driver> make_driver(const Description& description, cl_context context, cl_device_id device,
                                    HeldBytes& held);

}  // namespace plimsoll::detail::ocl
