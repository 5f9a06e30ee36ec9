// What one operation costs among N objects, and among 100 N. PLIMSOLL_DEVICE selects the device.
//
// Usage: bench_costs [PART OF A NAME]

#include <fmt/core.h>
#include <malloc.h>

#include <future>
#include <plimsoll/job.hpp>
#include <plimsoll/plimsoll.hpp>
#include <random>

#include "harness.hpp"

namespace {

namespace pl = plimsoll;
using namespace pl::literals;
using Bytes = pl::Buffer<char>;

/// Returns the seconds of one call, in the fastest of some rounds.
template <class Work>
double seconds_per_call(Work work) {
  int calls = 1;
  const auto round = [&] {
    return bench::seconds_of([&] {
      for (int call = 0; call < calls; ++call) work();
    });
  };
  work();
  while (round() < 0.01) calls *= 2;
  return bench::least_of(5, round) / calls;
}

/// A device and a stream, and the objects among which an operation is timed.
struct Scene {
  pl::Device device = pl::Device::open();
  pl::Stream stream = device.make_stream();
  std::vector<void*> blocks;
  std::vector<Bytes> buffers;
  std::vector<pl::Arena> arenas;
  std::vector<pl::Stream> streams;
  std::size_t count;

  explicit Scene(std::size_t count_in) : count{count_in} { device.set_budget(4_GiB); }
  Scene(const Scene&) = delete;
  Scene& operator=(const Scene&) = delete;
  ~Scene() {
    buffers.clear();
    arenas.clear();
    for (void* block : blocks) device.deallocate(block, stream);
    streams.clear();
    device.trim({.wait = true});
  }

  void* keep(std::size_t bytes, const pl::AllocateOptions& options = {}) {
    return blocks.emplace_back(device.allocate(bytes, stream, options));
  }
  /// There is a hole beside each.
  Scene& with_blocks() {
    std::vector<pl::Array<char>> holes;
    for (std::size_t index = 0; index < count; ++index) {
      keep(256);
      holes.emplace_back(device, 256, stream);
    }
    return *this;
  }
  Scene& with_labels() {
    for (std::size_t index = 0; index < count; ++index) keep(256, {.label = std::to_string(index)});
    return *this;
  }
  Scene& with_buffers() {
    while (buffers.size() < count) buffers.emplace_back(Bytes::uninitialized(256, stream)).set_priority(1);
    return *this;
  }
  Scene& with_reservations() {
    while (arenas.size() < count) keep(256, {.arena = &arenas.emplace_back(device.reserve(2_MiB))});
    return *this;
  }
  Scene& with_wrapped_memory() {
    auto* const memory = static_cast<char*>(keep(count * 4_KiB));
    for (std::size_t index = 0; index < count; ++index)
      keep(256, {.arena = &arenas.emplace_back(device.wrap_memory(memory + (index * 4_KiB), 4_KiB))});
    std::ranges::reverse(blocks);
    return *this;
  }
  Scene& with_streams() {
    while (streams.size() < count)
      blocks.push_back(device.allocate(256, streams.emplace_back(device.make_stream())));
    return *this;
  }

