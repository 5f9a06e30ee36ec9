// Solves a diffusion problem on a 3-D grid by conjugate gradients, in plain CUDA. Its eight arrays take 4
// GiB, in an allocation each or all in one. Sums have a fixed order, so every run gives the same bits.
// bench/paging.py runs it, and describes what it prints.
//
//     bench_conjugate_gradients separate|one WARM_STEPS TIMED_STEPS

#include <cuda_runtime.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <string>

namespace {

constexpr unsigned row = 512;
constexpr unsigned plane = row * row;
constexpr unsigned cells = plane * 256;
constexpr std::size_t array_bytes = cells * sizeof(double);
constexpr std::size_t array_count = 8;
constexpr unsigned blocks = 2048;
constexpr unsigned threads = 256;
constexpr unsigned all_threads = blocks * threads;
constexpr int iterations_per_step = 2;

/// It is symmetric, so it holds only what couples each cell to the next one along each axis.
struct Matrix {
  double* diagonal;
  double* along_x;
  double* along_y;
  double* along_z;
};

struct Sums {
  double of_block[blocks];
  double residual;
  double old_residual;
  double curvature;
  unsigned long long checksum;
};

__device__ unsigned first_cell() { return (blockIdx.x * threads) + threadIdx.x; }

/// Returns a number from 0 to 1.
__device__ double noise(unsigned cell, unsigned seed) {
  return ((cell * 2654435761U * (cell ^ seed)) >> 8U) / 16777216.0;
}

/// All threads of the block must call it.
__device__ double sum_in_block(double value) {
  __shared__ double values[threads];
  values[threadIdx.x] = value;
  for (unsigned half = threads / 2; half != 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) values[threadIdx.x] += values[threadIdx.x + half];
  }
  __syncthreads();
  return values[0];
}

__device__ void store_sum(double value, Sums* sums) {
  const double sum = sum_in_block(value);
  if (threadIdx.x == 0) sums->of_block[blockIdx.x] = sum;
}

__global__ void finish_sum(const Sums* sums, double* total) {
  double value = 0;
  for (unsigned block = threadIdx.x; block < blocks; block += threads) value += sums->of_block[block];
  const double sum = sum_in_block(value);
  if (threadIdx.x == 0) *total = sum;
}

__global__ void set_up(Matrix matrix, double* solution, double* residual, double* direction, Sums* sums) {
  double squares = 0;
  for (unsigned cell = first_cell(); cell < cells; cell += all_threads) {
    matrix.diagonal[cell] = 6 + noise(cell, 1);
    matrix.along_x[cell] = noise(cell, 2);
    matrix.along_y[cell] = noise(cell, 3);
    matrix.along_z[cell] = noise(cell, 4);
    const double source = noise(cell, 5);
    solution[cell] = 0;
    residual[cell] = direction[cell] = source;
    squares += source * source;
  }
  store_sum(squares, sums);
}

__device__ double from_neighbours(const double* along, const double* values, unsigned cell, unsigned stride) {
  return (cell >= stride ? along[cell - stride] * values[cell - stride] : 0) +
         (cell + stride < cells ? along[cell] * values[cell + stride] : 0);
}

__global__ void multiply(Matrix matrix, const double* direction, double* product, Sums* sums) {
  double curvature = 0;
  for (unsigned cell = first_cell(); cell < cells; cell += all_threads) {
    const double value = (matrix.diagonal[cell] * direction[cell]) -
                         from_neighbours(matrix.along_x, direction, cell, 1) -
                         from_neighbours(matrix.along_y, direction, cell, row) -
                         from_neighbours(matrix.along_z, direction, cell, plane);
    product[cell] = value;
    curvature += value * direction[cell];
  }
  store_sum(curvature, sums);
}

__global__ void advance(double* solution, double* residual, const double* direction, const double* product,
                        Sums* sums) {
  const double length = sums->residual / sums->curvature;
  double squares = 0;
  for (unsigned cell = first_cell(); cell < cells; cell += all_threads) {
    solution[cell] += length * direction[cell];
    const double rest = residual[cell] - (length * product[cell]);
    residual[cell] = rest;
    squares += rest * rest;
  }
  store_sum(squares, sums);
  if (first_cell() == 0) sums->old_residual = sums->residual;
}

__global__ void turn(double* direction, const double* residual, const Sums* sums) {
  const double share = sums->residual / sums->old_residual;
  for (unsigned cell = first_cell(); cell < cells; cell += all_threads) {
    direction[cell] = residual[cell] + (share * direction[cell]);
  }
}

__global__ void add_bits(const double* values, Sums* sums) {
  unsigned long long bits = 0;
  for (unsigned cell = first_cell(); cell < cells; cell += all_threads) {
    bits += static_cast<unsigned long long>(__double_as_longlong(values[cell]));
  }
  atomicAdd(&sums->checksum, bits);
}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
  std::exit(1);
}

template <class T>
T* allocate(std::size_t bytes) {
  T* block = nullptr;
  check(cudaMalloc(&block, bytes));
  return block;
}

template <class T>
T download(const T* on_device) {
  T value{};
  check(cudaGetLastError());
  check(cudaMemcpy(&value, on_device, sizeof value, cudaMemcpyDeviceToHost));
  return value;
}

void wait_for_turn() {
  std::puts("ready");
  if (std::string line; !std::getline(std::cin, line)) std::exit(1);
}

}  // namespace

int main(int count, char** arguments) {
  const std::string layout = count == 4 ? arguments[1] : "";
  if (layout != "separate" && layout != "one") {
    std::fputs("Usage: bench_conjugate_gradients separate|one WARM_STEPS TIMED_STEPS\n", stderr);
    return 2;
  }
  const int warm_steps = std::stoi(arguments[2]);
  const int steps = warm_steps + std::stoi(arguments[3]);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  wait_for_turn();

  auto* const sums = allocate<Sums>(sizeof(Sums));
  double* const whole = layout == "one" ? allocate<double>(array_count * array_bytes) : nullptr;
  const auto array = [&](std::size_t index) {
    return whole != nullptr ? whole + (index * cells) : allocate<double>(array_bytes);
  };
  const Matrix matrix{array(0), array(1), array(2), array(3)};
  double* const solution = array(4);
  double* const residual = array(5);
  double* const direction = array(6);
  double* const product = array(7);
  check(cudaMemset(sums, 0, sizeof(Sums)));
  set_up<<<blocks, threads>>>(matrix, solution, residual, direction, sums);
  finish_sum<<<1, threads>>>(sums, &sums->residual);

  for (int step = 0; step < steps; ++step) {
    if (step == warm_steps) wait_for_turn();
    const auto start = std::chrono::steady_clock::now();
    for (int iteration = 0; iteration < iterations_per_step; ++iteration) {
      multiply<<<blocks, threads>>>(matrix, direction, product, sums);
      finish_sum<<<1, threads>>>(sums, &sums->curvature);
      advance<<<blocks, threads>>>(solution, residual, direction, product, sums);
      finish_sum<<<1, threads>>>(sums, &sums->residual);
      turn<<<blocks, threads>>>(direction, residual, sums);
    }
    const double result = download(&sums->residual);
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    std::printf("step %.6f %zu %a\n", seconds.count(), array_count * array_bytes, result);
  }
  add_bits<<<blocks, threads>>>(solution, sums);
  std::printf("end %llu\n", download(&sums->checksum));
}
