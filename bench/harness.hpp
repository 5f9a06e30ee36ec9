#pragma once

// Replays traces through any allocator, so that Plimsoll and its peers are measured by the same code.
//
// An allocator is a class with
//   Allocator(const Setup&)       starts empty, under the budget if there is one
//   void* allocate(bytes, stream) returns null when out of memory; `stream` is an index
//   void deallocate(pointer, bytes, stream)
//   std::optional<std::size_t> peak_held_bytes()

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>
#include <stdexcept>
#include <vector>

#include "command/replay/workload.hpp"

namespace bench {

using Json = nlohmann::ordered_json;
using plimsoll::detail::Workload;

struct Setup {
  std::optional<std::size_t> budget_bytes;
  std::size_t stream_count = 1;
  std::size_t peak_live_bytes = 0;
};

template <class Work>
double seconds_of(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count();
}

template <class Measure>
double median_of(int count, Measure measure) {
  std::vector<double> values(static_cast<std::size_t>(count));
  std::ranges::generate(values, measure);
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// Other work on the machine only ever adds time.
template <class Measure>
double least_of(int count, Measure measure) {
  double least = measure();
  while (--count != 0) least = std::min(least, measure());
  return least;
}

template <class Allocator>
class Player {
 public:
  /// A `ratio` of zero is no budget.
  Player(const Workload& workload, double ratio)
      : workload_{workload},
        allocator_{Setup{ratio == 0 ? std::nullopt
                                    : std::optional{static_cast<std::size_t>(
                                          ratio * static_cast<double>(workload.peak_live_bytes))},
                         workload.stream_count, workload.peak_live_bytes}},
        blocks_(workload.slot_count) {}

  /// Runs the whole trace and frees what it leaves. False if it does not fit.
  bool pass() {
    const bool fits = std::ranges::all_of(workload_.steps, [&](const Workload::Step& step) {
      Block& block = blocks_[step.slot];
      if (step.action == Workload::Step::Action::allocate) {
        block = {allocator_.allocate(step.bytes, step.stream), step.bytes, step.stream};
        return block.pointer != nullptr;
      }
      if (step.action == Workload::Step::Action::free) free(block, step.stream);
      return true;
    });
    for (Block& block : blocks_) {
      if (block.pointer != nullptr) free(block, block.stream);
    }
    return fits;
  }

  void must_pass() {
    if (!pass()) throw std::runtime_error{"a trace did not fit where it should"};
  }

  Allocator& allocator() noexcept { return allocator_; }

 private:
  struct Block {
    void* pointer = nullptr;
    std::size_t bytes = 0;
    std::size_t stream = 0;
  };

  void free(Block& block, std::size_t stream) {
    allocator_.deallocate(block.pointer, block.bytes, stream);
    block.pointer = nullptr;
  }

  const Workload& workload_;
  Allocator allocator_;
  std::vector<Block> blocks_;
};

/// Bisection to 0.001, rounded up.
template <class Allocator>
double least_ratio(const Workload& workload) {
  const auto ratio = [](int thousandths) { return 1 + (thousandths / 1000.0); };
  const auto fits = [&](int thousandths) { return Player<Allocator>{workload, ratio(thousandths)}.pass(); };
  int failing = 0;
  int fitting = 10;
  for (; !fits(fitting); fitting *= 2) {
    if (fitting > 4000) throw std::runtime_error{"a trace does not fit five times its live bytes"};
    failing = fitting;
  }
  while (fitting - failing > 1) {
    const int middle = (failing + fitting) / 2;
    (fits(middle) ? fitting : failing) = middle;
  }
  return ratio(fitting);
}

/// Passes 5 to 8 with no budget: the time per event, and the peak held over all eight.
template <class Allocator>
Json measure_warm(const Workload& workload, int tries = 5) {
  Json result{{"held", nullptr}};
  const double seconds = least_of(tries, [&] {
    Player<Allocator> player{workload, 0};
    const auto four_passes = [&] {
      for (int pass = 0; pass < 4; ++pass) player.must_pass();
    };
    four_passes();
    const double warm = seconds_of(four_passes);
    if (const auto held = player.allocator().peak_held_bytes()) {
      const double ratio = static_cast<double>(*held) / static_cast<double>(workload.peak_live_bytes);
      result["held"] = result["held"].is_null() ? ratio : std::max(ratio, result["held"].get<double>());
    }
    return warm;
  });
  result["warm_ns"] = seconds * 1e9 / (4 * static_cast<double>(workload.event_count));
  return result;
}

template <class Allocator>
Json measure_all(const Workload& workload) {
  Json result = measure_warm<Allocator>(workload);
  const double least = least_ratio<Allocator>(workload);
  result["least"] = least;
  result["first_pass_ms"] = 1e3 * median_of(3, [&] {
                              // With several streams the fit can depend on timing, and a pass that fails is
                              // not a pass.
                              for (int retry = 0;; ++retry) {
                                Player<Allocator> player{workload, least + (0.001 * retry)};
                                bool fits = false;
                                const double seconds = seconds_of([&] { fits = player.pass(); });
                                if (fits) return seconds;
                              }
                            });
  return result;
}

/// Applies `measure` to each trace, by name.
template <class Measure>
Json for_each_trace(std::span<char*> paths, Measure measure) {
  Json results = Json::object();
  for (const std::filesystem::path path : paths) {
    results[path.stem().stem()] = measure(plimsoll::detail::load_workload(path));
  }
  return results;
}

/// Prints the JSON that `run` returns for the arguments.
template <class Run>
int main(int argc, char** argv, Run run) noexcept {
  try {
    std::puts(run(std::span{argv + 1, argv + argc}).dump().c_str());
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

template <class Allocator>
int peer_main(int argc, char** argv) noexcept {
  return main(argc, argv,
              [](std::span<char*> paths) { return for_each_trace(paths, measure_all<Allocator>); });
}

}  // namespace bench
