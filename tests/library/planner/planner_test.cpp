#include <gmock/gmock.h>

#include <plimsoll/error.hpp>
#include <plimsoll/planner.hpp>

#include "library/planner/compaction.hpp"
#include "library/planner/effort.hpp"
#include "library/planner/exact_search.hpp"
#include "library/planner/stacking_order.hpp"

namespace plimsoll::test {
namespace {

using detail::planner::Rng;
using PlanBuffers = std::vector<PlanBuffer>;

bool takes_space_at(const PlanBuffer& buffer, std::int64_t moment) {
  const auto holds = [&](TimeSpan span) { return span.lower <= moment && moment < span.upper; };
  return holds(buffer.lifetime) && std::ranges::none_of(buffer.gaps, holds);
}

/// Tries every offset of every buffer. Moments are from 0 to 31, and sizes are not zero.
class BruteForce {
 public:
  explicit BruteForce(const PlanBuffers& buffers) : buffers_{buffers}, offsets_(buffers.size()) {
    for (const PlanBuffer& buffer : buffers) {
      unsigned& moments = moments_.emplace_back();
      for (unsigned moment = 0; moment < 32; ++moment) {
        if (takes_space_at(buffer, moment)) moments |= 1U << moment;
      }
    }
  }

  bool fits(std::size_t capacity_bytes, std::size_t next = 0) {
    if (next == buffers_.size()) return true;
    const PlanBuffer& buffer = buffers_[next];
    std::size_t& offset = offsets_[next];
    for (offset = 0; offset + buffer.bytes <= capacity_bytes; offset += buffer.alignment) {
      bool is_free = buffer.pinned_offset.value_or(offset) == offset;
      for (std::size_t other = 0; is_free && other < next; ++other) {
        is_free = (moments_[next] & moments_[other]) == 0 || offset + buffer.bytes <= offsets_[other] ||
                  offsets_[other] + buffers_[other].bytes <= offset;
      }
      if (is_free && fits(capacity_bytes, next + 1)) return true;
    }
    return false;
  }

 private:
  const PlanBuffers& buffers_;
  std::vector<unsigned> moments_;
  std::vector<std::size_t> offsets_;
};

/// The seed's low bits select alignments, gaps and a pin. No moment holds more than `load_bytes`.
PlanBuffers tight_problem(std::uint64_t seed, std::size_t count, std::int64_t duration,
                          std::size_t load_bytes) {
  Rng rng{seed};
  PlanBuffers buffers;
  std::vector<std::size_t> loads(static_cast<std::size_t>(duration));
  for (std::size_t tries = 0; tries < 20 * count && buffers.size() < count; ++tries) {
    const std::int64_t lower = rng.below(duration);
    PlanBuffer buffer{{lower, std::min(duration, lower + 1 + rng.below(5))}, 1 + rng.below(load_bytes / 2)};
    if (seed % 2 == 1) buffer.alignment = seed % 16 < 8 ? 2 : 1 + rng.below(3U);
    if (seed % 4 >= 2 && buffer.lifetime.upper > lower + 2) buffer.gaps = {{lower + 1, lower + 2}};
    if (seed % 8 >= 4 && buffers.empty()) buffer.pinned_offset = buffer.alignment * rng.below(3U);
    const auto own = std::span{loads}.subspan(static_cast<std::size_t>(lower),
                                              static_cast<std::size_t>(buffer.lifetime.upper - lower));
    if (std::ranges::max(own) + buffer.bytes > load_bytes) continue;
    for (std::size_t& load : own) load += buffer.bytes;
    buffers.push_back(buffer);
  }
  return buffers;
}

/// Eight rows that each fill 24 moments with buffers of one size.
PlanBuffers full_rows(Rng& rng) {
  PlanBuffers buffers;
  for (std::size_t row = 0; row < 8; ++row) {
    for (std::int64_t lower = 0; lower < 24; lower = buffers.back().lifetime.upper) {
      buffers.push_back({{lower, std::min<std::int64_t>(24, lower + 1 + rng.below(6))}, 40 + (4 * row), 4});
    }
  }
  return buffers;
}

/// No moment has more than 4 bytes, but no plan has fewer than 5.
const PlanBuffers interlocked{{{0, 1}, 2}, {{0, 3}, 2}, {{1, 4}, 1}, {{2, 5}, 1},
                              {{3, 5}, 1}, {{4, 6}, 2}, {{5, 6}, 2}, {{1, 2}, 1}};

TEST(Planner, AgreesWithBruteForce) {
  int proofs = 0;
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    const PlanBuffers buffers = tight_problem(seed, 7, 6, 7);
    const Plan plan = make_plan(buffers, {.seed = seed, .thread_count = 1});
    ASSERT_TRUE(plan.is_optimal());
    BruteForce brute_force{buffers};
    ASSERT_TRUE(brute_force.fits(plan.peak_bytes));
    ASSERT_FALSE(brute_force.fits(plan.peak_bytes - 1));
    ASSERT_EQ(make_plan(buffers, {.capacity_bytes = plan.peak_bytes, .thread_count = 1}).fits, true);
    const Plan refused = make_plan(buffers, {.capacity_bytes = plan.peak_bytes - 1, .thread_count = 1});
    ASSERT_EQ(refused.fits, false);
    if (refused.work_done != 0) ++proofs;
  }
  EXPECT_GT(proofs, 30);
}

// Heuristics find most plans first, and would hide a search that prunes too much.
TEST(Planner, ExactSearchGivesOneAnswerInEveryOrder) {
  using detail::planner::ExactSearch;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    const PlanBuffers buffers = tight_problem(seed, 16, 8, 10);
    std::vector<std::int64_t> moments;
    const auto problem = detail::planner::make_problem(buffers, moments);
    ExactSearch search{problem};
    Rng rng{seed};
    detail::planner::WorkCounter counter;
    std::int64_t least = 1;
    while (search.run(least, UINT64_MAX, rng, counter) == ExactSearch::Outcome::impossible) ++least;
    for (int run = 0; run < 4; ++run) {
      ASSERT_EQ(search.run(least - 1, UINT64_MAX, rng, counter), ExactSearch::Outcome::impossible) << seed;
      ASSERT_EQ(search.run(least, UINT64_MAX, rng, counter), ExactSearch::Outcome::found) << seed;
    }
    std::vector<std::size_t> offsets(buffers.size());
    for (std::size_t index = 0; index < offsets.size(); ++index) {
      offsets[problem.items[index].origin] = static_cast<std::size_t>(search.offsets()[index]);
    }
    ASSERT_EQ(check_plan(buffers, offsets, least), std::nullopt) << seed;
  }
}

