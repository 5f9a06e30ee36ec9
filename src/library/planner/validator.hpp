#pragma once

#include <optional>
#include <plimsoll/planner.hpp>
#include <span>
#include <string>

// Checks of problems and of plans. They share no code with the solver, so that one mistake cannot be in both.

namespace plimsoll::detail::planner {

/// Of the sizes, the alignments and the highest pin together. No sum in the solver can then overflow.
constexpr std::size_t most_total_bytes = std::size_t{1} << 60U;
/// Buffers and gaps together.
constexpr std::size_t most_pieces = 100'000'000;

/// Reads as a sentence: the buffer's name, `what`, and the other buffer's name if there is one.
struct Flaw {
  std::size_t buffer = 0;
  std::string what;
  std::optional<std::size_t> other{};

  /// With buffers named by their indices.
  [[nodiscard]] std::string sentence() const;
};

std::optional<Flaw> find_flaw_in_problem(std::span<const PlanBuffer> buffers);

/// The problem must have no flaw, and there must be an offset for each buffer.
std::optional<Flaw> find_flaw_in_plan(std::span<const PlanBuffer> buffers,
                                      std::span<const std::size_t> offsets, std::size_t capacity_bytes);

}  // namespace plimsoll::detail::planner
