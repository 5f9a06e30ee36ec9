// Buffers pass between the OpenCL devices that are named, each of which may hold only half of them.
//
//   example_two_vendors opencl:0 opencl:1

#include <algorithm>
#include <iostream>
#include <vector>

#include "../opencl_kernel.hpp"

namespace pl = plimsoll;
using namespace pl::literals;

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 4) throw std::runtime_error{"name one to three OpenCL devices"};
  std::vector<pl::Buffer<int>> buffers(16);
  for (auto& buffer : buffers) buffer = pl::Buffer{std::vector<int>(1_MiB)};

  int expected = 0;
  for (int round = 0; round < 2; ++round) {
    for (int digit = 1; digit < argc; ++digit) {
      const pl::Device device = pl::Device::open(argv[digit], {.budget = 32_MiB});
      device.set_spilling(true, {.notice = false});
      const pl::Stream stream = device.make_stream();
      const OpenClKernel append{
          stream,
          "kernel void run(global int* x, int digit) { x += get_global_id(0); *x = 10 * *x + digit; }"};
      for (auto& buffer : buffers) append.launch(buffer.size(), buffer.read_write(stream), digit);
      expected = (10 * expected) + digit;
      std::cout << device.info().product << ": " << device.statistics().spills << " spills so far\n";
    }
  }

  const bool is_right = std::ranges::all_of(
      buffers, [&](const auto& buffer) { return std::ranges::count(buffer.read_host(), expected) == 1_MiB; });
  std::cout << (is_right ? "every" : "NOT every") << " value is " << expected << '\n';
  return is_right ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
