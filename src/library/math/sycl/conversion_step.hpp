#pragma once

#include "library/math/conversion_kernels.hpp"
#include "library/math/sycl/check_steps.hpp"

namespace plimsoll::detail::sycl_math {

template <class T, class I>
struct Convert {
  Conversion conversion;
  T alpha;

  void operator()(Item item) const {
    convert_share<T, I>(conversion, alpha, worker_of(item, static_cast<int>(group_size_of(item))));
  }
};

}  // namespace plimsoll::detail::sycl_math
