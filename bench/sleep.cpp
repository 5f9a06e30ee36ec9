// Sleep and wake on cuda:0, beside a pinned copy. Prints a Markdown table, and fails if the contents or a
// captured graph did not survive. The one argument is the size in GiB, which is 16 without it.

#include <cuda_runtime_api.h>

#include <plimsoll/cuda.hpp>
#include <plimsoll/plimsoll.hpp>

#include "cuda_streams.hpp"
#include "harness.hpp"
#include "stream_kernel.hpp"

namespace {

namespace pl = plimsoll;
using namespace pl::literals;
using bench::check;
using Words = pl::Array<std::uint32_t>;

/// Neither is a multiple of a page, so that the two labels share pages.
constexpr std::size_t weight_bytes = 255_MiB;
constexpr std::size_t neighbour_bytes = 5_MiB;
constexpr std::size_t sample_words = 1_MiB / sizeof(std::uint32_t);

/// Weights that were allocated between other blocks, and a graph that adds one to each of their words.
class Model {
 public:
  Model(const pl::Stream& stream, std::size_t bytes) : stream_{stream} {
    while (this->bytes() < bytes) {
      weights_.emplace_back(stream.device(), weight_bytes / sizeof(std::uint32_t), stream,
                            pl::AllocateOptions{.label = "weights"});
      neighbours_.emplace_back(stream.device(), neighbour_bytes, stream);
    }
    for_each_sample([&](std::uint32_t* sample, std::uint32_t index) {
      stream_.fill(sample, first_value(index), sample_words);
    });
    cudaGraph_t graph = nullptr;
    check(cudaStreamBeginCapture(native(), cudaStreamCaptureModeGlobal));
    for (Words& weight : weights_) check(bench::increment_all(weight.data(), weight_bytes, native()));
    check(cudaStreamEndCapture(native(), &graph));
    check(cudaGraphInstantiate(&step_, graph, 0));
    check(cudaGraphDestroy(graph));
    stream_.synchronize();
  }
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model() { cudaGraphExecDestroy(step_); }

  [[nodiscard]] std::size_t bytes() const noexcept { return weights_.size() * weight_bytes; }

  /// It reads the last word of each MiB.
  void step_and_check() {
    check(cudaGraphLaunch(step_, native()));
    ++steps_;
    std::vector<std::uint32_t> found(bytes() / 1_MiB);
    std::vector<pl::Piece> pieces;
    for_each_sample([&](const std::uint32_t* sample, std::uint32_t index) {
      pieces.push_back({&found[index], sample + sample_words - 1, sizeof(*sample)});
    });
    stream_.copy(pieces);
    stream_.synchronize();
    for (std::uint32_t index = 0; index < found.size(); ++index) {
      if (found[index] != first_value(index) + steps_) throw std::runtime_error{"the contents have changed"};
    }
  }

 private:
  [[nodiscard]] cudaStream_t native() const { return pl::cuda::native(stream_); }

  static std::uint32_t first_value(std::uint32_t index) noexcept { return index % 251 * 0x01010101U; }

  template <class Visit>
  void for_each_sample(Visit visit) {
    std::uint32_t index = 0;
    for (Words& weight : weights_) {
      for (std::size_t word = 0; word < weight.size(); word += sample_words)
        visit(weight.data() + word, index++);
    }
  }

  pl::Stream stream_;
  std::vector<Words> weights_;
  std::vector<pl::Array<char>> neighbours_;
  cudaGraphExec_t step_ = nullptr;
  std::uint32_t steps_ = 0;
};

template <class Work>
double rate_of(std::size_t bytes, Work work) {
  return static_cast<double>(bytes) / 1e9 / bench::seconds_of(work);
}

/// Returns the rates from the device and to it. The memory is CUDA's own, so Plimsoll cannot reuse it.
std::pair<double, double> rates_of_pinned_copies() {
  constexpr std::size_t bytes = 512_MiB;
  void* on_device = nullptr;
  void* pinned = nullptr;
  check(cudaMalloc(&on_device, bytes));
  const std::shared_ptr<void> device_owner{on_device, cudaFree};
  check(cudaMallocHost(&pinned, bytes));
  const std::shared_ptr<void> pinned_owner{pinned, cudaFreeHost};
  const auto measure = [&](void* to, const void* from) {
    return bench::median_of(
        5, [&] { return rate_of(bytes, [&] { check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault)); }); });
  };
  return {measure(pinned, on_device), measure(on_device, pinned)};
}

std::size_t free_bytes_of_card() {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total));
  return free;
}

}  // namespace

int main(int count, char** arguments) try {
  const pl::Device gpu = pl::Device::open("cuda:0");
  Model model{gpu.make_stream(), (count > 1 ? std::stoul(arguments[1]) : 16) * 1_GiB};
  const auto [down_rate, up_rate] = rates_of_pinned_copies();
  std::printf("%s on %s. A pinned copy takes %.1f GB/s from the device, and %.1f to it.\n\n",
              pl::format_size(model.bytes()).c_str(), gpu.info().product.c_str(), down_rate, up_rate);
  std::printf(
      "| Round | Sleep, GB/s | Of a pinned copy | Wake, GB/s | Of a pinned copy | Given back |\n"
      "|---|---|---|---|---|---|\n");
  for (int round = 1; round <= 3; ++round) {
    const std::size_t free_bytes = free_bytes_of_card();
    const double sleep_rate = rate_of(model.bytes(), [&] { gpu.sleep({.label = "weights"}); });
    const auto given_bytes = static_cast<double>(free_bytes_of_card()) - static_cast<double>(free_bytes);
    const double wake_rate = rate_of(model.bytes(), [&] { gpu.wake({.label = "weights"}); });
    model.step_and_check();
    std::printf("| %d | %.1f | %.0f%% | %.1f | %.0f%% | %.1f%% |\n", round, sleep_rate,
                100 * sleep_rate / down_rate, wake_rate, 100 * wake_rate / up_rate,
                100 * given_bytes / static_cast<double>(model.bytes()));
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
