#pragma once

#include <plimsoll/math/operation.hpp>
#include <plimsoll/size.hpp>
#include <string>

#include "command/workspace/math_problem.hpp"

namespace plimsoll::detail {

struct WorkspaceQuestion {
  std::string device = "auto";
  /// Without one, what the device has free.
  std::optional<Budget> budget{};
  /// Of these, the limit, the algorithm and use_once count.
  math::Options options{};
  bool runs = false;
};

struct WorkspaceReport {
  struct Algorithm {
    math::Needs needs;
    /// The least budget: operands and workspace in whole pages, and the vendors' memory.
    std::size_t needed_bytes = 0;
    bool is_within_limit = false;
    bool fits = false;
  };
  struct Operand {
    std::string_view name;
    std::size_t bytes = 0;
  };

  DeviceInfo device;
  std::size_t budget_bytes = 0;
  std::vector<Operand> operands{};
  std::vector<Holder> vendors{};
  /// Fastest first. None if the device has no room for what the vendor's library keeps.
  std::vector<Algorithm> algorithms{};
  /// Among those that the question allows: the fastest that fits, or else the leanest.
  std::size_t choice = 0;
  /// Of a sparse result.
  std::optional<std::int64_t> result_nonzeros{};
  bool is_result_bound = false;
  /// Why it does not fit, with the needed and the available bytes.
  std::optional<std::string> failure{};

  std::size_t peak_held_bytes = 0;
  /// If it ran.
  std::optional<std::complex<double>> result_sum{};
};

/// Opens the device, which the process must not be using, and leaves it with the budget.
[[nodiscard]] WorkspaceReport examine_workspace(const MathProblem& problem,
                                                const WorkspaceQuestion& question);

}  // namespace plimsoll::detail
