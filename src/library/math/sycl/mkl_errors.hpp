#pragma once

#include <oneapi/mkl/exceptions.hpp>

#include "support/base/error.hpp"

namespace plimsoll::detail::sycl_math {

template <class Work>
auto in_mkl(Work work) {
  try {
    return work();
  } catch (const oneapi::mkl::device_bad_alloc& error) {
    throw DriverOutOfMemory{error.what()};
  } catch (const oneapi::mkl::unimplemented& error) {
    fail(ErrorCode::unsupported, "oneMKL does not support this on this device: {}", error.what());
  } catch (const oneapi::mkl::unsupported_device& error) {
    fail(ErrorCode::unsupported, "oneMKL does not support this device: {}", error.what());
  } catch (const oneapi::mkl::exception& error) {
    fail(ErrorCode::driver_failure, "oneMKL failed: {}", error.what());
  }
}

}  // namespace plimsoll::detail::sycl_math
