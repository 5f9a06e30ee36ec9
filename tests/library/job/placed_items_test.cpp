#include "library/job/placed_items.hpp"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

namespace plimsoll::detail::job {
namespace {

/// Those of arrays of every role, in a job whose streams meet more or less often.
std::vector<Lifetime> random_lifetimes(std::mt19937_64& random) {
  constexpr Moment step_count = 200;
  const std::size_t stream_count = 1 + (random() % 5);
  const std::uint64_t steps_between_waits = 1U << (random() % 8);
  std::vector<StepOrder> steps;
  for (Moment moment = 1; moment <= step_count; ++moment) {
    StepOrder& step = steps.emplace_back(StepOrder{random() % stream_count});
    if (moment > 1 && random() % steps_between_waits == 0)
      step.follows.push_back(moment - 1 - static_cast<Moment>(random() % std::min(moment - 1, 8U)));
  }
  const Schedule schedule{steps, stream_count};
  std::vector<Lifetime> lifetimes(2);
  while (lifetimes.size() < 300) {
    std::vector<Moment> uses{1 + static_cast<Moment>(random() % step_count)};
    while (random() % 2 == 0 && uses.back() < step_count)
      uses.push_back(
          std::min(step_count, uses.back() + 1 + static_cast<Moment>(random() % (2U << (random() % 6)))));
    const bool is_input = random() % 20 == 0;
    lifetimes.push_back(schedule.lifetime_of(uses, is_input, !is_input && random() % 20 == 0));
  }
  return lifetimes;
}

struct Place {
  std::size_t offset = 0;
  std::size_t bytes = 0;
};

std::size_t lowest_fit(const std::vector<Lifetime>& lifetimes, const std::vector<Place>& places,
                       std::size_t item, std::size_t bytes) {
  std::vector<Place> obstacles;
  for (std::size_t other = 0; other < places.size(); ++other) {
    if (places[other].bytes != 0 && lifetimes[item].meets(lifetimes[other]))
      obstacles.push_back(places[other]);
  }
  std::ranges::sort(obstacles, {}, &Place::offset);
  std::size_t offset = 0;
  for (const Place& obstacle : obstacles) {
    if (obstacle.offset < offset + bytes) offset = std::max(offset, obstacle.offset + obstacle.bytes);
  }
  return offset;
}

TEST(PlacedItems, FindsWhatALookAtEveryItemFinds) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    std::mt19937_64 random{seed};
    const std::vector<Lifetime> lifetimes = random_lifetimes(random);
    std::vector<const Lifetime*> pointers(lifetimes.size());
    std::iota(pointers.begin(), pointers.end(), lifetimes.data());
    PlacedItems placed{pointers};
    std::vector<Place> places(lifetimes.size());
    for (int turn = 0; turn < 600; ++turn) {
      const std::size_t item = random() % lifetimes.size();
      placed.remove(item);
      places[item] = {};
      const std::size_t bytes = 1 + (random() % 100);
      const std::size_t expected = lowest_fit(lifetimes, places, item, bytes);
      ASSERT_EQ(placed.place(item, bytes), expected) << "seed " << seed << ", turn " << turn;
      places[item] = {expected, bytes};
    }
  }
}

TEST(PlacedItems, GoesAboveObstaclesThatAreTooManyToPass) {
  constexpr std::size_t count = 20'000;
  const Lifetime permanent;
  PlacedItems placed{std::vector(count, &permanent)};
  for (std::size_t item = 2; item < 2000; ++item) placed.add(item, 2 * (item - 2), 1);
  placed.remove(102);
  placed.remove(1502);
  EXPECT_EQ(placed.place(0, 3), 199U);
  EXPECT_EQ(placed.place(1, 3), 3995U);
}

}  // namespace
}  // namespace plimsoll::detail::job
