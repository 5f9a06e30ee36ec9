// Builds a linked list on the host, and has each device that is named walk and update it through the same
// pointers.
//
//   example_linked_list opencl:0 opencl:1
//   example_linked_list cuda:0 opencl:0

#include <algorithm>
#include <iostream>
#include <numeric>
#include <random>
#include <stdexcept>
#include <vector>

#include "../opencl_kernel.hpp"
#include "node.hpp"

namespace {

namespace pl = plimsoll;

constexpr std::size_t node_count = 10'000;

const char* const walk_source = R"(
    typedef struct Node { global struct Node* next; long value; } Node;
    kernel void run(global void* head, int digit) {
      for (global Node* node = head; node; node = node->next) node->value = 10 * node->value + digit;
    })";

/// The first node is the head. The others follow in a random order.
Node* build_list(void* memory) {
  auto* nodes = static_cast<Node*>(memory);
  std::vector<std::size_t> order(node_count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin() + 1, order.end(), std::mt19937{1});
  for (std::size_t place = 0; place < node_count; ++place) {
    nodes[order[place]] = {place + 1 < node_count ? &nodes[order[place + 1]] : nullptr,
                           static_cast<std::int64_t>(place)};
  }
  return nodes;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 10) throw std::runtime_error{"name one to nine CUDA or OpenCL devices"};
  std::vector<pl::Device> devices;
  pl::SharedRangeOptions options;
  for (int index = 1; index < argc; ++index) {
    const pl::Device& device = devices.emplace_back(pl::Device::open(argv[index]));
    if (device.info().name == "cuda:0") options.own_pages = device;
  }
  const pl::SharedRange range{node_count * sizeof(Node), devices, options};
  Node* head = build_list(range.data());

  // Each device's stream waits for the one before. The host waits only at the end.
  pl::Stream last = devices.front().default_stream();
  std::int64_t scale = 1;
  std::int64_t digits = 0;
  for (int digit = 1; digit < argc; ++digit) {
    const pl::Device& device = devices[static_cast<std::size_t>(digit) - 1];
    const pl::Stream stream = device.make_stream();
    stream.wait_for(last);
    if (device == options.own_pages) {
#ifdef WITH_CUDA
      range.move_to_device(stream);
      append_digit_with_cuda(stream, head, digit);
      range.move_to_host(stream);
#else
      throw std::runtime_error{"this example was built without nvcc"};
#endif
    } else {
      OpenClKernel{stream, walk_source}.launch(1, head, digit);
    }
    std::cout << device.info().name << " (" << device.info().vendor << ") appends " << digit << '\n';
    last = stream;
    scale *= 10;
    digits = (10 * digits) + digit;
  }
  last.synchronize();

  std::int64_t place = 0;
  for (const Node* node = head; node != nullptr && node->value == (place * scale) + digits; node = node->next)
    ++place;
  std::cout << place << " of " << node_count << " nodes end in " << digits << '\n';
  return place == node_count ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
