// bench_soak SECONDS [DEVICE]
//
// Threads, streams, blocks, buffers, math and jobs at once under a tight budget. The seeds are fixed, and the
// threads' interleaving is not. It exits with 1 on a wrong value, on growth or on a hang, and 2 on bad usage.

#include <malloc.h>

#include <atomic>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <thread>

#include "process_status.hpp"
#include "soak_work.hpp"

namespace soak {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr std::size_t thread_count = 6;
constexpr int least_judged_seconds = 15;

struct Step {
  const char* name;
  void (Worker::*run)();
  /// Its share of the draws.
  std::size_t weight;
  bool is_math = false;
};
constexpr std::array steps{
    Step{"blocks", &Worker::pass_block, 30},  Step{"churn", &Worker::churn, 10},
    Step{"buffers", &Worker::use_buffer, 30}, Step{"streams", &Worker::renew_stream, 4},
    Step{"trims", &Worker::trim, 2},          Step{"budgets", &Worker::change_budget, 3},
    Step{"dense", &Worker::dense, 4, true},   Step{"sparse", &Worker::sparse, 4, true},
    Step{"fft", &Worker::transform, 4, true}, Step{"jobs", &Worker::job, 4, true}};

struct Figure {
  const char* name;
  /// How far the least of the last three samples may lie above the most of the first three.
  std::optional<std::size_t> margin;
};
// What is resident swings with the pinned pool, which "system" holds, so malloc's count is the finer test.
constexpr std::array figures{Figure{"resident_bytes", 32_MiB},
                             Figure{"malloc_bytes", 4_MiB},
                             Figure{"system_held", 64_MiB},
                             Figure{"system_live", 0},
                             Figure{"metadata_bytes", 256_KiB},
                             Figure{"live_bytes", 0},
                             Figure{"outside_bytes", std::nullopt},
                             Figure{"descriptors", 2},
                             Figure{"threads", 4},
                             Figure{"mappings", 64}};
using Sample = std::array<std::size_t, figures.size()>;

/// Other threads may be stuck or failing too, so nothing is unwound.
[[noreturn]] void fail(const std::string& message) {
  std::printf("FAILED: %s\n", message.c_str());
  std::fflush(stdout);
  std::_Exit(1);
}

/// What a thread is doing, and by when it must be done.
struct Pulse {
  void begin(const char* what, Clock::duration allowance = 30s) {
    deadline = Clock::now() + allowance;
    doing = what;
  }
  std::atomic<const char*> doing = nullptr;
  std::atomic<Clock::time_point> deadline;
};
/// The last is the main thread's.
using Pulses = std::array<Pulse, thread_count + 1>;

void watch(const std::stop_token& stop, const Pulses& pulses) {
  for (; !stop.stop_requested(); std::this_thread::sleep_for(100ms)) {
    std::string busy;
    bool is_late = false;
    for (const Pulse& pulse : pulses) {
      const char* doing = pulse.doing;
      if (doing == nullptr) continue;
      const bool is_overdue = Clock::now() > pulse.deadline.load();
      busy += std::string{" ["} + doing + (is_overdue ? ", overdue]" : "]");
      is_late = is_late || is_overdue;
    }
    if (is_late) fail("a hang. The threads are in" + busy);
  }
}

std::size_t count_entries(const char* folder) {
  return static_cast<std::size_t>(std::distance(std::filesystem::directory_iterator{folder}, {}));
}

std::size_t count_mappings() {
  std::ifstream maps{"/proc/self/maps"};
  return static_cast<std::size_t>(std::count(std::istreambuf_iterator<char>{maps}, {}, '\n'));
}

bool judge_growth(const std::vector<Sample>& samples) {
  bool is_level = true;
  for (std::size_t column = 0; column < figures.size(); ++column) {
    const auto& [name, margin] = figures.at(column);
    if (!margin) continue;
    const auto figure = [column](const Sample& sample) { return sample.at(column); };
    const std::size_t early =
        figure(*std::ranges::max_element(samples.begin(), samples.begin() + 3, {}, figure));
    const std::size_t late = figure(*std::ranges::min_element(samples.end() - 3, samples.end(), {}, figure));
    const bool has_grown = late > early + *margin;
    std::printf("%s: at most %zu in the first third, at least %zu in the last, margin %zu: %s\n", name, early,
                late, *margin, has_grown ? "GROWN" : "level");
    is_level = is_level && !has_grown;
  }
  return is_level;
}

class Soak {
 public:
  Soak(const char* device_name, Pulses& pulses) : pulses_{pulses} {
    const pl::Device& device = world_.device = pl::Device::open(device_name);
    try {
      world_.operations.emplace(device);
    } catch (const pl::Error& error) {
      if (error.code() != pl::ErrorCode::unsupported) throw;
      std::printf("Math and jobs are left out: %s\n", error.what());
    }
    for (std::size_t index = 0; index < steps.size(); ++index) {
      if (world_.operations || !steps.at(index).is_math)
        draws_.insert(draws_.end(), steps.at(index).weight, index);
    }
    world_.tape.resize(largest_bytes + 1_MiB);
    std::mt19937_64 random;
    for (std::size_t at = 0; at < world_.tape.size(); at += sizeof(std::uint64_t)) {
      const std::uint64_t word = random();
      std::memcpy(&world_.tape[at], &word, sizeof word);
    }
    for (std::size_t seed = 0; seed < thread_count; ++seed) workers_.emplace_back(world_, seed);
    // Vendors load their kernels at first use, which can take longer than a step may.
    for (const Step& step : steps) {
      if (step.is_math && world_.operations) (workers_[0].*step.run)();
    }
    world_.budget_bytes = device.statistics().reserved_bytes + room_bytes;
    device.set_budget(world_.budget_bytes);
    device.set_spilling(true, {.notice = false});
    for (std::size_t index = 0; index < world_.tiles.size(); ++index) workers_[0].remake_tile(index);
    std::printf("%s (%s), %zu threads, a budget of up to %s\n", device.info().name.c_str(),
                device.info().product.c_str(), thread_count, pl::format_size(world_.budget_bytes).c_str());
  }

