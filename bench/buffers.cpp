// Buffers on cuda:0. Prints a Markdown table.

#include <cuda_runtime_api.h>

#include <plimsoll/cuda.hpp>
#include <set>

#include "cuda_streams.hpp"
#include "harness.hpp"
#include "stream_kernel.hpp"

namespace {

namespace pl = plimsoll;
using namespace pl::literals;
using bench::check;

constexpr std::size_t tile_bytes = 64_MiB;
constexpr std::size_t tile_count = 64;
constexpr std::size_t passes = 4;

void print(const char* measure, double ours, const char* peer, double theirs, const char* target) {
  std::printf("| %s | %.4g | %s | %.4g | %.3f | %s |\n", measure, ours, peer, theirs, ours / theirs, target);
}

template <class Work>
double timed(const pl::Stream& stream, Work work) {
  return bench::seconds_of([&] {
    work();
    stream.synchronize();
  });
}

void measure_views(const pl::Stream& stream) {
  constexpr int count = 20'000;
  auto buffer = pl::Buffer<char>::uninitialized(4_KiB, stream);
  const auto nanoseconds_of = [&](auto step) {
    return bench::median_of(5,
                            [&] {
                              return timed(stream, [&] {
                                for (int round = 0; round < count; ++round) step();
                              });
                            }) *
           1e9 / count;
  };
  print("Opening and closing a view, ns", nanoseconds_of([&] { std::ignore = buffer.read_write(stream); }),
        "An empty kernel", nanoseconds_of([&] { check(bench::launch_nothing(pl::cuda::native(stream))); }),
        "≤ 0.10");
}

void measure_first_read(const pl::Stream& stream) {
  std::vector<float> values(1_GiB / sizeof(float), 1.0F);
  const auto ours = [&](bool keeps_staging) {
    return bench::median_of(5, [&] {
      stream.device().trim({.keep_bytes = keeps_staging ? 1U : 0U, .wait = true});
      pl::Buffer<float> buffer;
      const double seconds = timed(stream, [&] {
        buffer = pl::Buffer{std::move(values)};
        check(bench::increment_all(buffer.read_write(stream).data(), 4_KiB, pl::cuda::native(stream)));
      });
      values = buffer.take_vector();
      return seconds;
    });
  };
  const double theirs = bench::median_of(5, [&] {
    std::shared_ptr<void> vector;
    return timed(stream, [&] {
      vector = bench::make_device_vector(values);
      check(bench::increment_all(vector.get(), 4_KiB, pl::cuda::native(stream)));
    });
  });
  print("From a 1 GiB vector to a kernel's first read, no device memory cached, ms", ours(true) * 1e3,
        "`thrust::device_vector`", theirs * 1e3, "≤ 0.333");
  print("The same, with no pinned staging memory cached either, ms", ours(false) * 1e3, "The same",
        theirs * 1e3, "≤ 0.333");
}

/// Belady's rule on the same sweeps, the first of which are not counted.
std::size_t optimal_misses(std::size_t room, std::size_t uncounted_passes) {
  std::set<std::size_t> next_uses;
  std::size_t misses = 0;
  for (std::size_t now = 0; now < (uncounted_passes + passes) * tile_count; ++now) {
    if (next_uses.erase(now) == 0) {
      if (next_uses.size() == room) next_uses.erase(std::prev(next_uses.end()));
      if (now >= uncounted_passes * tile_count) ++misses;
    }
    next_uses.insert(now + tile_count);
  }
  return misses;
}

double slower_pinned_seconds_per_byte(const pl::Stream& stream) {
  pl::Array<char> device{stream.device(), 1_GiB, stream};
  pl::Array<char> pinned{stream.device(), 1_GiB, stream, {.kind = pl::MemoryKind::pinned}};
  const auto time = [&](char* to, const char* from) {
    return bench::median_of(5, [&] {
      return timed(stream, [&] {
        check(cudaMemcpyAsync(to, from, 1_GiB, cudaMemcpyDefault, pl::cuda::native(stream)));
      });
    });
  };
  return std::max(time(device.data(), pinned.data()), time(pinned.data(), device.data())) / 1_GiB;
}

/// What the link itself makes of an upload and a download at once, for comparison.
double duplex_seconds_per_byte(const pl::Stream& stream) {
  const pl::Stream other = stream.device().make_stream();
  pl::Array<char> device{stream.device(), 2_GiB, stream};
  pl::Array<char> pinned{stream.device(), 2_GiB, stream, {.kind = pl::MemoryKind::pinned}};
  stream.synchronize();
  return bench::median_of(5,
                          [&] {
                            return timed(stream, [&] {
                              check(cudaMemcpyAsync(device.data(), pinned.data(), 1_GiB, cudaMemcpyDefault,
                                                    pl::cuda::native(stream)));
                              check(cudaMemcpyAsync(pinned.data() + 1_GiB, device.data() + 1_GiB, 1_GiB,
                                                    cudaMemcpyDefault, pl::cuda::native(other)));
                              other.synchronize();
                            });
                          }) /
         1_GiB;
}

void measure_sweeps(const pl::Stream& stream) {
  const pl::Device gpu = stream.device();
  const double seconds_per_byte = slower_pinned_seconds_per_byte(stream);
  const double duplex = duplex_seconds_per_byte(stream);
  std::vector<pl::Buffer<char>> tiles(tile_count);
  for (auto& tile : tiles) tile = pl::Buffer<char>::uninitialized(tile_bytes, stream);
  const auto sweep = [&] {
    for (std::size_t turn = 0; turn < passes * tile_count; ++turn) {
      check(bench::increment_all(tiles[turn % tile_count].read_write(stream).data(), tile_bytes,
                                 pl::cuda::native(stream)));
    }
  };
  const auto moved_bytes = [&] {
    double bytes = 0;
    for (const auto& tile : tiles) bytes += static_cast<double>(tile.statistics().moved_bytes);
    return bytes;
  };
  {
    pl::Array<char> raw{gpu, tile_count * tile_bytes, stream};
    const auto sweep_raw = [&] {
      for (std::size_t turn = 0; turn < passes * tile_count; ++turn) {
        check(bench::increment_all(raw.data() + (turn % tile_count * tile_bytes), tile_bytes,
                                   pl::cuda::native(stream)));
      }
    };
    const double theirs = bench::median_of(9, [&] { return timed(stream, sweep_raw); });
    print("Four sweeps over 64 buffers of 64 MiB that fit, ms",
          bench::median_of(9, [&] { return timed(stream, sweep); }) * 1e3, "Raw pointers", theirs * 1e3,
          "≤ 1.02");
  }

  gpu.set_spilling(true, {.notice = false});
  gpu.set_budget(tile_count / 2 * tile_bytes);
  timed(stream, sweep);
  timed(stream, sweep);
  const double before = moved_bytes();
  const double seconds = timed(stream, sweep);
  const auto one_way_bytes = static_cast<double>(optimal_misses(tile_count / 2, 2 * passes) * tile_bytes);
  print("The same under half that budget, GiB moved", (moved_bytes() - before) / 1_GiB, "The optimal policy",
        2 * one_way_bytes / 1_GiB, "≤ 1.10");
  print("The same, ms", seconds * 1e3, "Its bytes in the slower direction, pinned",
        one_way_bytes * seconds_per_byte * 1e3, "≤ 1.25");
  print("The same, ms", seconds * 1e3, "Its bytes both ways at once, pinned", one_way_bytes * duplex * 1e3,
        "");
}

}  // namespace

int main() try {
  const pl::Stream stream = pl::Device::open("cuda:0").make_stream();
  std::printf("| On %s | Plimsoll | Peer | Its figure | Ratio | Target |\n|---|---|---|---|---|---|\n",
              stream.device().info().product.c_str());
  measure_views(stream);
  measure_first_read(stream);
  measure_sweeps(stream);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
