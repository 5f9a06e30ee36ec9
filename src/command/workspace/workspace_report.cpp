#include "command/workspace/workspace_report.hpp"

#include <algorithm>

#include "command/workspace/math_trial.hpp"
#include "library/math/normal_form.hpp"

namespace plimsoll::detail {
namespace {

class WorkspaceExaminer {
 public:
  /// The budget comes after the operation, so that its needs are known even if the vendors alone exceed it.
  WorkspaceExaminer(const MathProblem& problem, const WorkspaceQuestion& question)
      : problem_{problem},
        d_{problem.description},
        question_{question},
        device_{Device::open(question.device, {.budget = Budget::percent(100)})},
        stream_{device_.make_stream()},
        report_{device_.info()} {}

  WorkspaceReport examine() {
    try {
      operation_ = math::Operation{device_, d_, {.use_once = question_.options.use_once}};
    } catch (const OutOfMemory& error) {
      report_.failure = error.what();
    }
    apply_budget();
    if (!operation_) return std::move(report_);
    if (d_.c.is_sparse) report_.result_nonzeros = operation_.most_nonzeros();
    report_.is_result_bound = has_stages(d_.kind);
    try {
      if (report_.is_result_bound && (problem_.matrix || question_.runs)) count_result();
      judge();
      if (question_.runs && !report_.failure) run();
    } catch (const OutOfMemory& error) {
      // Another process has taken the memory since it was asked for.
      judge();
      report_.failure = error.what();
    }
    report_.peak_held_bytes = device_.statistics().peak_held_bytes;
    return std::move(report_);
  }

 private:
  static std::size_t workspace_bytes(const math::Needs& needs) {
    return needs.scratch_bytes + needs.state_bytes;
  }

  void apply_budget() {
    const Budget budget = question_.budget.value_or(Budget::free_now());
    try {
      device_.set_budget(budget);
      report_.budget_bytes = device_.budget_bytes();
    } catch (const OutOfMemory&) {
      report_.budget_bytes = budget.bytes(report_.device.total_bytes, 0);
      are_vendors_over_budget_ = true;
    }
  }

  [[nodiscard]] bool has_room(const TrialLayout& layout) const {
    return !are_vendors_over_budget_ && device_.would_fit(layout.bytes);
  }

  const HostArrays& contents() {
    if (!contents_) contents_ = contents_of(problem_, device_);
    return *contents_;
  }

  void select(std::string_view algorithm) {
    math::Options options = question_.options;
    options.algorithm = algorithm;
    // The run is to show the algorithm as it is, and not what takes its place while a check is pending.
    options.checks = math::Checks::at_once;
    operation_.choose(options);
  }

  /// This takes less than any run does, so whatever could run is counted.
  void count_result() {
    const math::Needs leanest = std::ranges::min(operation_.algorithms(), {}, workspace_bytes);
    const TrialLayout layout{d_, 0, leanest};
    if (workspace_bytes(leanest) > question_.options.limit_bytes || !has_room(layout)) return;
    {
      const MathTrial trial{stream_, d_, layout, contents()};
      select(leanest.algorithm);
      operation_.inspect(stream_, trial.arguments());
      report_.result_nonzeros = operation_.count(stream_, trial.arguments(), trial.workspace());
      report_.is_result_bound = false;
      operation_.drop_state();
    }
    device_.trim({.wait = true});
  }

  [[nodiscard]] TrialLayout layout_for(const math::Needs& needs) const {
    return {d_, report_.result_nonzeros.value_or(0), needs};
  }

  void list_operands() {
    const Signature signature = layout_for({}).signature;
    report_.operands.clear();
    for (const auto& [name, first, last] : {std::tuple{"a", Slot::a_offsets, Slot::a_values},
                                            {"b", Slot::b_offsets, Slot::b_values},
                                            {"x", Slot::x, Slot::x},
                                            {"c", Slot::c_offsets, Slot::c_values},
                                            {"y", Slot::y, Slot::y},
                                            {"pivots", Slot::pivots, Slot::pivots},
                                            {"result", Slot::result, Slot::result}}) {
      if (signature[last].role == Parameter::Role::none || (last == Slot::b_values && d_.b.is_sparse))
        continue;
      std::size_t bytes = 0;
      for (const Parameter* array = &signature[first]; array <= &signature[last]; ++array)
        bytes += array->bytes;
      report_.operands.push_back({name, bytes});
    }
  }

  void judge() {
    const math::Options& options = question_.options;
    // It refuses a name that the device does not have.
    operation_.choose({.use_once = options.use_once, .algorithm = options.algorithm});
    list_operands();
    report_.vendors = device_.holders();
    const std::size_t vendor_bytes = device_.statistics().reserved_bytes;
    auto& all = report_.algorithms;
    all.clear();
    for (const math::Needs& needs : operation_.algorithms()) {
      const TrialLayout layout = layout_for(needs);
      const bool is_within_limit = workspace_bytes(needs) <= options.limit_bytes;
      all.push_back({needs, vendor_bytes + round_up(layout.bytes, report_.device.page_bytes), is_within_limit,
                     is_within_limit && has_room(layout)});
    }
    const auto best = std::ranges::min_element(all, {}, [&](const WorkspaceReport::Algorithm& each) {
      const bool is_passed_over = !options.algorithm.empty() && each.needs.algorithm != options.algorithm;
      return std::tuple{is_passed_over, !each.fits, each.fits ? 0 : workspace_bytes(each.needs)};
    });
    report_.choice = static_cast<std::size_t>(best - all.begin());
    if (!best->fits) report_.failure = explain(*best);
  }

  [[nodiscard]] std::string explain(const WorkspaceReport::Algorithm& leanest) const {
    const auto exactly = [](std::size_t bytes) {
      return fmt::format("{} bytes ({})", bytes, format_size(bytes));
    };
    const std::string& name = leanest.needs.algorithm;
    if (!leanest.is_within_limit) {
      return fmt::format("{} needs {} of workspace, and {} are available under the limit", name,
                         exactly(workspace_bytes(leanest.needs)), exactly(question_.options.limit_bytes));
    }
    const std::string need =
        fmt::format("with {} it needs {}{}", name, report_.is_result_bound ? "at most " : "",
                    exactly(leanest.needed_bytes));
    if (leanest.needed_bytes > report_.budget_bytes) {
      return fmt::format("{}, and {} are available", need, exactly(report_.budget_bytes));
    }
    const std::size_t total_bytes = report_.device.total_bytes;
    return fmt::format("{}, which the device cannot give as one block: it has {} available", need,
                       exactly(total_bytes - std::min(total_bytes, device_.statistics().outside_bytes)));
  }

  void run() {
    const math::Needs& needs = report_.algorithms[report_.choice].needs;
    select(needs.algorithm);
    const MathTrial trial{stream_, d_, layout_for(needs), contents()};
    if (has_stages(d_.kind)) {
      report_.result_nonzeros = operation_.count(stream_, trial.arguments(), trial.workspace());
    }
    operation_.run(stream_, trial.arguments(), trial.workspace());
    report_.result_sum = trial.result_sum();
  }

  const MathProblem& problem_;
  const math::Description& d_;
  const WorkspaceQuestion& question_;
  Device device_;
  Stream stream_;
  math::Operation operation_;
  WorkspaceReport report_;
  std::optional<HostArrays> contents_;
  bool are_vendors_over_budget_ = false;
};

}  // namespace

WorkspaceReport examine_workspace(const MathProblem& problem, const WorkspaceQuestion& question) {
  return WorkspaceExaminer{problem, question}.examine();
}

}  // namespace plimsoll::detail
