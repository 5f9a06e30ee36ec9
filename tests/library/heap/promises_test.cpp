// Random steps on a simulated device, with the five promises checked after each against what the device saw.

#include <cmath>
#include <random>
#include <set>

#include "common/labels.hpp"
#include "common/manual_driver.hpp"
#include "common/rig.hpp"
#include "library/driver/owned_stream.hpp"

namespace plimsoll::test {
namespace {

constexpr std::size_t page_bytes = SimulatedGpu::page_bytes;

bool are_disjoint(std::vector<Range> ranges) {
  std::ranges::sort(ranges, {}, &Range::address);
  return std::ranges::adjacent_find(ranges, [](Range a, Range b) { return a.end() > b.address; }) ==
         ranges.end();
}

class Walk {
 public:
  Walk(ManualDriver& driver, Device device, unsigned seed)
      : driver_{driver}, gpu_{driver.gpu()}, device_{std::move(device)}, random_{seed} {
    for (TestStream& user : streams_) renew(user);
  }

  void step() {
    const std::size_t budget_before = device_.budget_bytes();
    is_faulty_ = one_in(12);
    if (is_faulty_) {
      gpu_.fail_call({Call::reserve, Call::create, Call::map, Call::grant, Call::chunk, Call::make_event,
                      Call::record, Call::wait},
                     1 + static_cast<unsigned>(below(6)), {one_in(2)});
    }
    const std::size_t choice = below(100);
    if (choice < 6) {
      use_cache();
    } else if (choice < 46) {
      allocate();
    } else if (choice < 80) {
      free();
    } else if (choice < 84) {
      use_elsewhere();
    } else if (choice < 94) {
      gpu_.advance(below(8), below(12));
    } else if (choice < 96) {
      renew(streams_.at(below(streams_.size())));
    } else if (choice < 97) {
      device_.trim({.keep_bytes = below(budget_before), .wait = one_in(2)});
    } else if (choice < 98) {
      change_budget();
    } else {
      toggle_reservation();
    }
    gpu_.end_faults();
    check(std::max(budget_before, device_.budget_bytes()));
  }

  void free_all() {
    while (!blocks_.empty()) free();
    arena_ = {};
    device_.trim({.wait = true});
    EXPECT_EQ(gpu_.used_bytes(), 0U);
  }

  std::size_t refusals = 0;

 private:
  /// A stream of one of the kinds.
  struct TestStream {
    std::optional<detail::OwnedStream> native;
    Stream stream;
  };

  struct Live {
    Range range;
    std::vector<Range> physical;
    /// Its last user, after whose work all its earlier work is ordered.
    std::size_t user = 0;
    bool is_in_arena = false;
  };

  std::size_t below(std::size_t count) { return random_() % std::max<std::size_t>(count, 1); }
  bool one_in(std::size_t count) { return below(count) == 0; }

  /// The test's own calls must not be hit by the fault that is meant for the heap's.
  void order(std::size_t later, std::size_t earlier) {
    gpu_.end_faults();
    streams_.at(later).stream.wait_for(streams_.at(earlier).stream);
  }

  void renew(TestStream& user) {
    const auto index = static_cast<std::size_t>(&user - streams_.data());
    for (Live& block : blocks_) {
      if (block.user != index) continue;
      block.user = (index + 1) % streams_.size();
      order(block.user, index);
    }
    user.stream = {};
    user.native.reset();
    const std::size_t kind = below(7);
    if (kind < 2) {
      user.stream = device_.make_stream();
    } else if (kind == 2) {
      user.stream = device_.default_stream();
    } else {
      void* handle = user.native.emplace(driver_).get();
      user.stream = kind < 5 ? device_.raw_stream(handle) : device_.wrap_stream(handle);
    }
  }

  /// Promise 2, from the pages that the device sees under the live blocks.
  bool must_fit(std::size_t bytes) {
    std::map<Address, std::size_t> touched;
    for (const Live& block : blocks_) {
      if (block.is_in_arena) continue;
      for (const Range page : gpu_.pages_under(block.range)) touched[page.address] = page.bytes;
    }
    std::size_t needed_bytes = detail::round_up(bytes, page_bytes) + device_.statistics().reserved_bytes;
    for (const auto& [page, size] : touched) needed_bytes += size;
    return driver_.info().maps_pages && needed_bytes <= device_.budget_bytes();
  }

