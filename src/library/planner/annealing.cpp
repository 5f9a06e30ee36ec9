#include <algorithm>

#include "library/planner/first_fit.hpp"
#include "library/planner/method.hpp"
#include "library/planner/tangle.hpp"

namespace plimsoll::detail::planner {
namespace {

/// A run heats the order of the best plan, cools it, makes plans of its last orders, and repairs the best of
/// those. Each run is longer than the last.
class Annealing final : public Method {
 public:
  explicit Annealing(const Problem& problem) : problem_{problem}, first_fit_{problem} {}

  void step(Standing& standing, Dice& dice, Meter& meter) override {
    if (!run_) start_run(*standing.best, dice);
    Run& run = *run_;
    run.standing.enough = standing.enough;
    const std::uint64_t steps_before = meter.steps();
    if (run.shakes_left > 0) {
      cool(run, dice, meter);
      run.repair_steps_left += (meter.steps() - steps_before) / 4;
    } else if (run.standing.best && run.repair_steps_left > 0) {
      run.repair->step(run.standing, dice, meter);
      run.repair_steps_left -= std::min(run.repair_steps_left, meter.steps() - steps_before);
    } else {
      run_.reset();
      return;
    }
    if (run.standing.best) standing.offer(*run.standing.best, run.standing.peak);
  }

 private:
  struct Run {
    std::uint64_t shakes_left = 0;
    std::unique_ptr<Method> repair;
    std::uint64_t repair_steps_left = 0;
    /// Its own, as before the repair its plan is rarely the best of all.
    Standing standing{.peak = unbounded};
  };

  void start_run(const Offsets& best, Dice& dice) {
    if (!tangle_) tangle_ = std::make_unique<Tangle>(problem_);
    tangle_->follow(best, dice);
    shakes_in_run_ += 256;
    run_ = std::make_unique<Run>(Run{shakes_in_run_, make_band_repair(problem_)});
  }

  void cool(Run& run, Dice& dice, Meter& meter) {
    const float left = static_cast<float>(--run.shakes_left) / static_cast<float>(shakes_in_run_);
    tangle_->shake((2.5F * left * left) + 0.01F, dice, meter);
    if (left > 0.25F || run.shakes_left % 16 != 0) return;
    Offsets offsets;
    if (!first_fit_.place(tangle_->item_order(), offsets, meter)) return;
    first_fit_.polish(offsets, run.standing, meter);
  }

  const Problem& problem_;
  FirstFit first_fit_;
  /// Made when it is needed, as most problems are solved before.
  std::unique_ptr<Tangle> tangle_;
  std::uint64_t shakes_in_run_ = 0;
  std::unique_ptr<Run> run_;
};

}  // namespace

std::unique_ptr<Method> make_annealing(const Problem& problem) {
  return std::make_unique<Annealing>(problem);
}

}  // namespace plimsoll::detail::planner
