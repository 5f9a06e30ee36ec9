// A sparse matrix object, with its rows, is built by kernels in device memory and multiplied there. The host
// never has it.

#include <thrust/execution_policy.h>
#include <thrust/reduce.h>

#include <iostream>
#include <new>
#include <plimsoll/cuda.hpp>
#include <plimsoll/kernel_arena.hpp>

namespace pl = plimsoll;

struct Entry {
  int column;
  double value;
};

struct Row {
  int length;
  Entry* entries;
};

struct Matrix {
  __device__ Matrix(int order, const pl::KernelArena& arena)
      : order{order}, rows{arena.allocate<Row>(order)} {}
  int order;
  Row* rows;
};

constexpr int order = 1 << 16;

__global__ void construct(Matrix* matrix, pl::KernelArena arena) { new (matrix) Matrix{order, arena}; }

/// The one-dimensional Laplacian. Each thread allocates its own row.
__global__ void assemble(Matrix* matrix, pl::KernelArena arena) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  const int first = max(index - 1, 0);
  const int length = min(index + 1, matrix->order - 1) - first + 1;
  Entry* entries = arena.allocate<Entry>(length);
  if (matrix->rows == nullptr || entries == nullptr) return;
  for (int at = 0; at < length; ++at) entries[at] = {first + at, first + at == index ? 2.0 : -1.0};
  matrix->rows[index] = {length, entries};
}

__global__ void multiply(const Matrix* matrix, const double* x, double* y) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  const Row row = matrix->rows[index];
  y[index] = 0;
  for (int at = 0; at < row.length; ++at) y[index] += row.entries[at].value * x[row.entries[at].column];
}

int main() {
  const pl::Device gpu = pl::Device::open("cuda:0");
  const pl::Stream stream = gpu.make_stream();
  const cudaStream_t native = pl::cuda::native(stream);

  // A first guess that is too small tells the right size.
  pl::Array<Matrix> matrix{gpu, 1, stream};
  pl::Array<char> memory;
  for (std::size_t needed_bytes = 4096; memory.size() < needed_bytes;) {
    memory = {gpu, needed_bytes, stream};
    const pl::KernelArena arena{memory.data(), memory.size(), stream};
    construct<<<1, 1, 0, native>>>(matrix.data(), arena);
    assemble<<<order / 256, 256, 0, native>>>(matrix.data(), arena);
    needed_bytes = arena.needed_bytes(stream);
  }

  const pl::Buffer ones{std::vector<double>(order, 1.0)};
  auto product = pl::Buffer<double>::uninitialized(order, stream);
  multiply<<<order / 256, 256, 0, native>>>(matrix.data(), ones.read(stream).data(),
                                            product.write(stream).data());

  const auto view = product.read(stream);
  const double sum = thrust::reduce(thrust::cuda::par.on(native), view.begin(), view.end());
  std::cout << "the matrix takes " << pl::format_size(memory.size()) << ", and its rows add up to " << sum
            << '\n';
  return sum == 2.0 ? 0 : 1;
}
