#include "library/job/routine.hpp"

#include <algorithm>

#include "library/math/normal_form.hpp"
#include "library/math/operation_core.hpp"
#include "library/math/signature.hpp"

namespace plimsoll::detail::job {

Routine::Routine(math::Description description, const math::Options& options)
    : description_{std::move(description)}, requested_{options}, requested_algorithm_{options.algorithm} {
  requested_.algorithm = requested_.label = {};
}

bool Routine::has_sparse_result() const noexcept {
  return has_stages(kind()) || kind() == math::Kind::sptranspose;
}

math::Options Routine::options_for(std::string_view algorithm) const noexcept {
  math::Options options = options_;
  options.algorithm = algorithm;
  return options;
}

void Routine::set_up(const Device& device, bool is_pattern_steady, bool are_values_steady,
                     bool has_one_step) {
  choices_.clear();
  const bool may_keep = !requested_.use_once && (is_pattern_steady || !description_.a.is_sparse);
  options_ = requested_;
  // It counts again whenever the pattern of its result has not been kept.
  options_.reuses_columns = true;
  // The job says when its arrays change.
  options_.assumes_unchanged = true;
  options_.use_once = !may_keep && has_one_step;
  is_steady_ = is_pattern_steady && are_values_steady;
  operation_ = {device, description_, options_for(requested_algorithm_)};
  operand_nonzeros_ = {description_.a.nonzeros, description_.b.nonzeros};

  std::vector<Choice> remade;
  for (math::Needs& needs : operation_.algorithms()) {
    const bool is_allowed = (requested_algorithm_.empty() || needs.algorithm == requested_algorithm_) &&
                            meets_limits(needs, requested_);
    if (!is_allowed) continue;
    if (may_keep && needs.state_bytes != 0) remade.push_back({needs, false});
    choices_.push_back({std::move(needs), may_keep});
  }
  choices_.insert(choices_.end(), remade.begin(), remade.end());
}

std::size_t Routine::choice_within(std::size_t cap) const {
  auto found = std::ranges::find_if(choices_, [&](const Choice& choice) { return choice.weight() <= cap; });
  if (found == choices_.end()) found = std::ranges::min_element(choices_, {}, &Choice::weight);
  return static_cast<std::size_t>(found - choices_.begin());
}

void Routine::adopt(std::size_t choice) {
  operation_.choose(options_for(choices_[choice].needs.algorithm));
  // Where the matrix or the state is new in each run, each run would wait.
  if (!is_steady_ || !choices_[choice].keeps_state) OperandAccess::core(operation_).stop_awaiting_checks();
  chosen_ = choice;
}

void Routine::resize(const Device& device, const MatrixState& now) {
  const std::pair nonzeros{now.a_nonzeros.value_or(description_.a.nonzeros),
                           now.b_nonzeros.value_or(description_.b.nonzeros)};
  if (nonzeros == operand_nonzeros_) return;
  for (const auto& [counted, declared] : {std::pair{nonzeros.first, description_.a.nonzeros},
                                          std::pair{nonzeros.second, description_.b.nonzeros}}) {
    if (counted > declared) {
      refuse(description_, "an operand has {} nonzeros, and was described with {}", counted, declared);
    }
  }
  math::Description actual = description_;
  std::tie(actual.a.nonzeros, actual.b.nonzeros) = nonzeros;
  math::Operation operation{device, actual, options_};

  const math::Needs& planned = choices_[chosen_].needs;
  std::vector<math::Needs> fitting = operation.algorithms();
  std::erase_if(fitting, [&](const math::Needs& needs) {
    return needs.scratch_bytes > planned.scratch_bytes || needs.state_bytes > planned.state_bytes;
  });
  if (fitting.empty()) {
    refuse(description_, "with {} and {} nonzeros no algorithm fits the {} bytes of scratch and {} of state",
           nonzeros.first, nonzeros.second, planned.scratch_bytes, planned.state_bytes);
  }
  const auto same = std::ranges::find(fitting, planned.algorithm, &math::Needs::algorithm);
  operation.choose(options_for((same != fitting.end() ? *same : fitting.front()).algorithm));
  OperandAccess::core(operation).stop_awaiting_checks();
  operation_ = std::move(operation);
  operand_nonzeros_ = nonzeros;
  pattern_version_.reset();
}

bool Routine::run(const Stream& stream, const math::Arguments& arguments, const math::Workspace& workspace,
                  const MatrixState& now) {
  if (now.a_nonzeros || now.b_nonzeros) resize(stream.device(), now);
  const bool has_new_pattern = std::exchange(pattern_version_, std::nullopt) != now.pattern_version;
  const bool has_lost_state = now.is_first_in_run && !choices_[chosen_].keeps_state;
  if (has_new_pattern || has_lost_state) {
    operation_.drop_state();
  } else if (now.values_version != values_version_) {
    operation_.values_changed();
  }
  values_version_ = now.values_version;

  if (has_stages(kind()) && (has_new_pattern || has_lost_state)) {
    nonzeros_.reset();
    const std::int64_t counted = operation_.count(stream, arguments, workspace);
    if (counted > now.capacity) {
      refuse(description_, "the result has {} nonzeros, and its arrays have room for {}", counted,
             now.capacity);
    }
    nonzeros_ = counted;
  } else if (kind() == math::Kind::sptranspose) {
    nonzeros_ = operand_nonzeros_.first;
  }
  operation_.run(stream, arguments, workspace);
  return has_new_pattern;
}

}  // namespace plimsoll::detail::job
