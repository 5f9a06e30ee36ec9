#pragma once

#include <random>

#include "common/rig.hpp"

namespace plimsoll::test {

/// Allocates, frees, sleeps and wakes at random, and knows what each block must then hold.
class RandomSleeps {
 public:
  /// Checks that a block which is awake holds the value.
  using Check =
      std::function<void(const Stream& stream, char* pointer, std::size_t bytes, std::uint8_t value)>;

  static unsigned long seed_count() {
    const char* seeds = std::getenv("PLIMSOLL_TEST_SEEDS");
    return seeds != nullptr ? std::stoul(seeds) : 4;
  }

  /// With `overflows`, most blocks have that option.
  RandomSleeps(const Device& device, unsigned seed, bool overflows)
      : device_{device},
        streams_{device.make_stream(), device.make_stream()},
        random_{seed},
        overflows_{overflows} {}

  void run(const Check& check) {
    for (std::uint8_t step = 1; step < 70 && !testing::Test::HasFailure(); ++step) {
      shortage_of([&] { act(step); });
      validate(device_);
      device_.synchronize();
      std::size_t sleeping_bytes = 0;
      for (Known& each : known_) {
        sleeping_bytes += each.is_asleep ? each.block.size() : 0;
        if (!each.is_asleep && !each.block.empty())
          check(streams_[0], each.block.data(), each.block.size(), each.value);
      }
      EXPECT_EQ(device_.statistics().sleeping_bytes, sleeping_bytes);
    }
    known_ = {};
    device_.trim({.wait = true});
    EXPECT_EQ(device_.statistics().held_bytes, 0U);
  }

 private:
  struct Known {
    Array<char> block;
    std::string_view label;
    std::uint8_t value = 0;
    bool is_asleep = false;
    bool is_discarded = false;

    [[nodiscard]] bool is_of(std::string_view wanted) const {
      return !block.empty() && (wanted.empty() || label == wanted);
    }
  };

  void act(std::uint8_t value) {
    constexpr std::array<std::string_view, 3> labels{"", "a", "b"};
    const std::string_view label = labels.at(random_() % labels.size());
    const auto action = random_() % 10;
    if (action < 2) {
      sleep(label, action == 0);
    } else if (action < 4) {
      wake(label);
    } else {
      Known& slot = known_.at(random_() % known_.size()) = {};
      const std::size_t bytes = 1 + (random_() % (action < 6 ? 300_KiB : 5_MiB));
      const Stream& stream = streams_.at(random_() % streams_.size());
      slot = {
          {device_, bytes, stream, {.label = label, .overflow = overflows_ && action != 9}}, label, value};
      fill(slot, stream);
    }
  }

  void sleep(std::string_view label, bool discards) {
    device_.sleep({label, discards});
    for (Known& each : known_) {
      if (each.is_of(label) && !std::exchange(each.is_asleep, true)) each.is_discarded = discards;
    }
  }

  void wake(std::string_view label) {
    device_.wake({label});
    for (Known& each : known_) {
      if (!each.is_of(label)) continue;
      each.is_asleep = false;
      if (std::exchange(each.is_discarded, false)) fill(each, streams_[0]);
    }
  }

  static void fill(Known& known, const Stream& stream) {
    stream.fill(known.block.data(), static_cast<char>(known.value), known.block.size());
  }

  Device device_;
  std::array<Stream, 2> streams_;
  std::mt19937 random_;
  bool overflows_;
  std::array<Known, 8> known_;
};

}  // namespace plimsoll::test
