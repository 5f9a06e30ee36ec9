#include <array>
#include <cmath>
#include <optional>

#include "library/planner/first_fit.hpp"
#include "library/planner/gravity.hpp"
#include "library/planner/method.hpp"
#include "library/planner/skyline.hpp"

namespace plimsoll::detail::planner {
namespace {

/// An order of items: by falling sum of these weights times the logarithms of their measures.
struct Recipe {
  double size = 0;
  double length = 0;
  double load = 0;
  /// Noise in proportion to size. The few largest items decide a plan; the rest pack best in a regular order.
  double noise = 0;
  bool uses_skyline = false;
};

constexpr double tie_breaker = 1e-4;
constexpr double overriding = 1e6;
constexpr std::array fixed_recipes{
    Recipe{.size = tie_breaker, .length = 1, .load = overriding},
    Recipe{.size = 1},
    Recipe{.size = tie_breaker, .length = 1},
    Recipe{.size = 1, .length = 1},
    Recipe{.size = 1, .length = tie_breaker},
    Recipe{.size = 1, .uses_skyline = true},
};

Recipe draw_recipe(Dice& dice) {
  Recipe recipe{.size = 1, .noise = 4 * dice.fraction(), .uses_skyline = dice.chance(0.6)};
  const double kind = dice.fraction();
  if (kind < 0.5) {
    recipe.length = 0.4 * dice.fraction() * dice.fraction();
  } else if (kind < 0.75) {
    recipe.size = dice.fraction();
    recipe.length = 1;
    recipe.load = dice.chance(0.5) ? 20 * dice.fraction() : 0;
  }
  return recipe;
}

class Reordering final : public Method {
 public:
  Reordering(const Problem& problem, RecipeShare recipes)
      : problem_{problem},
        largest_loads_{problem.largest_loads()},
        first_fit_{problem},
        has_pins_{std::ranges::any_of(problem.items, &Item::is_pinned)},
        next_recipe_{recipes.first},
        stride_{recipes.stride} {}

  void step(Standing& standing, Dice& dice, Meter& meter) override {
    bool has_plan = true;
    if (next_recipe_ == 0) {
      offsets_ = *standing.best;
    } else if (next_recipe_ <= fixed_recipes.size()) {
      has_plan = follow(fixed_recipes[next_recipe_ - 1], dice, meter);
    } else if (dice.chance(0.6)) {
      has_plan = follow(draw_recipe(dice), dice, meter);
    } else {
      has_plan = shake(standing, dice, meter);
    }
    next_recipe_ += stride_;
    if (!has_plan || !first_fit_.polish(offsets_, standing, meter)) return;
    if (problem_.peak_of(offsets_) == standing.peak) walk_ = offsets_;
  }

 private:
  bool follow(const Recipe& recipe, Dice& dice, Meter& meter) {
    const auto largest = static_cast<double>(std::ranges::max(problem_.items, {}, &Item::bytes).bytes);
    const std::vector<Index> order = order_by(problem_, [&](Index index) {
      const Item& item = problem_.items[index];
      const auto bytes = static_cast<double>(item.bytes);
      return (recipe.noise * (dice.fraction() - 0.5) * bytes / largest) - (recipe.size * std::log(bytes)) -
             (recipe.length * std::log(item.hull.length())) -
             (recipe.load * std::log(static_cast<double>(largest_loads_[index])));
    });
    if (!recipe.uses_skyline) return first_fit_.place(order, offsets_, meter);
    if (!skyline_) skyline_.emplace(problem_);
    return skyline_->place(order, offsets_, meter);
  }

  /// Takes the order of a best plan, and moves an item that sticks out, or one beside it, to another place.
  bool shake(const Standing& standing, Dice& dice, Meter& meter) {
    if (walk_.empty() || problem_.peak_of(walk_) > standing.peak) walk_ = *standing.best;
    const auto& items = problem_.items;
    Offsets keys = walk_;
    const bool is_turned = !has_pins_ && dice.chance(0.5);
    std::vector<Index> culprits;
    for (Index index = 0; index < items.size(); ++index) {
      const Bytes headroom = standing.peak - keys[index] - items[index].bytes;
      if (headroom == 0) culprits.push_back(index);
      if (is_turned) keys[index] = headroom;
    }
    const Span trouble = items[culprits[dice.below(culprits.size())]].hull;
    for (Index index = 0; index < items.size(); ++index) {
      if (items[index].hull.meets(trouble)) culprits.push_back(index);
    }
    for (int moves = 1 + dice.below(3); moves > 0; --moves) {
      const Index moved = dice.chance(0.4) ? culprits.front() : culprits[dice.below(culprits.size())];
      keys[moved] = dice.part_of(standing.peak, 1.1) - (standing.peak / 10);
    }
    return first_fit_.place(order_by(problem_, [&](Index index) { return keys[index]; }), offsets_, meter);
  }

  const Problem& problem_;
  std::vector<Bytes> largest_loads_;
  FirstFit first_fit_;
  std::optional<Skyline> skyline_;
  bool has_pins_;
  std::uint64_t next_recipe_;
  unsigned stride_;
  Offsets offsets_;
  /// The latest plan that was as good as the best, so that shaking can cross a plateau.
  Offsets walk_;
};

}  // namespace

std::unique_ptr<Method> make_reordering(const Problem& problem, RecipeShare recipes) {
  return std::make_unique<Reordering>(problem, recipes);
}

}  // namespace plimsoll::detail::planner