  [[nodiscard]] double allocation(const pl::AllocateOptions& options = {}) const {
    return seconds_per_call([&] { device.deallocate(device.allocate(256, stream, options), stream); });
  }
  [[nodiscard]] double allocation_in_arena() const { return allocation({.arena = arenas.data()}); }
  [[nodiscard]] double foreign_free() const {
    return seconds_per_call([&] { device.deallocate(device.allocate(256, streams.back()), stream); });
  }
  [[nodiscard]] double new_arena() {
    void* const memory = keep(4_KiB);
    return seconds_per_call([&] { std::ignore = device.wrap_memory(memory, 4_KiB); });
  }
  [[nodiscard]] double new_buffer() const {
    return seconds_per_call([&] { std::ignore = Bytes::uninitialized(256, stream); });
  }
  [[nodiscard]] double look_up() const {
    return seconds_per_call([&] { std::ignore = pl::find_pointer(blocks.front()); });
  }
  [[nodiscard]] double statistics() const {
    return seconds_per_call([&] { std::ignore = device.statistics(); });
  }
  [[nodiscard]] double refusal() const {
    return seconds_per_call([&] {
      try {
        std::ignore = device.allocate(4_GiB, stream);
      } catch (const pl::OutOfMemory&) {
        return;
      }
      throw std::logic_error{"a request for the whole budget was granted"};
    });
  }
  /// Eight buffers take turns in the room of one. They hold nothing, so no copy is timed.
  [[nodiscard]] double spill() const {
    device.trim({.wait = true});
    device.set_budget(device.statistics().held_bytes + 2_MiB);
    device.set_spilling(true, {.notice = false});
    std::vector<Bytes> large;
    while (large.size() < 8) large.push_back(Bytes::uninitialized(2_MiB, stream));
    std::size_t calls = 0;
    const std::uint64_t spills = device.statistics().spills;
    const double seconds = seconds_per_call([&] { large[calls++ % large.size()].prefetch(stream); });
    device.set_spilling(false);
    if (device.statistics().spills - spills != calls)
      throw std::logic_error{"a call did not spill one buffer"};
    return seconds;
  }
};

/// Holds a stream's work back while it lives.
class Hold {
 public:
  explicit Hold(const pl::Stream& stream) {
    stream.enqueue([ended = end_.get_future().share()] { ended.wait(); });
  }

