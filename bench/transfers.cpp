// Copies and shared-address memory on cuda:0, against the CUDA runtime's own calls. Prints a Markdown table.

#include <cuda_runtime_api.h>

#include <cstring>
#include <numeric>
#include <plimsoll/cuda.hpp>
#include <random>

#include "cuda_streams.hpp"
#include "harness.hpp"
#include "stream_kernel.hpp"

namespace {

namespace pl = plimsoll;
using namespace pl::literals;
using bench::check;

constexpr std::size_t large_bytes = 1_GiB;

class Contest {
 public:
  explicit Contest(const pl::Stream& stream) : stream_{stream} {
    std::printf("| On %s | Plimsoll, GB/s | Peer | Peer, GB/s | Ratio |\n|---|---|---|---|---|\n",
                stream.device().info().product.c_str());
  }

  /// The medians of nine turns each, after one to warm up. A turn ends when the stream has run.
  template <class Ours, class Theirs>
  void run(const char* name, std::size_t bytes, Ours ours, const char* peer, Theirs theirs) const {
    std::vector<double> our_rates;
    std::vector<double> their_rates;
    for (int turn = 0; turn < 10; ++turn) {
      our_rates.push_back(rate_of(bytes, ours));
      their_rates.push_back(rate_of(bytes, theirs));
    }
    const auto median = [](std::vector<double>& rates) {
      std::sort(rates.begin() + 1, rates.end());
      return rates[rates.size() / 2];
    };
    const double our_rate = median(our_rates);
    const double their_rate = median(their_rates);
    std::printf("| %s | %.1f | %s | %.1f | %.2f |\n", name, our_rate, peer, their_rate,
                our_rate / their_rate);
  }

 private:
  template <class Work>
  [[nodiscard]] double rate_of(std::size_t bytes, Work& work) const {
    return static_cast<double>(bytes) / 1e9 / bench::seconds_of([&] {
             work();
             check(cudaStreamSynchronize(pl::cuda::native(stream_)));
           });
  }

  pl::Stream stream_;
};

void measure_contiguous(const Contest& contest, const pl::Stream& stream, char* device, char* pinned,
                        char* pageable) {
  const auto race = [&](const char* name, char* to, char* from, std::size_t bytes) {
    const bool is_pageable = to == pageable || from == pageable;
    contest.run(
        name, bytes, [&] { stream.copy(to, from, bytes); },
        is_pageable ? "`cudaMemcpy`" : "`cudaMemcpyAsync`",
        [&] {
          if (!is_pageable) {
            check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, pl::cuda::native(stream)));
            return;
          }
          check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
          check(cudaStreamSynchronize(nullptr));
        });
  };
  race("1 GiB from pageable memory", device, pageable, large_bytes);
  race("1 GiB to pageable memory", pageable, device, large_bytes);
  race("16 MiB from pageable memory", device, pageable, 16_MiB);
  race("1 MiB from pageable memory", device, pageable, 1_MiB);
  race("1 GiB from pinned memory", device, pinned, large_bytes);
  race("1 GiB to pinned memory", pinned, device, large_bytes);
  race("1 MiB from pinned memory", device, pinned, 1_MiB);
}

void measure_pieces(const Contest& contest, const pl::Stream& stream, char* device, char* pinned,
                    char* pageable) {
  constexpr std::size_t count = 10'000;
  constexpr std::size_t piece_bytes = 4_KiB;
  std::vector<std::size_t> slots(large_bytes / piece_bytes);
  std::iota(slots.begin(), slots.end(), 0);
  std::ranges::shuffle(slots, std::mt19937{1});
  const auto race = [&](const char* name, char* to, char* from) {
    const auto target = [&](std::size_t index) { return to + (slots[index] * piece_bytes); };
    const auto source = [&](std::size_t index) { return from + (slots[count + index] * piece_bytes); };
    std::vector<pl::Piece> pieces;
    pieces.reserve(count);
    for (std::size_t index = 0; index < count; ++index)
      pieces.push_back({target(index), source(index), piece_bytes});
    contest.run(
        name, count * piece_bytes, [&] { stream.copy(pieces); }, "`cudaMemcpyAsync` each",
        [&] {
          for (std::size_t index = 0; index < count; ++index) {
            check(cudaMemcpyAsync(target(index), source(index), piece_bytes, cudaMemcpyDefault,
                                  pl::cuda::native(stream)));
          }
        });
  };
  race("10,000 pieces of 4 KiB from pinned memory", device, pinned);
  race("The same to pinned memory", pinned, device);
  race("The same from pageable memory", device, pageable);
  race("The same within the device", device, device);
}

void measure_shared(const Contest& contest, const pl::Stream& stream) {
  constexpr int sweeps = 10;
  const pl::SharedRange range{large_bytes, {}, {.own_pages = stream.device()}};
  void* ordinary = nullptr;
  check(cudaMalloc(&ordinary, large_bytes));
  const std::shared_ptr<void> owner{ordinary, cudaFree};
  const auto sweep = [&](void* memory) {
    return [&, memory] {
      for (int round = 0; round < sweeps; ++round)
        check(bench::increment_all(memory, large_bytes, pl::cuda::native(stream)));
    };
  };
  contest.run("A kernel on a shared range with its own pages", 2 * large_bytes * sweeps, sweep(range.data()),
              "On `cudaMalloc` memory", sweep(ordinary));
}

}  // namespace

int main() try {
  const pl::Device gpu = pl::Device::open("cuda:0");
  const pl::Stream stream = gpu.make_stream();
  pl::Array<char> device{gpu, large_bytes, stream};
  pl::Array<char> pinned{gpu, large_bytes, stream, {.kind = pl::MemoryKind::pinned}};
  std::vector<char> pageable(large_bytes, 1);
  const Contest contest{stream};
  measure_contiguous(contest, stream, device.data(), pinned.data(), pageable.data());
  measure_pieces(contest, stream, device.data(), pinned.data(), pageable.data());
  measure_shared(contest, stream);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
