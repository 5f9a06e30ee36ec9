// Usage: bench_sycl_fft_loop COUNT
// Submits COUNT of oneMKL's real FFTs of 1,024 points and waits only at the end. It knows nothing of
// Plimsoll: it is the unchanged program that `plimsoll run` must explain and cure.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <oneapi/mkl/dft.hpp>
#include <string>

#include "process_status.hpp"

namespace {

void transform_repeatedly(std::size_t count) {
  namespace dft = oneapi::mkl::dft;
  constexpr std::int64_t points = 1024;
  sycl::queue queue{sycl::property::queue::in_order{}};
  auto* signal = sycl::malloc_shared<float>(points, queue);
  auto* spectrum = sycl::malloc_shared<float>(points + 2, queue);
  std::fill_n(signal, points, 1.0F);
  dft::descriptor<dft::precision::SINGLE, dft::domain::REAL> plan{points};
  plan.set_value(dft::config_param::PLACEMENT, dft::config_value::NOT_INPLACE);
  plan.commit(queue);
  dft::compute_forward(plan, signal, spectrum).wait();
  spectrum[0] = 0;

  std::ofstream{"/proc/self/clear_refs"} << 5;  // Forgets the peak of the set-up.
  const std::size_t resident_before = bench::status_bytes("VmRSS:");
  const auto start = std::chrono::steady_clock::now();
  for (std::size_t index = 0; index < count; ++index) dft::compute_forward(plan, signal, spectrum);
  queue.wait();
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  const std::size_t growth = std::max(bench::status_bytes("VmHWM:"), resident_before) - resident_before;

  if (spectrum[0] != static_cast<float>(points)) throw std::runtime_error{"the transform is wrong"};
  sycl::free(signal, queue);
  sycl::free(spectrum, queue);
  std::printf("{\"transforms\":%zu,\"seconds\":%f,\"growth_bytes\":%zu}\n", count, time.count(), growth);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 2) throw std::invalid_argument{"usage: bench_sycl_fft_loop COUNT"};
    transform_repeatedly(std::stoul(argv[1]));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
