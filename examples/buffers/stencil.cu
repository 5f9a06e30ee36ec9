// A three-point stencil over twice the GPU memory that it may use. The grid is cut into tiles, which spill
// themselves.

#include <iostream>
#include <plimsoll/cuda.hpp>
#include <vector>

namespace pl = plimsoll;
using namespace pl::literals;

constexpr std::size_t tile_cells = 2 << 20;
constexpr std::size_t tile_count = 32;
constexpr int steps = 4;

__global__ void smooth(unsigned* next, const unsigned* left, const unsigned* cells, const unsigned* right) {
  const std::size_t at = blockIdx.x * blockDim.x + threadIdx.x;
  next[at] =
      (at == 0 ? *left : cells[at - 1]) + 2 * cells[at] + (at == tile_cells - 1 ? *right : cells[at + 1]);
}

int main() {
  // Two grids of 256 MiB each.
  const pl::Device gpu = pl::Device::open("cuda:0", {.budget = 256_MiB});
  gpu.set_spilling(true);
  const pl::Stream stream = gpu.make_stream();

  std::vector<unsigned> reference(tile_count * tile_cells);
  for (std::size_t at = 0; at < reference.size(); ++at) reference[at] = static_cast<unsigned>(at * at % 1009);
  std::vector<pl::Buffer<unsigned>> now, next;
  for (std::size_t tile = 0; tile < tile_count; ++tile) {
    now.push_back(
        pl::Buffer<unsigned>::copy_of(&reference[tile * tile_cells], tile_cells, {.label = "grid"}));
    next.push_back(pl::Buffer<unsigned>::uninitialized(tile_cells, stream, {.label = "grid"}));
  }

  for (int step = 0; step < steps; ++step, std::swap(now, next)) {
    for (std::size_t tile = 0; tile < tile_count; ++tile) {
      const auto left = now[(tile + tile_count - 1) % tile_count].read(stream, {tile_cells - 1});
      const auto cells = now[tile].read(stream);
      const auto right = now[(tile + 1) % tile_count].read(stream, {0, 1});
      const auto result = next[tile].write(stream);
      smooth<<<tile_cells / 256, 256, 0, pl::cuda::native(stream)>>>(result.data(), left.data(), cells.data(),
                                                                     right.data());
    }
  }

  for (int step = 0; step < steps; ++step) {
    const std::vector<unsigned> old = reference;
    const std::size_t count = old.size();
    for (std::size_t at = 0; at < count; ++at)
      reference[at] = old[(at + count - 1) % count] + 2 * old[at] + old[(at + 1) % count];
  }
  bool is_right = true;
  for (std::size_t tile = 0; tile < tile_count; ++tile) {
    const auto view = now[tile].read_host();
    is_right = is_right && std::equal(view.begin(), view.end(), &reference[tile * tile_cells]);
  }
  const pl::Statistics statistics = gpu.statistics();
  std::cout << (is_right ? "right" : "WRONG") << "; peak held " << pl::format_size(statistics.peak_held_bytes)
            << ", spilled " << pl::format_size(statistics.spilled_bytes) << '\n';
  return is_right ? 0 : 1;
}
