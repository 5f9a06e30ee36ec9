// The static planner, with default settings on all cores.
//
// Usage: bench_planner million | perfect [SEED] | growing [SEED] | fit CAPACITY FILE... | least SECONDS
// FILE...

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <ctime>
#include <filesystem>
#include <map>
#include <plimsoll/size.hpp>

#include "command/plan/plan_table.hpp"
#include "command/replay/dry_driver.hpp"
#include "command/replay/replay.hpp"
#include "library/planner/effort.hpp"
#include "support/trace/device_traits.hpp"

namespace {

namespace pl = plimsoll;
using namespace std::chrono_literals;
using Buffers = std::vector<pl::PlanBuffer>;
using pl::detail::planner::Rng;

constexpr std::size_t perfect_count = 500;

/// Prints a row, and returns the seconds that it took.
double measure(const std::string& name, const Buffers& buffers, const pl::PlanOptions& options) {
  const auto over = [](const pl::Plan& plan, std::size_t bound) {
    return 100 * static_cast<double>(plan.peak_bytes - bound) / static_cast<double>(bound);
  };
  const std::clock_t cpu_start = std::clock();
  const auto start = std::chrono::steady_clock::now();
  const pl::Plan plan = pl::make_plan(buffers, options);
  const double seconds = std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count();
  const char* verdict = plan.is_optimal() ? "optimal" : "";
  if (options.capacity_bytes) verdict = plan.fits == true ? "fits" : "DOES NOT FIT";
  fmt::print("{:<26} {:>8} buffers {:9.5f}% over the bound {:7.3f} s {:7.3f} CPU s  {}\n", name,
             buffers.size(), over(plan, plan.lower_bound_bytes), seconds,
             static_cast<double>(std::clock() - cpu_start) / CLOCKS_PER_SEC, verdict);
  std::fflush(stdout);
  return seconds;
}

/// Cuts a rectangle again and again, in time or in address. The larger of several pieces is cut next.
Buffers cut_rectangle(Rng& rng, std::int64_t duration, std::size_t bytes) {
  Buffers pieces{{{0, duration}, bytes}};
  const auto length_of = [](const pl::PlanBuffer& piece) {
    return piece.lifetime.upper - piece.lifetime.lower;
  };
  const auto area_of = [&](std::size_t index) {
    return static_cast<std::size_t>(length_of(pieces[index])) * pieces[index].bytes;
  };
  while (pieces.size() < perfect_count) {
    const auto any = [&] { return rng.below(pieces.size()); };
    pl::PlanBuffer& piece = pieces[std::ranges::max({any(), any(), any(), any()}, {}, area_of)];
    pl::PlanBuffer rest = piece;
    if (rng.chance(0.5)) {
      if (length_of(piece) < 2) continue;
      piece.lifetime.upper = rest.lifetime.lower += 1 + rng.below(length_of(piece) - 1);
    } else {
      if (piece.bytes < 2) continue;
      piece.bytes = 1 + rng.below(piece.bytes - 1);
      rest.bytes -= piece.bytes;
    }
    pieces.push_back(rest);
  }
  return pieces;
}

/// Fills a rectangle from the bottom up, so that no straight cut takes it apart.
Buffers lay_bricks(Rng& rng) {
  constexpr std::size_t top = 1600;
  std::vector<std::size_t> heights(150);
  Buffers bricks;
  for (auto low = heights.begin(); *low < top; low = std::ranges::min_element(heights)) {
    const auto wall = std::find_if(low, heights.end(), [&](std::size_t height) { return height != *low; });
    const auto end = low + std::min<std::ptrdiff_t>(wall - low, 1 + rng.below(30));
    std::size_t height = std::min(top, *low + 1 + rng.below(100U));
    if (low != heights.begin() && low[-1] <= *low + 100 && rng.chance(0.6)) height = low[-1];
    bricks.push_back({{low - heights.begin(), end - heights.begin()}, height - *low});
    std::fill(low, end, height);
  }
  return bricks;
}

void measure_perfect(std::uint64_t seed) {
  Rng rng{seed};
  const auto run = [&](const char* name, Buffers buffers) {
    rng.shuffle(buffers);
    measure(name, buffers, {.time_limit = 5s});
  };
  run("cuts of 10,000 x 1,048,576", cut_rectangle(rng, 10'000, 1U << 20U));
  run("cuts of 1,000 x 4,096", cut_rectangle(rng, 1000, 4096));
  run("cuts of 100 x 256", cut_rectangle(rng, 100, 256));
  run("bricks", lay_bricks(rng));
}

/// Requests that are served side by side, each with caches that are copied to larger ones as it goes on.
struct Service {
  const char* name;
  std::size_t requests;
  std::size_t caches;
  int rounds;
  /// A cache has room for a multiple of so many tokens.
  std::size_t token_step = 1;
  /// Of the requests, this share gets a token in a round.
  double share = 1;
  /// The requests take their turns in a new order in each round.
  bool is_shuffled = false;
  bool has_temporaries = true;
};

Buffers grow_by_copying(Rng& rng, const Service& service) {
  const std::size_t token_bytes = std::size_t{1 << 17} / service.caches;
  Buffers buffers;
  std::int64_t now = 0;
  const auto allocate = [&](std::size_t bytes) {
    buffers.push_back({{now++, INT64_MAX}, bytes, 256});
    return buffers.size() - 1;
  };
  const auto release = [&](std::size_t index) { buffers[index].lifetime.upper = now++; };
  const auto grow = [&](std::size_t& cache, std::size_t bytes) {
    const auto scores = service.has_temporaries ? std::optional{allocate(bytes / 8)} : std::nullopt;
    release(std::exchange(cache, allocate(bytes)));
    if (scores) release(*scores);
  };
  struct Request {
    std::size_t tokens = 0;
    std::size_t last_token = 0;
    std::vector<std::size_t> caches{};
  };
  std::vector<Request> requests(service.requests);
  for (int round = 0; round < service.rounds; ++round) {
    if (service.is_shuffled) rng.shuffle(requests);
    for (auto& [tokens, last_token, caches] : requests) {
      if (!rng.chance(service.share)) continue;
      if (tokens++ == last_token) {
        std::ranges::for_each(std::exchange(caches, {}), release);
        tokens = 64 + rng.below(2000U);
        last_token = tokens + 1 + rng.below(static_cast<std::size_t>(service.rounds));
      }
      const std::size_t bytes = pl::detail::round_up(tokens, service.token_step) * token_bytes;
      for (std::size_t layer = 0; layer < service.caches; ++layer) {
        if (layer == caches.size()) caches.push_back(allocate(bytes));
        if (buffers[caches[layer]].bytes != bytes) grow(caches[layer], bytes);
      }
    }
  }
  for (pl::PlanBuffer& buffer : buffers) buffer.lifetime.upper = std::min(buffer.lifetime.upper, now);
  return buffers;
}

/// Returns the least budget of the heap, which does not know the future, over the peak of live bytes.
double heap_over_peak(const Buffers& buffers) {
  using Step = pl::detail::Workload::Step;
  std::multimap<std::int64_t, Step> steps;
  for (std::uint32_t slot = 0; slot < buffers.size(); ++slot) {
    const auto& [lower, upper] = buffers[slot].lifetime;
    steps.emplace(lower, Step{.bytes = buffers[slot].bytes, .slot = slot});
    steps.emplace(upper, Step{.bytes = buffers[slot].bytes, .slot = slot, .action = Step::Action::free});
  }
  pl::detail::Workload workload;
  workload.slot_count = buffers.size();
  workload.stream_count = 1;
  std::size_t live_bytes = 0;
  for (const auto& [moment, step] : steps) {
    workload.steps.push_back(step);
    live_bytes = step.action == Step::Action::free ? live_bytes - step.bytes : live_bytes + step.bytes;
    workload.peak_live_bytes = std::max(workload.peak_live_bytes, live_bytes);
  }
  const auto driver = pl::detail::open_dry_driver(pl::detail::device_traits::heap_maps_pages, [] {});
  const auto least = find_least_budget(workload, driver, {}, 0.001);
  return static_cast<double>(least.bytes.value_or(0)) / static_cast<double>(workload.peak_live_bytes);
}

void measure_growing(std::uint64_t seed) {
  constexpr std::array services{
      Service{.name = "1 request of 64 caches", .requests = 1, .caches = 64, .rounds = 200},
      Service{.name = "16 of 8", .requests = 16, .caches = 8, .rounds = 100},
      Service{.name = "64 of 1", .requests = 64, .caches = 1, .rounds = 300, .has_temporaries = false},
      Service{.name = "8 of 2", .requests = 8, .caches = 2, .rounds = 400},
      Service{
          .name = "32 of 16, by 16 tokens", .requests = 32, .caches = 16, .rounds = 400, .token_step = 16},
      Service{.name = "32 of 4, half at a time", .requests = 32, .caches = 4, .rounds = 200, .share = 0.5},
      Service{.name = "48 of 2, shuffled", .requests = 48, .caches = 2, .rounds = 150, .is_shuffled = true},
  };
  Rng rng{seed};
  for (const Service& service : services) {
    const Buffers buffers = grow_by_copying(rng, service);
    measure(service.name, buffers, {.time_limit = 1s});
    fmt::print("{:>43} {:9.5f}% for the heap\n", "", 100 * (heap_over_peak(buffers) - 1));
  }
}

/// Lifetimes of up to 2^17 arrivals and sizes of up to 16 MiB, both spread evenly over their orders of
/// magnitude.
void measure_million() {
  Rng rng{1};
  Buffers buffers(1'000'000);
  std::int64_t moment = 0;
  for (pl::PlanBuffer& buffer : buffers) {
    buffer.lifetime = {moment, moment + 1 + rng.below(std::int64_t{2} << rng.below(17))};
    buffer.bytes = 1 + rng.below(std::size_t{256} << rng.below(17));
    ++moment;
  }
  measure("first plan", buffers, {.time_limit = 0s});
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  fmt::print("peak resident memory: {} MiB\n", usage.ru_maxrss / 1024);
}

void measure_files(std::span<const std::string> paths, const pl::PlanOptions& options) {
  double seconds = 0;
  for (const std::string& path : paths) {
    seconds +=
        measure(std::filesystem::path{path}.filename(), pl::detail::load_plan_table(path).buffers, options);
  }
  fmt::print("together: {:.3f} s\n", seconds);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const std::string mode = words.empty() ? "" : words[0];
  if (mode == "million") {
    measure_million();
  } else if (mode == "perfect") {
    measure_perfect(words.size() > 1 ? std::stoull(words[1]) : 1);
  } else if (mode == "growing") {
    measure_growing(words.size() > 1 ? std::stoull(words[1]) : 1);
  } else if (mode == "fit" && words.size() > 2) {
    measure_files(std::span{words}.subspan(2), {.capacity_bytes = pl::parse_size(words[1])});
  } else if (mode == "least" && words.size() > 2) {
    measure_files(std::span{words}.subspan(2), {.time_limit = std::stoi(words[1]) * 1s});
  } else {
    std::fputs(
        "usage: bench_planner million | perfect [SEED] | growing [SEED] | fit CAPACITY FILE... | least "
        "SECONDS FILE...\n",
        stderr);
    return 2;
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
