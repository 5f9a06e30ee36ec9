// The fit without page mapping, on the device that PLIMSOLL_DEVICE selects. Prints a Markdown table.

#include <cmath>

#include "plimsoll_heap.hpp"

int main(int argc, char** argv) try {
  if (argc < 2) throw std::runtime_error{"name the traces"};
  const plimsoll::Device device = plimsoll::Device::open("auto", {.map_pages = false});
  std::printf("| On %s | Least budget over peak live | Driver allocations, %% of requests |\n|---|---|---|\n",
              device.info().product.c_str());
  double least_logs = 0;
  double share_logs = 0;
  for (const std::filesystem::path path : std::span{argv + 1, argv + argc}) {
    const bench::Workload workload = plimsoll::detail::load_workload(path);
    const double least = bench::least_ratio<bench::OwnStreams>(workload);
    device.trim({.wait = true});
    const std::uint64_t before = device.statistics().mapping_calls;
    bench::Player<bench::OwnStreams>{workload, least}.pass();
    device.trim({.wait = true});
    // With all of it given back, half of the calls were allocations.
    const double allocations = static_cast<double>(device.statistics().mapping_calls - before) / 2;
    const auto requests = std::ranges::count(workload.steps, bench::Workload::Step::Action::allocate,
                                             &bench::Workload::Step::action);
    const double share = 100 * allocations / static_cast<double>(requests);
    std::printf("| %s | %.3f | %.1f |\n", path.stem().stem().c_str(), least, share);
    least_logs += std::log(least);
    share_logs += std::log(share);
  }
  std::printf("| geometric mean | %.3f | %.1f |\n", std::exp(least_logs / (argc - 1)),
              std::exp(share_logs / (argc - 1)));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
