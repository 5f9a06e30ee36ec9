// Usage: bench_interfaces DEVICE SECONDS [PATTERN]
// The compiled part of interfaces.py. For each case whose name has PATTERN, it prints the interface, the
// name, the peer and the seconds of both sides, with tabs between them.

#include <fmt/format.h>

#include <cstring>

#include "../harness.hpp"
#include "race.hpp"

namespace {

double seconds_per_side = 0;
std::string_view pattern;

/// Returns how many repeats fill one of the turns. To find that also warms the work up.
std::size_t repeats_for(const bench::Repeated& work, double turn_seconds) {
  work(1);
  std::size_t count = 1;
  const auto seconds = [&] { return bench::seconds_of([&] { work(count); }); };
  while (turn_seconds != 0 && bench::least_of(2, seconds) < turn_seconds / 2) count *= 2;
  return count;
}

constexpr BenchPeer host_peer{
    "malloc",
    std::malloc,
    std::free,
    "memcpy",
    [](void* to, const void* from, std::size_t bytes) { std::memcpy(to, from, bytes); },
    "memset",
    [](void* to, std::size_t bytes) { std::memset(to, 1, bytes); }};

std::optional<BenchPeer> peer_of(const plimsoll::Stream& stream) {
  const std::string name = stream.device().info().name;
#ifdef BENCH_HAS_CUDA
  if (name.starts_with("cuda:")) return bench::cuda_peer(stream);
#endif
#ifdef BENCH_HAS_SYCL
  if (name.starts_with("sycl:")) return bench::sycl_peer(stream);
#endif
  return name.starts_with("host:") ? std::optional{host_peer} : std::nullopt;
}

}  // namespace

void bench::race_repeated(std::string_view interface, std::string_view name, std::size_t bytes,
                          std::string_view peer, const Repeated& ours, const Repeated& theirs) {
  const std::string title =
      bytes != 0 ? fmt::format("{}, {}", name, plimsoll::format_size(bytes)) : std::string{name};
  if (title.find(pattern) == std::string::npos) return;
  const int turns = seconds_per_side != 0 ? 7 : 1;
  const auto timer = [&](const Repeated& work) {
    return [&work, count = repeats_for(work, seconds_per_side / turns)] {
      return seconds_of([&] { work(count); }) / static_cast<double>(count);
    };
  };
  const auto time_ours = timer(ours);
  const auto time_theirs = timer(theirs);
  double their_seconds = HUGE_VAL;
  const double our_seconds = least_of(turns, [&] {
    their_seconds = std::min(their_seconds, time_theirs());
    return time_ours();
  });
  fmt::print("{}\t{}\t{}\t{}\t{}\n", interface, title, peer, our_seconds, their_seconds);
}

void bench_race(const char* interface, const char* name, size_t bytes, const char* peer, BenchWork ours,
                BenchWork theirs) {
  bench::race_repeated(interface, name, bytes, peer, ours, theirs);
}

void bench_keep(void* pointer) { asm volatile("" : : "r"(pointer) : "memory"); }

int main(int argc, char** argv) try {
  if (argc != 3 && argc != 4) throw std::runtime_error{"it takes DEVICE SECONDS [PATTERN]"};
  seconds_per_side = std::stod(argv[2]);
  if (argc == 4) pattern = argv[3];
  const plimsoll::Device device = plimsoll::Device::open(argv[1]);
  const bool is_host = device.info().name.starts_with("host:");
  // It comes before any stream has a thread, because glibc takes no locks until then.
  if (is_host) bench_malloc();
  const plimsoll::Stream stream = device.make_stream();
  const std::optional<BenchPeer> peer = peer_of(stream);
  if (!peer) return 0;
  bench::race_memory(stream, *peer);
  bench_c(argv[1], &*peer);
#ifdef BENCH_HAS_FORTRAN
  if (is_host) bench_fortran();
#endif
#ifdef BENCH_HAS_HOST_MATH
  if (is_host) bench::race_host_math(stream);
#endif
} catch (const std::exception& error) {
  fmt::print(stderr, "bench_interfaces: {}\n", error.what());
  return 1;
}