// Without first fit and repair, which would hide a tangle that misjudges its moves.
TEST(Planner, CoolingAStackingOrderUndoesARandomOrder) {
  namespace planner = detail::planner;
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    Rng rng{seed};
    PlanBuffers buffers = full_rows(rng);
    if (seed % 2 == 1) buffers.erase(buffers.begin() + 2);
    std::vector<std::int64_t> moments;
    const auto problem = planner::make_problem(buffers, moments);
    ASSERT_TRUE(planner::StackingOrder::suits(problem));
    planner::StackingOrder stacking{problem};
    planner::Offsets offsets(buffers.size());
    for (auto& offset : offsets) offset = rng.below(400);
    stacking.follow(offsets, rng);
    const auto percent_of_bound = [&] {
      planner::HeightMap heights{problem};
      planner::drop(problem, stacking.item_order(), heights, offsets);
      return 100 * problem.peak_of(offsets) / std::ranges::max(problem.loads);
    };
    EXPECT_GT(percent_of_bound(), 150) << seed;
    planner::WorkCounter counter;
    for (int left = 300; left > 0; --left)
      stacking.shake(static_cast<float>(left * left) / 9e4F, rng, counter);
    EXPECT_LT(percent_of_bound(), 110) << seed;
  }
}

TEST(Planner, AnnealingGivesValidPlansThatRepeat) {
  namespace planner = detail::planner;
  Rng rows_rng{1};
  PlanBuffers buffers = full_rows(rows_rng);
  buffers.erase(buffers.begin() + 2);
  std::vector<std::int64_t> moments;
  const auto problem = planner::make_problem(buffers, moments);
  const auto anneal = [&] {
    planner::SearchState state{.peak = planner::unbounded};
    planner::offer_compacted(problem, planner::Offsets(buffers.size()), state);
    const auto annealing = planner::make_annealing(problem);
    Rng rng{2};
    for (planner::WorkCounter counter; counter.steps() < 30'000'000;) annealing->step(state, rng, counter);
    std::vector<std::size_t> offsets(buffers.size());
    for (std::size_t index = 0; index < offsets.size(); ++index) {
      offsets[problem.items[index].origin] = static_cast<std::size_t>((*state.best)[index]);
    }
    return offsets;
  };
  const std::vector<std::size_t> offsets = anneal();
  EXPECT_EQ(check_plan(buffers, offsets, std::ranges::max(problem.loads) * 103 / 100), std::nullopt);
  EXPECT_EQ(anneal(), offsets);
}

