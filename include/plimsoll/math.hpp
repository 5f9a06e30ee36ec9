#pragma once

// BLAS, sparse and FFT operations with declared workspace. sycl_math.hpp adds events; cublas.hpp, cufft.hpp
// and onemkl.hpp serve code that calls a vendor's library itself.

#include <plimsoll/math/operation.hpp>
#include <plimsoll/math/vendor.hpp>
#include <plimsoll/plimsoll.hpp>
