#include <algorithm>

#include "library/planner/first_fit.hpp"
#include "library/planner/method.hpp"
#include "library/planner/stacking_order.hpp"

namespace plimsoll::detail::planner {
namespace {

/// A run heats the order of the best plan, cools it, makes plans of its last orders, and repairs the best of
/// those. Each run is longer than the last.
class Annealing final : public Method {
 public:
  explicit Annealing(const Problem& problem) : problem_{problem}, first_fit_{problem} {}

  void step(SearchState& state, Rng& rng, WorkCounter& counter) override {
    if (!run_) start_run(*state.best, rng);
    Run& run = *run_;
    run.state.enough = state.enough;
    const std::uint64_t steps_before = counter.steps();
    if (run.shakes_left > 0) {
      cool(run, rng, counter);
      run.repair_steps_left += (counter.steps() - steps_before) / 4;
    } else if (run.state.best && run.repair_steps_left > 0) {
      run.repair->step(run.state, rng, counter);
      run.repair_steps_left -= std::min(run.repair_steps_left, counter.steps() - steps_before);
    } else {
      run_.reset();
      return;
    }
    if (run.state.best) state.offer(*run.state.best, run.state.peak);
  }

 private:
  struct Run {
    std::uint64_t shakes_left = 0;
    std::unique_ptr<Method> repair;
    std::uint64_t repair_steps_left = 0;
    /// Its own, as before the repair its plan is rarely the best of all.
    SearchState state{.peak = unbounded};
  };

  void start_run(const Offsets& best, Rng& rng) {
    if (!stacking_) stacking_ = std::make_unique<StackingOrder>(problem_);
    stacking_->follow(best, rng);
    shakes_in_run_ += 256;
    run_ = std::make_unique<Run>(Run{shakes_in_run_, make_band_repair(problem_)});
  }

  void cool(Run& run, Rng& rng, WorkCounter& counter) {
    const float left = static_cast<float>(--run.shakes_left) / static_cast<float>(shakes_in_run_);
    stacking_->shake((2.5F * left * left) + 0.01F, rng, counter);
    if (left > 0.25F || run.shakes_left % 16 != 0) return;
    Offsets offsets;
    if (!first_fit_.place(stacking_->item_order(), offsets, counter)) return;
    first_fit_.polish(offsets, run.state, counter);
  }

  const Problem& problem_;
  FirstFit first_fit_;
  /// Made when it is needed, as most problems are solved before.
  std::unique_ptr<StackingOrder> stacking_;
  std::uint64_t shakes_in_run_ = 0;
  std::unique_ptr<Run> run_;
};

}  // namespace

std::unique_ptr<Method> make_annealing(const Problem& problem) {
  return std::make_unique<Annealing>(problem);
}

}  // namespace plimsoll::detail::planner
