#pragma once

#include <chrono>
#include <optional>
#include <set>

#include "library/planner/method.hpp"

namespace plimsoll::detail::planner {

/// The best plan for a problem and what is proved about it, by *part*: a stretch of time that no item leaves.
/// Only the part with the highest peak is worth working on. It is not thread-safe.
class SharedBest {
 public:
  struct Task {
    std::size_t part = 0;
    std::shared_ptr<const Problem> problem;
    SearchState state;
  };

  SharedBest(const Problem& whole, Offsets first_plan, Bytes lower_bound, std::optional<Bytes> capacity);

  [[nodiscard]] Bytes peak() const noexcept;
  [[nodiscard]] Bytes lower_bound() const noexcept { return lower_bound_; }
  [[nodiscard]] bool is_settled() const noexcept;
  [[nodiscard]] const Offsets& offsets() const noexcept { return offsets_; }
  /// The part whose search proved the lower bound, if a search did.
  [[nodiscard]] std::optional<Span> hardest_sections() const noexcept { return hardest_sections_; }

  /// The search must not be settled.
  Task next_task();
  void merge(const Task& task);

 private:
  struct Part {
    Span items;
    Span sections;
    Bytes peak = 0;
  };

  [[nodiscard]] Bytes enough() const noexcept { return capacity_.value_or(lower_bound_); }

  const Problem& whole_;
  Offsets offsets_;
  Bytes lower_bound_;
  std::optional<Bytes> capacity_;
  std::vector<Part> parts_;
  std::set<std::pair<Bytes, std::size_t>> parts_by_peak_;
  std::optional<Span> hardest_sections_;
  /// The last that was handed out, kept so that its problem is made once.
  Task current_;
};

/// Has searchers improve the best plan, on threads of their own, until it is settled, a limit is reached or
/// the progress callback says so. The time limit counts from `start`. Returns the work done.
std::uint64_t improve(SharedBest& best, const PlanOptions& options,
                      std::chrono::steady_clock::time_point start);

}  // namespace plimsoll::detail::planner
