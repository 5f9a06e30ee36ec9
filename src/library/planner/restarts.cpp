#include <bit>

#include "library/planner/compaction.hpp"
#include "library/planner/exact_search.hpp"
#include "library/planner/method.hpp"

namespace plimsoll::detail::planner {
namespace {

/// 1, 1, 2, 1, 1, 2, 4, ... from run 1 on: within a logarithm of the best fixed length of a run, whatever
/// that is (Luby, Sinclair and Zuckerman).
std::uint64_t luby(std::uint64_t run) noexcept {
  while (!std::has_single_bit(run + 1)) run -= std::bit_floor(run) - 1;
  return (run + 1) / 2;
}

class Restarts final : public Method {
 public:
  explicit Restarts(const Problem& problem) : problem_{problem}, search_{problem} {}

  void step(SearchState& state, Rng& rng, WorkCounter& counter) override {
    // A plan comes soonest from short runs, and often at the lower bound, as a search without slack sees its
    // mistakes at once. A proof takes one long run just under the best plan. Each kind gets half of the work.
    const bool is_long = long_steps_ < short_steps_;
    Bytes capacity = state.enough;
    if (!state.has_capacity && (is_long || rng.chance(0.3))) {
      capacity = state.peak - 1 - (is_long ? 0 : rng.part_of(state.peak - 1 - capacity));
    }
    const std::uint64_t steps_before = counter.steps();
    const auto outcome =
        search_.run(capacity, is_long ? long_failures_ : 100 * luby(++run_count_), rng, counter);
    (is_long ? long_steps_ : short_steps_) += counter.steps() - steps_before;
    if (is_long && outcome == ExactSearch::Outcome::undecided && !counter.is_spent()) long_failures_ *= 2;
    if (outcome == ExactSearch::Outcome::impossible) state.raise_lower_bound(capacity + 1);
    if (outcome == ExactSearch::Outcome::found) offer_compacted(problem_, search_.offsets(), state);
  }

 private:
  const Problem& problem_;
  ExactSearch search_;
  std::uint64_t run_count_ = 0;
  std::uint64_t long_failures_ = 200;
  std::uint64_t long_steps_ = 0;
  std::uint64_t short_steps_ = 0;
};

}  // namespace

std::unique_ptr<Method> make_restarts(const Problem& problem) { return std::make_unique<Restarts>(problem); }

}  // namespace plimsoll::detail::planner
