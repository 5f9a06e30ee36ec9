// Seeded jobs on several streams, against a model that shares no code with them.

#include <bitset>
#include <deque>
#include <map>
#include <plimsoll/job.hpp>
#include <random>

#include "common/rig.hpp"

namespace plimsoll::test {
namespace {

class RandomJob {
 public:
  RandomJob(const Device& device, unsigned seed) : job{device}, random_{seed} {
    for (std::size_t count = 1 + below(4); count != 0; --count) streams.push_back(device.make_stream());
    for (int i = 0; i < 2; ++i) {
      declare(Kind::input);
      declare(Kind::kept);
    }
    // Some jobs keep to their streams, and others cross over all the time.
    const std::size_t crossing_percent = below(3) * 25;
    while (steps_.size() < step_count) add_step(crossing_percent);
  }

  /// Every two parts that share bytes are in order, and the parts of the peak are not.
  void check(const JobPlan& plan) const {
    EXPECT_EQ(plan.parts.size(), parts_.size());
    for (const JobPart& one : plan.parts) {
      EXPECT_GE(one.bytes, parts_.at(one.name).bytes);
      EXPECT_EQ(one.offset % 256, 0U);
      EXPECT_LE(one.offset + one.bytes, plan.arena_bytes);
      for (const JobPart& other : plan.parts) {
        const bool overlap = one.offset < other.offset + other.bytes && other.offset < one.offset + one.bytes;
        if (&one < &other && overlap && !may_share(one.name, other.name)) {
          ADD_FAILURE() << one.name << " overlaps " << other.name;
        }
      }
    }
    for (const JobPart& one : plan.peak) {
      for (const JobPart& other : plan.peak) EXPECT_FALSE(may_share(one.name, other.name));
    }
  }

  /// Queues a run, with what a caller does before and after it.
  void run(const Stream& stream, bool is_first) {
    job.reserve(stream);
    for (Held& array : arrays_) {
      if (array.kind == Kind::input || (array.kind == Kind::kept && is_first)) {
        put(stream, job.data(array.handle), array);
      }
    }
    // The last run's outputs are still there, although the next one's inputs are too.
    for (const Held& array : arrays_) {
      if (array.kind != Kind::temporary && !is_first) expect(stream, job.data(array.handle), array);
    }
    job.run(stream);
    for (const Held& array : arrays_) {
      if (array.kind == Kind::output || array.kind == Kind::kept)
        expect(stream, job.data(array.handle), array);
    }
  }

  [[nodiscard]] std::ptrdiff_t wrong_reads() const {
    EXPECT_GT(readings_.size(), step_count);
    return std::ranges::count_if(readings_, [](const auto& reading) {
      return reading.first != std::vector(reading.first.size(), reading.second);
    });
  }

  Job job;
  std::vector<Stream> streams;

 private:
  static constexpr std::size_t step_count = 48;
  enum class Kind : std::uint8_t { temporary, input, output, kept };
  struct Held {
    Kind kind;
    std::size_t bytes;
    std::string name{};
    JobArray<std::uint8_t> handle{};
    std::size_t stream = 0;
    std::uint8_t value = 0;
  };
  struct Part {
    Kind kind;
    std::size_t bytes;
    std::vector<std::size_t> uses{};
  };
  struct Step {
    std::size_t stream;
    std::vector<std::size_t> reads{};
    std::size_t write = 0;
    JobStep handle{};
    std::bitset<step_count> ancestors{};
  };

  std::size_t below(std::size_t limit) { return random_() % limit; }

  std::size_t declare(Kind kind) {
    Held& array =
        arrays_.emplace_back(Held{kind, 1 + below(3000), "array " + std::to_string(arrays_.size())});
    const auto make = std::array{&Job::temporary<std::uint8_t>, &Job::input<std::uint8_t>,
                                 &Job::output<std::uint8_t>, &Job::kept<std::uint8_t>};
    array.handle = (job.*make[static_cast<std::size_t>(kind)])(array.name, array.bytes);
    parts_[array.name] = {kind, array.bytes};
    return arrays_.size() - 1;
  }

  /// A recent array, so that lifetimes end.
  std::size_t pick(std::size_t stream, std::size_t crossing_percent) {
    const bool may_cross = below(100) < crossing_percent;
    std::size_t index = arrays_.size() - 1;
    while (index != 0 && ((!may_cross && arrays_[index].stream != stream) || below(2) == 0)) --index;
    return index != 0 ? index : below(4);
  }