  void allocate() {
    const bool is_in_arena = arena_ && one_in(4);
    const auto most = static_cast<double>(is_in_arena ? arena_.capacity_bytes() : device_.budget_bytes() / 2);
    const double least = one_in(3) ? 1 : most / 32;
    auto bytes = static_cast<std::size_t>(
        std::exp(std::uniform_real_distribution{std::log(least), std::log(most)}(random_)));
    if (one_in(4)) bytes = detail::round_up(bytes, 1_MiB);
    const AllocateOptions options{.alignment = one_in(6) ? std::size_t{1} << below(24) : 256,
                                  .arena = is_in_arena ? &arena_ : nullptr,
                                  .avoid_stream_waits = one_in(8)};
    const std::size_t user = below(streams_.size());
    // Looking makes the heap fence its streams, so most requests go without.
    const std::optional<bool> foretold =
        !is_faulty_ && one_in(3) ? std::optional{device_.would_fit(bytes, options)} : std::nullopt;

    const std::size_t most_held_bytes =
        gpu_.used_bytes() + detail::round_up(bytes + options.alignment, page_bytes);
    const bool has_room = !is_faulty_ && !is_in_arena && most_held_bytes <= device_.budget_bytes();
    const std::pair waits{gpu_.call_count(Call::wait), *finished_tasks_};

    void* pointer = nullptr;
    try {
      pointer = device_.allocate(bytes, streams_.at(user).stream, options);
      ASSERT_TRUE(!has_room || waits == std::pair(gpu_.call_count(Call::wait), *finished_tasks_))
          << "a request waited though the budget had room";
    } catch (const Error&) {
      ASSERT_TRUE(is_faulty_);
      return;
    } catch (const OutOfMemory& error) {
      if (is_faulty_) return;
      ++refusals;
      ASSERT_NE(foretold, true) << error.what();
      if (is_in_arena) return;
      ASSERT_FALSE(must_fit(bytes)) << error.what();
      const Shortage shortage = error.shortage();
      ASSERT_EQ(shortage.requested_bytes, bytes);
      ASSERT_GT(shortage.needed_budget_bytes, device_.budget_bytes()) << error.what();
      if (!one_in(8) || shortage.needed_budget_bytes > 3 * first_budget_bytes_) return;
      device_.set_budget(shortage.needed_budget_bytes);
      ASSERT_NO_THROW(pointer = device_.allocate(bytes, streams_.at(user).stream, options));
    }
    if (foretold == false && driver_.capabilities().aliases_pages && is_in_arena) FAIL() << "it did fit";
    adopt({{detail::address_of(pointer), bytes}, {}, user, is_in_arena}, options.alignment);
  }

  void adopt(Live block, std::size_t alignment) {
    ASSERT_EQ(block.range.address % alignment, 0U);
    block.physical = gpu_.physical(block.range);
    ASSERT_FALSE(block.physical.empty());
    driver_.touch(streams_.at(block.user).stream.native(), block.range, true);
    driver_.enqueue(streams_.at(block.user).stream.native(), [count = finished_tasks_] { ++*count; });
    blocks_.push_back(std::move(block));
  }

  /// Its block is written after the free, as a framework's may be.
  void use_cache() {
    gpu_.end_faults();
    const std::size_t bytes = 1 + below(one_in(2) ? 1_MiB : device_.budget_bytes() / 4);
    try {
      void* pointer = cache_.allocate(bytes);
      cache_.deallocate(pointer);
      std::size_t live_bytes = bytes;
      for (const Live& block : blocks_) live_bytes += block.is_in_arena ? 0 : block.range.bytes;
      peak_live_bytes_ = std::max(peak_live_bytes_, live_bytes);
      driver_.touch(cache_stream_.get(), {detail::address_of(pointer), bytes}, true);
    } catch (const OutOfMemory& error) {
      ASSERT_FALSE(must_fit(bytes)) << error.what();
    }
  }

  void use_elsewhere() {
    if (blocks_.empty()) return;
    const Live& block = blocks_[below(blocks_.size())];
    const std::size_t user = below(streams_.size());
    order(user, block.user);
    driver_.touch(streams_.at(user).stream.native(), block.range, false);
    device_.declare_use(detail::pointer_to(block.range.address), streams_.at(user).stream);
  }

  void free() {
    if (blocks_.empty()) return;
    std::swap(blocks_[below(blocks_.size())], blocks_.back());
    const Live& block = blocks_.back();
    const std::size_t user = one_in(6) ? below(streams_.size()) : block.user;
    if (user != block.user) order(user, block.user);
    driver_.touch(streams_.at(user).stream.native(), block.range, false);
    device_.deallocate(detail::pointer_to(block.range.address), streams_.at(user).stream);
    blocks_.pop_back();
  }

  void change_budget() {
    const std::size_t before = device_.budget_bytes();
    const std::size_t wanted = (first_budget_bytes_ / 2) + below(first_budget_bytes_);
    try {
      device_.set_budget(wanted);
      EXPECT_EQ(device_.budget_bytes(), wanted);
    } catch (const OutOfMemory& error) {
      EXPECT_EQ(device_.budget_bytes(), before);
      EXPECT_GT(error.shortage().needed_budget_bytes, wanted);
    }
  }