 private:
  std::promise<void> end_;
};

double view_among_open_views(std::size_t count) {
  const Scene scene{count};
  Bytes buffer = Bytes::uninitialized(count + 1, scene.stream);
  std::vector<pl::View<char>> views;
  while (views.size() < count) views.push_back(buffer.write(scene.stream, {views.size(), 1}));
  return seconds_per_call([&] { std::ignore = buffer.write(scene.stream, {count, 1}); });
}

double view_among_unfinished_views(std::size_t count) {
  const Scene scene{count};
  Bytes buffer = Bytes::uninitialized(count + 1, scene.stream);
  const Hold hold{scene.stream};
  for (std::size_t index = 0; index < count; ++index) std::ignore = buffer.write(scene.stream, {index, 1});
  return seconds_per_call([&] { std::ignore = buffer.write(scene.stream, {count, 1}); });
}

double statistics_among_waiting_frees(std::size_t count) {
  const Scene scene{count};
  const pl::Stream other = scene.device.make_stream();
  const Hold hold{other};
  std::vector<pl::Array<char>> arrays;
  while (arrays.size() < count) arrays.emplace_back(scene.device, 256, scene.stream).declare_use(other);
  arrays.clear();
  return scene.statistics();
}

/// Each step writes an array of a random size on one of four streams. It reads the one that `source` names,
/// if that is an earlier one.
template <class Source>
double planning_per_step(std::size_t count, Source source) {
  Scene scene{4};
  scene.with_streams();
  return bench::least_of(3, [&] {
    std::mt19937_64 random{1};
    pl::Job job{scene.device};
    std::vector<pl::JobArray<char>> arrays;
    for (std::size_t step = 0; step < count; ++step) {
      pl::JobUses uses{{}, {arrays.emplace_back(job.temporary<char>("array", 1 + (random() % 1_MiB)))}};
      if (const std::size_t from = source(step, random); from < step) uses.reads.push_back(arrays[from]);
      job.add(scene.streams[step % 4], "step", uses, [](pl::JobContext& /*step*/) {});
    }
    // The search for better offsets has a fixed limit, which would hide what grows.
    return bench::seconds_of([&] { job.plan({.work_limit = 1}); }) / static_cast<double>(count);
  });
}

struct Case {
  const char* operation;
  const char* objects;
  std::size_t count;
  double (*seconds)(std::size_t count);
};

using Count = std::size_t;
constexpr std::array cases{
    Case{"A spill", "buffers", 1000, [](Count n) { return Scene{n}.with_buffers().spill(); }},
    Case{"statistics()", "blocks", 5000, [](Count n) { return Scene{n}.with_blocks().statistics(); }},
    Case{"A refusal", "blocks", 5000, [](Count n) { return Scene{n}.with_blocks().refusal(); }},
    Case{"A refusal", "buffers", 1000, [](Count n) { return Scene{n}.with_buffers().refusal(); }},
    Case{"A new buffer", "buffers", 1000, [](Count n) { return Scene{n}.with_buffers().new_buffer(); }},
    Case{"A block in an arena", "reservations", 4,
         [](Count n) { return Scene{n}.with_reservations().allocation_in_arena(); }},
    Case{"A block in an arena", "wrapped arenas", 50,
         [](Count n) { return Scene{n}.with_wrapped_memory().allocation_in_arena(); }},
    Case{"An ordinary block", "wrapped arenas", 50,
         [](Count n) { return Scene{n}.with_wrapped_memory().allocation(); }},
    Case{"A new arena", "wrapped arenas", 50,
         [](Count n) { return Scene{n}.with_wrapped_memory().new_arena(); }},
    Case{"find_pointer", "reservations", 4, [](Count n) { return Scene{n}.with_reservations().look_up(); }},
    Case{"Planning a step, streams apart", "steps", 1000,
         [](Count n) {
           return planning_per_step(
               n, [](Count step, auto& random) { return step - (4 * (1 + (random() % 4))); });
         }},
    Case{"Planning a step, streams that meet", "steps", 1000,
         [](Count n) {
           return planning_per_step(n, [](Count step, auto& random) { return step - 1 - (random() % 16); });
         }},
    Case{"Planning a step, half of all arrays live", "steps", 1000,
         [](Count n) {
           return planning_per_step(n, [n](Count step, auto& /*random*/) { return n - 1 - step; });
         }},
    Case{"A view", "open views of its buffer", 100, view_among_open_views},
    Case{"A view", "unfinished views of its buffer", 100, view_among_unfinished_views},
    Case{"statistics()", "frees that wait for a fence", 100, statistics_among_waiting_frees},
    Case{"A block", "streams", 4, [](Count n) { return Scene{n}.with_streams().allocation(); }},
    Case{"A free on another stream", "streams", 4,
         [](Count n) { return Scene{n}.with_streams().foreign_free(); }},
    Case{"statistics()", "streams", 4, [](Count n) { return Scene{n}.with_streams().statistics(); }},
    // Labels stay for the life of the process, so they come last.
    Case{"A refusal", "labels", 500, [](Count n) { return Scene{n}.with_labels().refusal(); }},
    Case{"A block", "labels", 500, [](Count n) { return Scene{n}.with_labels().allocation({.label = "7"}); }},
};

std::size_t host_bytes_of_an_arena() {
  Scene scene{200};
  const std::size_t before = mallinfo2().uordblks;
  scene.with_reservations();
  return (mallinfo2().uordblks - before) / scene.count;
}

}  // namespace

int main(int argc, char** argv) try {
  fmt::print("A reservation with one block takes {} of host memory.\n\n",
             pl::format_size(host_bytes_of_an_arena()));
  fmt::print("| Operation | Among N | N | µs | µs among 100 N | Ratio |\n|---|---|---|---|---|---|\n");
  for (const auto& [operation, objects, count, seconds] : cases) {
    if (argc > 1 && fmt::format("{} {}", operation, objects).find(argv[1]) == std::string::npos) continue;
    const double few = 1e6 * seconds(count);
    const double many = 1e6 * seconds(100 * count);
    fmt::print("| {} | {} | {} | {:.3g} | {:.3g} | {:.1f} |\n", operation, objects, count, few, many,
               many / few);
    std::fflush(stdout);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