  void add_step(std::size_t crossing_percent) {
    const std::size_t index = steps_.size();
    Step step{below(streams.size())};
    for (std::size_t count = below(3); count != 0; --count)
      step.reads.push_back(pick(step.stream, crossing_percent));
    step.write = below(4) == 0 ? pick(step.stream, crossing_percent)
                               : declare(below(12) == 0 ? Kind::output : Kind::temporary);
    arrays_[step.write].stream = step.stream;
    JobUses uses{{}, {arrays_[step.write].handle}, below(3) == 0 ? 1 + below(2000) : 0};
    for (const std::size_t read : step.reads) uses.reads.push_back(arrays_[read].handle);
    step.handle = job.add(streams[step.stream], "kernel", uses,
                          [this, index, bytes = uses.scratch_bytes](JobContext& context) {
                            launch(steps_[index], bytes, context);
                          });

    for (std::size_t earlier = 0; earlier < index; ++earlier) {
      const Step& other = steps_[earlier];
      const bool is_explicit = below(40 * step_count) < crossing_percent;
      if (is_explicit) job.order(other.handle, step.handle);
      if (is_explicit || other.stream == step.stream || other.write == step.write ||
          std::ranges::count(step.reads, other.write) != 0 ||
          std::ranges::count(other.reads, step.write) != 0) {
        (step.ancestors |= other.ancestors).set(earlier);
      }
    }
    for (const std::size_t read : step.reads) parts_[arrays_[read].name].uses.push_back(index);
    parts_[arrays_[step.write].name].uses.push_back(index);
    if (uses.scratch_bytes != 0) {
      parts_["scratch of step " + std::to_string(index) + " (kernel)"] = {
          Kind::temporary, uses.scratch_bytes, {index}};
    }
    steps_.push_back(step);
  }

  void launch(const Step& step, std::size_t scratch_bytes, JobContext& context) {
    const Stream& stream = context.stream();
    Held scratch{Kind::temporary, scratch_bytes};
    auto* const place = context.scratch<std::uint8_t>(scratch_bytes);
    put(stream, place, scratch);
    if (below(6) == 0) stream.enqueue([] { std::this_thread::sleep_for(std::chrono::microseconds{300}); });
    for (const std::size_t read : step.reads)
      expect(stream, context.read(arrays_[read].handle), arrays_[read]);
    put(stream, context.write(arrays_[step.write].handle), arrays_[step.write]);
    expect(stream, place, scratch);
  }

  void put(const Stream& stream, std::uint8_t* place, Held& array) {
    array.value = ++last_value_;
    stream.fill(place, array.value, array.bytes);
  }

  void expect(const Stream& stream, const std::uint8_t* place, const Held& array) {
    const auto unlike = static_cast<std::uint8_t>(~array.value);
    auto& bytes = readings_.emplace_back(std::vector(array.bytes, unlike), array.value).first;
    stream.copy(bytes.data(), place, bytes.size());
  }

  [[nodiscard]] bool precedes(const Part& one, const Part& other) const {
    if (one.kind == Kind::output || other.kind == Kind::input) return false;
    return std::ranges::all_of(other.uses, [&](std::size_t later) {
      return std::ranges::all_of(one.uses,
                                 [&](std::size_t earlier) { return steps_[later].ancestors[earlier]; });
    });
  }

  [[nodiscard]] bool may_share(const std::string& first, const std::string& second) const {
    const Part& one = parts_.at(first);
    const Part& other = parts_.at(second);
    if (one.kind == Kind::kept || other.kind == Kind::kept) return false;
    if (one.kind != Kind::temporary && other.kind != Kind::temporary) return false;
    return precedes(one, other) || precedes(other, one);
  }

  std::mt19937 random_;
  std::vector<Held> arrays_;
  std::vector<Step> steps_;
  std::map<std::string, Part> parts_;
  std::deque<std::pair<std::vector<std::uint8_t>, std::uint8_t>> readings_;
  std::uint8_t last_value_ = 0;
};

using RandomJobs = Rig;

TEST_P(RandomJobs, KeepTheirDataAndShareOnlyWhatIsInOrder) {
  const char* seeds = std::getenv("PLIMSOLL_TEST_SEEDS");
  const unsigned long seed_count = seeds != nullptr ? std::stoul(seeds) : 16;
  const Device device = open();
  std::size_t arena_bytes = 0;
  std::size_t peak_bytes = 0;
  for (unsigned seed = 0; seed < seed_count && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomJob subject{device, seed};
    const JobPlan plan = subject.job.plan({.work_limit = 500});
    subject.check(plan);
    arena_bytes += plan.arena_bytes;
    peak_bytes += plan.peak_live_bytes;

    // Nothing waits between the runs, which are given different streams.
    const Stream last = device.make_stream();
    subject.run(subject.streams.front(), true);
    subject.run(subject.streams.back(), false);
    subject.run(last, false);
    last.synchronize();
    EXPECT_EQ(subject.wrong_reads(), 0);
  }
  EXPECT_GE(arena_bytes, peak_bytes);
  EXPECT_LT(arena_bytes, peak_bytes + (peak_bytes / 5));
}

PLIMSOLL_RUN_ON(RandomJobs, std::vector<std::string>{"manual", "host", "cuda", "sycl_mapped"});

}  // namespace
}  // namespace plimsoll::test
