#pragma once

#include <optional>
#include <plimsoll/math/operation.hpp>
#include <string>
#include <utility>
#include <vector>

namespace plimsoll::detail::job {

/// One way to run a routine.
struct Choice {
  math::Needs needs;
  /// Otherwise the state is made anew in each run, and holds its bytes only from the first step to the last.
  bool keeps_state = false;

  /// Bytes that nothing else can ever use count twice.
  [[nodiscard]] std::size_t weight() const noexcept {
    return needs.scratch_bytes + (needs.state_bytes * (keeps_state ? 2 : 1));
  }
};

/// What a routine's matrices are like when one of its steps is queued.
struct MatrixState {
  bool is_first_in_run = false;
  /// These rise whenever the arrays are written.
  std::uint64_t pattern_version = 0;
  std::uint64_t values_version = 0;
  /// Where an earlier step has counted them.
  std::optional<std::int64_t> a_nonzeros{};
  std::optional<std::int64_t> b_nonzeros{};
  /// For a sparse result.
  std::int64_t capacity = 0;
};

/// A math operation of a job, with its state. Steps that do the same with the same sparse matrix share one.
class Routine {
 public:
  Routine(math::Description description, const math::Options& options);

  [[nodiscard]] math::Kind kind() const noexcept { return description_.kind; }
  [[nodiscard]] bool assumes_unchanged() const noexcept { return requested_.assumes_unchanged; }
  [[nodiscard]] bool has_sparse_result() const noexcept;

  /// Makes the operation. A pattern or values are steady if they stay the same from run to run.
  void set_up(const Device& device, bool is_pattern_steady, bool are_values_steady, bool has_one_step);
  /// Fastest first.
  [[nodiscard]] const std::vector<Choice>& choices() const noexcept { return choices_; }
  /// The first choice that weighs no more than `cap`, or else the lightest.
  [[nodiscard]] std::size_t choice_within(std::size_t cap) const;
  void adopt(std::size_t choice);

  /// Queues one step. True if it writes a pattern that may differ from the last.
  bool run(const Stream& stream, const math::Arguments& arguments, const math::Workspace& workspace,
           const MatrixState& now);
  /// After a step, whose own result does not make the state stale.
  void note_pattern(std::uint64_t version) noexcept { pattern_version_ = version; }
  [[nodiscard]] std::optional<std::int64_t> nonzeros() const noexcept { return nonzeros_; }

 private:
  [[nodiscard]] math::Options options_for(std::string_view algorithm) const noexcept;
  /// Makes the operation again if its matrices have other nonzeros than it was made for.
  void resize(const Device& device, const MatrixState& now);

  math::Description description_;
  math::Options requested_;
  std::string requested_algorithm_;

  math::Options options_;
  bool is_steady_ = false;
  math::Operation operation_;
  std::vector<Choice> choices_;
  std::size_t chosen_ = 0;

  std::pair<std::int64_t, std::int64_t> operand_nonzeros_;
  /// What the state was made from. Nothing after a failure.
  std::optional<std::uint64_t> pattern_version_;
  std::uint64_t values_version_ = 0;
  std::optional<std::int64_t> nonzeros_;
};

}  // namespace plimsoll::detail::job