  void toggle_reservation() {
    try {
      arena_ = arena_ ? Arena{} : device_.reserve(1 + below(device_.budget_bytes() / 3));
    } catch (const OutOfMemory&) {
      ++refusals;
    } catch (const Error&) {
      EXPECT_TRUE(is_faulty_);
    }
  }

  void check(std::size_t budget_bytes) {
    ASSERT_LE(gpu_.take_peak_bytes(), budget_bytes);
    ASSERT_THAT(gpu_.take_violations(), testing::IsEmpty());

    std::vector<Range> pieces;
    std::size_t live_bytes = 0;
    for (const Live& block : blocks_) {
      ASSERT_EQ(gpu_.physical(block.range), block.physical) << "a live block's memory changed";
      pieces.insert(pieces.end(), block.physical.begin(), block.physical.end());
      live_bytes += block.is_in_arena ? 0 : block.range.bytes;
    }
    ASSERT_TRUE(are_disjoint(pieces)) << "two live blocks share memory";
    peak_live_bytes_ = std::max(peak_live_bytes_, live_bytes);

    // Taking statistics fences the streams, which would hide faults in the lazy fencing. Half the walks do it
    // at every step, the others seldom.
    if (!looks_often_ && !one_in(25)) return;
    validate(device_);
    const Statistics statistics = device_.statistics();
    ASSERT_EQ(statistics.held_bytes, gpu_.used_bytes());
    ASSERT_EQ(statistics.live_bytes, live_bytes);
    ASSERT_EQ(statistics.peak_live_bytes, peak_live_bytes_);
  }

  ManualDriver& driver_;
  SimulatedGpu& gpu_;
  Device device_;
  std::mt19937_64 random_;
  bool looks_often_ = one_in(2);
  std::size_t first_budget_bytes_ = device_.budget_bytes();
  std::array<TestStream, 4> streams_;
  std::vector<Live> blocks_;
  Arena arena_;
  BlockCache cache_{device_, "cache"};
  detail::OwnedStream cache_stream_{driver_};
  std::shared_ptr<std::size_t> finished_tasks_ = std::make_shared<std::size_t>(0);
  bool is_faulty_ = false;
  std::size_t peak_live_bytes_ = 0;
};

using Promises = Rig;

// It has one thread at work, and would take ThreadSanitizer long.
PLIMSOLL_LABEL_SUITE(Promises, "skip_tsan");

TEST_P(Promises, HoldAfterEveryRandomStep) {
  const char* seeds = std::getenv("PLIMSOLL_TEST_SEEDS");
  const unsigned long seed_count = seeds != nullptr ? std::stoul(seeds) : 12;
  std::size_t refusals = 0;
  std::uint64_t pages_moved = 0;
  for (unsigned seed = 0; seed < seed_count && !HasFailure(); ++seed) {
    // The largest budget has pages of several sizes.
    const Device device = open(std::array{24_MiB, 100_MiB, 3_GiB}.at(seed % 3));
    Walk walk{dynamic_cast<ManualDriver&>(*driver_), device, seed};
    for (int step = 0; step < 1000 && !HasFailure(); ++step) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", step " << step);
      walk.step();
    }
    walk.free_all();
    gpu_->take_peak_bytes();
    refusals += walk.refusals;
    pages_moved += device.statistics().pages_moved;
  }
  EXPECT_GT(refusals, seed_count);
  EXPECT_EQ(pages_moved > seed_count, driver_->capabilities().aliases_pages);
}

// Blocks of about a page, in a few pages, leave the most intricate free ranges.
TEST_P(Promises, NoByteHasTwoUsesInAFullHeapOfFewPages) {
  const Device device = open(10_MiB);
  const Stream stream = device.make_stream();
  std::mt19937_64 random{1};
  std::vector<Range> blocks;
  for (int step = 0; step < 12000 && !HasFailure(); ++step) {
    const std::size_t bytes = 1 + (random() % (random() % 4 == 0 ? 256_KiB : 3_MiB));
    if (step % 200 == 0) device.trim({.wait = true});
    if (device.would_fit(bytes)) {
      blocks.push_back({detail::address_of(device.allocate(bytes, stream)), bytes});
      std::vector<Range> pieces;
      for (const Range block : blocks) std::ranges::copy(gpu_->physical(block), std::back_inserter(pieces));
      ASSERT_TRUE(are_disjoint(pieces)) << "step " << step;
      continue;
    }
    for (std::size_t count = 1 + (random() % 3); count != 0 && !blocks.empty(); --count) {
      std::swap(blocks[random() % blocks.size()], blocks.back());
      device.deallocate(detail::pointer_to(blocks.back().address), stream);
      blocks.pop_back();
    }
    validate(device);
  }
}

PLIMSOLL_RUN_ON(Promises, std::vector<std::string>{"manual", "manual_no_aliases", "manual_plain"});

}  // namespace
}  // namespace plimsoll::test