  void run(int seconds) {
    const bool is_judged = seconds >= least_judged_seconds;
    const pl::Statistics before = world_.device.statistics();
    for (const Figure& figure : figures) std::printf("%15s", figure.name);
    std::printf("%12s%12s%12s%12s\n", "steps", "refused", "pages_moved", "spills");
    std::vector<Sample> samples;
    {
      std::vector<std::jthread> threads;
      threads.reserve(thread_count);
      for (std::size_t index = 0; index < thread_count; ++index) {
        threads.emplace_back([this, index](const std::stop_token& stop) { work(stop, index); });
      }
      const auto start = Clock::now();
      for (int tenth = 1; tenth <= 10; ++tenth) {
        is_paused_ = false;
        // Slow samples must not take all the time of a short run.
        const auto end = std::max(start + 100ms * seconds * tenth, Clock::now() + 50ms * seconds);
        while (Clock::now() < end) {
          pulses_.back().begin("statistics");
          check_statistics();
          std::this_thread::sleep_for(5ms);
        }
        samples.push_back(pause_and_sample());
      }
    }
    for (std::size_t index = 0; index < steps.size(); ++index) {
      if (std::ranges::count(draws_, index) == 0) continue;
      std::printf("%s %zu%s", steps.at(index).name, done_.at(index).load(),
                  index == draws_.back() ? "\n" : ", ");
      require(done_.at(index) != 0, "one kind of step never finished");
    }
    const pl::Statistics after = world_.device.statistics();
    require(after.spills > before.spills, "no buffer was spilled");
    require(after.pages_moved > before.pages_moved || !world_.device.info().maps_pages, "no page was moved");
    if (is_judged) {
      require(judge_growth(samples), "growth");
    } else {
      std::printf("Growth is not judged in a run of less than %d seconds.\n", least_judged_seconds);
    }
  }

 private:
  void check_statistics() const {
    const pl::Statistics now = world_.device.statistics();
    require(now.held_bytes <= now.budget_bytes, "more is held than the budget");
    require(now.held_bytes <= world_.budget_bytes, "more is held than any budget that was set");
    require(now.held_bytes == now.live_bytes + now.cached_bytes + now.waiting_bytes + now.stranded_bytes +
                                  now.graph_bytes + now.reserved_bytes,
            "the parts of the statistics do not add up");
  }

