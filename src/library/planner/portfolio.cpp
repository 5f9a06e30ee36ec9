#include <algorithm>

#include "library/planner/exact_search.hpp"
#include "library/planner/method.hpp"
#include "library/planner/tangle.hpp"

namespace plimsoll::detail::planner {
namespace {

class Portfolio final : public Method {
 public:
  /// With a debt, the method waits until each of the others has had that many steps for each share.
  void add(std::unique_ptr<Method> method, double share, double debt = 0) {
    accounts_.push_back({std::move(method), share, debt});
  }

  void step(Standing& standing, Dice& dice, Meter& meter) override {
    Account& account = *std::ranges::min_element(accounts_, {}, &Account::debt);
    const std::uint64_t steps_before = meter.steps();
    const Bytes peak_before = standing.peak;
    meter.add(2000);
    account.method->step(standing, dice, meter);
    // A step that closes a good part of the gap is free, so a method goes on for as long as it pays.
    if (peak_before - standing.peak > (peak_before - standing.enough) / 32) return;
    account.debt += static_cast<double>(meter.steps() - steps_before) / account.share;
  }

 private:
  struct Account {
    std::unique_ptr<Method> method;
    double share = 0;
    /// Its steps so far, over its share. The method with the least goes next.
    double debt = 0;
  };

  std::vector<Account> accounts_;
};

}  // namespace

std::unique_ptr<Method> make_portfolio(const Problem& problem, RecipeShare recipes, bool seeks_core) {
  auto portfolio = std::make_unique<Portfolio>();
  const bool is_small = ExactSearch::suits(problem);
  portfolio->add(make_reordering(problem, recipes), is_small ? 1 : 4);
  // With few items the best plan is soon found, and what remains is its proof.
  if (is_small) portfolio->add(make_restarts(problem), problem.items.size() <= 64 ? 30 : 2);
  if (!is_small && seeks_core) portfolio->add(make_core_first(problem), 4);
  if (problem.items.size() <= 8 * ExactSearch::most_items) {
    portfolio->add(make_coalescing(problem), is_small ? 6 : 1);
  }
  portfolio->add(make_band_repair(problem), is_small ? 4 : 2);
  // It needs long runs, so it waits until the problem has proved hard.
  if (problem.items.size() > 64 && Tangle::suits(problem)) portfolio->add(make_annealing(problem), 40, 1e7);
  return portfolio;
}

}  // namespace plimsoll::detail::planner
