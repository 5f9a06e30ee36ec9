// Streams that take turns on one thread, and free each other's blocks.

#include <cmath>
#include <random>

#include "common/labels.hpp"
#include "common/rig.hpp"
#include "library/device/access.hpp"

namespace plimsoll::test {
namespace {

class ManyStreams : public Rig {
 protected:
  struct Held {
    char* pointer = nullptr;
    std::size_t bytes = 0;
    std::size_t stream = 0;
  };

  void open_streams(std::optional<std::size_t> budget_bytes) {
    device_ = open(budget_bytes);
    std::ranges::generate(streams_, [&] { return device_.make_stream(); });
  }

  void TearDown() override {
    streams_ = {};
    device_ = {};
    Rig::TearDown();
  }

  /// The simulated GPU fails the test if these writes race with those to an earlier block.
  void touch(const Held& block) {
    for (std::size_t offset = 0; offset < block.bytes; offset += 1_MiB)
      write(streams_.at(block.stream), block.pointer + offset, 1, 1);
    write(streams_.at(block.stream), block.pointer + block.bytes - 1, 1, 1);
  }

  void free_one() {
    std::swap(blocks_[random_() % blocks_.size()], blocks_.back());
    Held block = blocks_.back();
    blocks_.pop_back();
    if (random_() % 2 == 0) {
      const std::size_t consumer = random_() % streams_.size();
      streams_.at(consumer).wait_for(streams_.at(std::exchange(block.stream, consumer)));
    }
    touch(block);
    device_.deallocate(block.pointer, streams_.at(block.stream));
    live_bytes_ -= block.bytes;
  }

  void replace_blocks(int count, std::size_t most_live_bytes, const std::function<void()>& let_time_pass) {
    std::uniform_real_distribution log_bytes{std::log(4096.0), std::log(static_cast<double>(12_MiB))};
    for (; count != 0; --count) {
      const auto bytes = static_cast<std::size_t>(std::exp(log_bytes(random_)));
      while (live_bytes_ + bytes > most_live_bytes) free_one();
      const std::size_t stream = random_() % streams_.size();
      touch(blocks_.emplace_back(
          Held{static_cast<char*>(device_.allocate(bytes, streams_.at(stream))), bytes, stream}));
      live_bytes_ += bytes;
      let_time_pass();
    }
  }

  Device device_;
  std::array<Stream, 6> streams_;
  std::vector<Held> blocks_;
  std::size_t live_bytes_ = 0;
  std::mt19937 random_{1};
};

TEST_P(ManyStreams, NeverTouchEachOthersBytesHoweverFarTheDeviceIsBehind) {
  open_streams(128_MiB);
  for (std::size_t round = 0; round < 12; ++round) {
    replace_blocks(100, 64_MiB, [&] {
      round % 2 == 0 ? gpu_->run_all() : gpu_->advance(random_(), random_() % (4 * round));
      validate(device_);
    });
    if (round % 4 == 3) {
      streams_[1].wait_for(streams_[0]);
      for (Held& block : blocks_) block.stream = std::max<std::size_t>(block.stream, 1);
      streams_[0] = device_.make_stream();
    }
  }
  EXPECT_EQ(device_.statistics().live_bytes, live_bytes_);
  while (!blocks_.empty()) free_one();
  device_.trim({.wait = true});
  EXPECT_EQ(device_.statistics().held_bytes, 0U);
}

TEST_P(ManyStreams, SoonStopCallingTheDriverForMemory) {
  open_streams(std::nullopt);
  const auto finish = [&] { gpu_->run_all(); };
  replace_blocks(1000, 96_MiB, finish);
  const std::uint64_t calls = device_.statistics().mapping_calls;
  replace_blocks(1000, 96_MiB, finish);
  EXPECT_LE(device_.statistics().mapping_calls - calls, 60U);
  EXPECT_LE(device_.statistics().peak_held_bytes, (device_.info().maps_pages ? 2 : 3) * 96_MiB);
}

TEST_P(ManyStreams, ASharedBlockRemembersItsStream) {
  open_streams(128_MiB);
  replace_blocks(500, 64_MiB, [&] { gpu_->run_all(); });
  detail::DeviceCore& core = detail::Access::core(device_);
  for (const Held& block : blocks_) {
    EXPECT_EQ(core.heap().stream_of(detail::address_of(block.pointer)),
              detail::Access::ref(streams_.at(block.stream)).id);
  }
}

PLIMSOLL_RUN_ON(ManyStreams, std::vector<std::string>{"manual", "manual_plain"});

}  // namespace
}  // namespace plimsoll::test
