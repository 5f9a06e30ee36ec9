#include <plimsoll/cuda.hpp>
#include <stdexcept>

#include "node.hpp"

namespace {

__global__ void walk(Node* node, int digit) {
  for (; node != nullptr; node = node->next) node->value = 10 * node->value + digit;
}

}  // namespace

// The stream is of the CUDA runtime's current device.
void append_digit_with_cuda(const plimsoll::Stream& stream, Node* head, int digit) {
  walk<<<1, 1, 0, plimsoll::cuda::native(stream)>>>(head, digit);
  if (const cudaError_t error = cudaGetLastError()) throw std::runtime_error{cudaGetErrorString(error)};
}