  void work(const std::stop_token& stop, std::size_t index) {
    Worker& worker = workers_[index];
    Pulse& pulse = pulses_.at(index);
    while (!stop.stop_requested()) {
      if (is_paused_) {
        std::this_thread::sleep_for(2ms);
        continue;
      }
      const std::lock_guard lock{at_work_.at(index)};
      const std::size_t drawn = draws_[worker.below(draws_.size())];
      const Step& step = steps.at(drawn);
      pulse.begin(step.name);
      try {
        (worker.*step.run)();
        ++done_.at(drawn);
        check_statistics();
      } catch (const pl::OutOfMemory&) {
        ++refused_;
      } catch (const std::exception& error) {
        fail(std::string{step.name} + ": " + error.what());
      }
      pulse.doing = nullptr;
    }
  }

  /// Samples are comparable because each is of the same state: no block is live and all buffers are on the
  /// host. Threads, streams, operations and buffers stay, with whatever they have gathered.
  Sample pause_and_sample() {
    pulses_.back().begin("a sample");
    is_paused_ = true;
    const std::vector<std::unique_lock<std::mutex>> locks(at_work_.begin(), at_work_.end());
    const pl::Device& device = world_.device;
    for (Parcel& parcel : world_.parcels) workers_[0].receive(std::exchange(parcel, {}));
    for (const Tile& tile : world_.tiles) {
      tile.buffer.evict(device);
      Worker::check_tile(tile);
    }
    device.synchronize();
    device.trim({.wait = true});
    malloc_trim(0);
    const pl::Statistics now = device.statistics();
    const pl::Statistics system = pl::Device::open("system").statistics();
    const auto heap = mallinfo2();
    const Sample sample{bench::status_bytes("VmRSS:"),
                        heap.uordblks + heap.hblkhd,
                        system.held_bytes,
                        system.live_bytes,
                        now.metadata_bytes,
                        now.live_bytes,
                        now.outside_bytes,
                        count_entries("/proc/self/fd"),
                        count_entries("/proc/self/task"),
                        count_mappings()};
    for (const std::size_t figure : sample) std::printf("%15zu", figure);
    std::printf("%12zu%12zu%12zu%12zu\n", std::accumulate(done_.begin(), done_.end(), std::size_t{0}),
                refused_.load(), now.pages_moved, now.spills);
    std::fflush(stdout);
    return sample;
  }

  Pulses& pulses_;
  World world_;
  std::deque<Worker> workers_;
  /// Indices of steps, each as often as its weight.
  std::vector<std::size_t> draws_;
  std::array<std::mutex, thread_count> at_work_;
  std::atomic<bool> is_paused_ = false;
  std::array<std::atomic<std::size_t>, steps.size()> done_{};
  std::atomic<std::size_t> refused_ = 0;
};

}  // namespace
}  // namespace soak

int main(int argc, char** argv) {
  const std::string_view text = argc > 1 ? argv[1] : "";
  int seconds = 0;
  if (argc > 3 || std::from_chars(text.begin(), text.end(), seconds).ptr != text.end() || seconds < 1 ||
      seconds > 10'000'000) {
    std::fputs("usage: bench_soak SECONDS [DEVICE], with whole seconds from 1 to 10000000\n", stderr);
    return 2;
  }
  // Left to adapt, glibc keeps up to 64 MiB of freed memory for each thread, out of malloc_trim's reach.
  mallopt(M_MMAP_THRESHOLD, 1 << 20);
  soak::Pulses pulses;
  pulses.back().begin("setting up", std::chrono::minutes{2});
  const std::jthread watchdog{[&](const std::stop_token& stop) { soak::watch(stop, pulses); }};
  plimsoll::set_misuse_handler([](const plimsoll::Error& error) { soak::fail(error.what()); });
  plimsoll::set_advice_handler([](const plimsoll::Advice&) {});  // Its habits are bad on purpose.
  try {
    soak::Soak soak{argc > 2 ? argv[2] : "auto", pulses};
    soak.run(seconds);
    pulses.back().begin("ending");
  } catch (const std::exception& error) {
    soak::fail(error.what());
  }
  std::puts("Passed.");
}