TEST(Planner, FindsTheRingInWhichCachesThatGrowByCopyingFit) {
  constexpr std::int64_t cache_count = 40;
  Rng rng{1};
  PlanBuffers buffers;
  for (std::int64_t turn = 0; turn < 30 * cache_count; ++turn) {
    const bool is_new = turn < cache_count || rng.chance(0.05);
    const std::size_t bytes =
        is_new ? 64 + rng.below(2000U) : buffers[buffers.size() - cache_count].bytes + 1;
    buffers.push_back({{turn, turn + cache_count + 1}, bytes, 1 + rng.below(3U)});
  }
  const Plan plan = make_plan(buffers, {.work_limit = 16'000});
  EXPECT_LE(plan.peak_bytes, plan.lower_bound_bytes * 103 / 100);
}

TEST(Planner, BlamesTheStretchThatCannotFitAndNotTheFullest) {
  PlanBuffers buffers = interlocked;
  buffers.push_back({{-9, -8}, 4});
  ASSERT_FALSE(BruteForce{interlocked}.fits(4));
  const Plan plan = make_plan(buffers, {.capacity_bytes = 4});
  EXPECT_EQ(plan.fits, false);
  EXPECT_EQ(plan.lower_bound_bytes, 5);
  EXPECT_EQ(plan.tightest_moment, 0);
  EXPECT_THAT(plan.tightest_buffers, testing::ElementsAre(0, 1));
  EXPECT_EQ(make_plan(buffers, {.capacity_bytes = 4, .work_limit = 0}).fits, std::nullopt);
}

TEST(Planner, RepeatsWithASeedAndAWorkLimitOnAnyNumberOfThreads) {
  for (const std::size_t count : {300U, 1500U}) {
    const PlanBuffers buffers = tight_problem(15, count, static_cast<std::int64_t>(count / 5), 100'000);
    const Plan alone = make_plan(buffers, {.work_limit = 50'000, .seed = 7, .thread_count = 1});
    const Plan together = make_plan(buffers, {.work_limit = 50'000, .seed = 7, .thread_count = 3});
    EXPECT_LT(alone.peak_bytes, make_plan(buffers, {.work_limit = 0}).peak_bytes);
    EXPECT_EQ(alone.offsets, together.offsets);
    EXPECT_EQ(alone.work_done, together.work_done);
    EXPECT_LT(alone.work_done, 75'000);
  }
}

TEST(Planner, KeepsItsBestPlanWhenToldToStopAndPassesOnWhatTheCallbackThrows) {
  const PlanBuffers buffers = tight_problem(9, 3000, 300, 100'000);
  std::vector<std::size_t> peaks;
  PlanOptions options{.time_limit = std::chrono::hours{1}, .progress = [&](const PlanProgress& progress) {
                        peaks.push_back(progress.peak_bytes);
                        return peaks.size() < 2;
                      }};
  const Plan plan = make_plan(buffers, options);
  ASSERT_EQ(peaks.size(), 2);
  EXPECT_LE(plan.peak_bytes, peaks.back());
  options.progress = [calls = 0](const PlanProgress&) mutable {
    return ++calls < 2 ? true : throw std::bad_cast{};
  };
  EXPECT_THROW(make_plan(buffers, options), std::bad_cast);
}

TEST(Planner, PlacesBuffersThatTakeNoSpace) {
  EXPECT_TRUE(make_plan({}).is_optimal());
  const Plan plan =
      make_plan({{{0, 9}, 0}, {{3, 3}, 7}, {{0, 9}, 5, 1, std::nullopt, {{0, 9}}}, {{0, 9}, 2}});
  EXPECT_THAT(plan.offsets, testing::Each(0));
  EXPECT_EQ(plan.peak_bytes, 7);
}

TEST(Planner, ValidatorFindsEachKindOfFlaw) {
  const PlanBuffers buffers{{{0, 4}, 4, 2, std::nullopt, {{1, 3}}}, {{1, 3}, 4}, {{3, 5}, 1, 1, 5}};
  const auto flaw = [&](const std::vector<std::size_t>& offsets, std::size_t capacity_bytes = 99) {
    return check_plan(buffers, offsets, capacity_bytes).value_or("none");
  };
  EXPECT_EQ(flaw({0, 0, 5}, 6), "none");
  EXPECT_EQ(flaw({0, 0, 5}, 5), "buffer 2 at 5 ends past the capacity of 5 bytes");
  EXPECT_EQ(flaw({2, 0, 5}), "buffer 2 collides at moment 3 and offset 5 with buffer 0");
  EXPECT_EQ(flaw({1, 0, 5}), "buffer 0 at 1 is not aligned to 2");
  EXPECT_EQ(flaw({0, 0, 6}), "buffer 2 is at 6 but pinned at 5");
  EXPECT_EQ(flaw({0, 0}), "there are 2 offsets for 3 buffers");
  EXPECT_THAT(flaw({0, SIZE_MAX, 5}, SIZE_MAX), testing::HasSubstr("past the capacity"));
  EXPECT_THROW(make_plan({{{1, 0}, 1}}), Error);
}

}  // namespace
}  // namespace plimsoll::test
