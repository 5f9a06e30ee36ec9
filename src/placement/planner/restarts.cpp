#include <bit>

#include "placement/planner/exact_search.hpp"
#include "placement/planner/gravity.hpp"
#include "placement/planner/method.hpp"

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

  void step(Standing& standing, Dice& dice, Meter& meter) override {
    // The lower bound is often the easiest aim, as a search without slack sees its mistakes at once. Just
    // under the best plan is where a proof of optimality comes from.
    Bytes capacity = standing.enough;
    if (!standing.has_capacity && dice.chance(0.4)) {
      capacity = standing.peak - 1 - (dice.chance(0.5) ? dice.part_of(standing.peak - 1 - capacity) : 0);
    }
    const auto outcome = search_.run(capacity, 100 * luby(++run_count_), dice, meter);
    if (outcome == ExactSearch::Outcome::impossible) standing.raise_lower_bound(capacity + 1);
    if (outcome == ExactSearch::Outcome::found) offer_compacted(problem_, search_.offsets(), standing);
  }

 private:
  const Problem& problem_;
  ExactSearch search_;
  std::uint64_t run_count_ = 0;
};

}  // namespace

std::unique_ptr<Method> make_restarts(const Problem& problem) { return std::make_unique<Restarts>(problem); }

}  // namespace plimsoll::detail::planner
