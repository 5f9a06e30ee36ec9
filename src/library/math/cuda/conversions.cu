#include "library/math/cuda/kernel_tools.hpp"

namespace plimsoll::detail::kernels {
namespace {

template <class T, class I>
__global__ void convert_kernel(Conversion conversion, T alpha, const ScanResult* scan_result) {
  if (is_stopped(scan_result)) return;
  convert_share<T, I>(conversion, alpha, {thread_number(), thread_count(), block_threads, false});
}

}  // namespace

void convert(cudaStream_t stream, const Conversion& conversion, std::complex<double> alpha,
             const ScanResult* scan_result) {
  with_types(conversion.scalar, conversion.index, [&](auto zero, auto index) {
    using T = decltype(zero);
    convert_kernel<T, decltype(index)>
        <<<blocks_for(conversion.threads(block_threads)), block_threads, 0, stream>>>(
            conversion, number_from<T>(alpha), scan_result);
  });
}

}  // namespace plimsoll::detail::kernels
