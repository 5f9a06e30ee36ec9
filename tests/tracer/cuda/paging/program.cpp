//     run_paging_program SCENARIO
//     run_paging_program random|faulty|sharing SEED [SECONDS]
//
// With SECONDS it is a soak test, for `plimsoll run --budget 28MiB --overflow host`.

#include <string>

#include "tracer/cuda/paging/program.hpp"

namespace plimsoll::test {

Kernels::Kernels() {
  check(cuModuleLoadData(&module, kernels::source));
  check(cuModuleGetFunction(&mixing, module, "mix"));
  check(cuModuleGetFunction(&hidden_mixing, module, "mix_hidden"));
  check(cuModuleGetFunction(&waiting, module, "wait_for_host"));
}

SimulatedGpu* simulated_gpu(cu::Device device) {
  SimulatedGpu* gpu = nullptr;
  if (const CudaExtras extras; extras.stand_in_gpu != nullptr) check(extras.stand_in_gpu(device, &gpu));
  return gpu;
}

}  // namespace plimsoll::test

int main(int count, char** arguments) {
  using namespace plimsoll::test;
  expect(count >= 2);
  const std::chrono::seconds least_time{count > 3 ? std::stoi(arguments[3]) : 0};
  // The child waits for as long as its parent runs, and ends with it.
  if (std::string_view{arguments[1]} != "child") alarm(240 + static_cast<unsigned>(least_time.count()));
  check(cuInit(0));
  use_device(0);
  const std::string_view name = arguments[1];
  if (count >= 3) {
    compute_at_random(
        {static_cast<unsigned>(std::stoul(arguments[2])), name == "faulty", name == "sharing", least_time});
  } else if (name == "child") {
    mix_into_shared_block();
  } else {
    BudgetScenarios scenarios = gate_scenarios();
    scenarios.merge(route_scenarios());
    scenarios.at(name)();
  }

  SimulatedGpu* gpu = simulated_gpu();
  if (gpu == nullptr) return 0;
  const std::vector<std::string> violations = gpu->take_violations();
  for (const std::string& violation : violations) std::fprintf(stderr, "%s\n", violation.c_str());
  std::printf("peak %zu\n", gpu->take_peak_bytes() / mebibyte);
  return violations.empty() ? 0 : 1;
}
