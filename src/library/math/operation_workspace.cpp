// How a call of an operation gets its scratch and its state.

#include "library/math/composition.hpp"
#include "library/math/operation_guards.hpp"
#include "library/math/signature.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {
namespace {

std::byte* bytes_at(void* pointer) { return static_cast<std::byte*>(pointer); }

/// The scan result follows the algorithm's own scratch.
std::size_t with_scan_result(std::size_t bytes) {
  return align_up(bytes, sizeof(ScanResult)) + sizeof(ScanResult);
}

}  // namespace

std::vector<math::Needs> OperationCore::needs_of(const Plan& plan, const math::Options& options) const {
  std::vector<math::Needs> all = plan.algorithms();
  // A caller who can give no workspace at all leaves the scan result to the heap.
  if (checks_ && (options.checks != math::Checks::none || has_stages(description_.kind)) &&
      options.limit_bytes != 0 && device_math_->backend().needs_scan_result_in_scratch()) {
    for (math::Needs& needs : all) needs.scratch_bytes = with_scan_result(needs.scratch_bytes);
  }
  return all;
}

void OperationCore::accept_workspace(const Run& run, bool may_step_down) {
  const auto& [given_scratch, given_state] = run.workspace;
  // A shortage that has passed does not slow this run. A leaner algorithm that has made state stays.
  if (chosen_ != wanted_ && may_step_down && state_ == nullptr && !given_scratch && !given_state &&
      device_->would_fit(workspace_bytes_of(needs_[wanted_]), {})) {
    chosen_ = wanted_;
  }
  const math::Needs& needs = chosen();
  if (given_scratch)
    run.binding.check_memory("scratch", *given_scratch, needs.scratch_bytes, needs.algorithm);
  if (given_state) run.binding.check_memory("state", *given_state, needs.state_bytes, needs.algorithm);
  if (given_scratch && given_state && needs.scratch_bytes != 0 && needs.state_bytes != 0) {
    const Range first{address_of(given_scratch->pointer), needs.scratch_bytes};
    const Range second{address_of(given_state->pointer), needs.state_bytes};
    if (first.contains(second.address) || second.contains(first.address)) {
      refuse(description_, "the scratch and the state overlap");
    }
  }
}

void OperationCore::take_scratch(Run& run, std::size_t bytes) {
  Call& call = run.call;
  const bool has_scan_result = run.sound != Kept::everything;
  const bool holds_scan_result = has_scan_result && device_math_->backend().needs_scan_result_in_scratch();
  const std::size_t total_bytes = holds_scan_result ? with_scan_result(bytes) : bytes;
  if (has_scan_result && !holds_scan_result) call.scan_result = std::make_shared<ScanResult>();
  if (total_bytes == 0) return;
  if (run.workspace.scratch && chosen().scratch_bytes != 0) {
    call.scratch = bytes_at(run.workspace.scratch->pointer);
  } else if (call.events != nullptr && bytes == 0 && run.stream.ref.is_unordered) {
    call.scratch = run.scratch.take_unordered(total_bytes, requested_.scratch_label);
  } else {
    call.scratch = run.scratch.take(total_bytes, requested_.scratch_label);
  }
  if (holds_scan_result)
    call.scan_result = {std::shared_ptr<void>{},
                        reinterpret_cast<ScanResult*>(call.scratch + total_bytes) - 1};
}

void OperationCore::take_state(const Run& run) {
  const std::optional<math::Memory>& given = run.workspace.state;
  if (given ? given->pointer == state_ : owns_state_) return;
  forget_state();
  state_ = bytes_at(given ? given->pointer
                          : device_->allocate_pointer(chosen().state_bytes, run.stream.ref,
                                                      {.label = requested_.state_label}, {}));
  owns_state_ = !given;
  if (!owns_state_) return;
  state_uses_ = {};
  state_uses_.add(WorkEnd::of(run.stream), whole_state(), Intent::write);
  device_->sleepers().keep_awake(address_of(state_));
}

void OperationCore::provide_workspace(Run& run, bool may_step_down) {
  const auto& [given_scratch, given_state] = run.workspace;
  for (const std::size_t wanted = chosen_;;) {
    try {
      if (chosen().state_bytes != 0) {
        if ((given_state ? given_state->pointer != state_ : !owns_state_) && run.stream.is_capturing())
          refuse(description_, "a graph cannot capture the run that makes the state");
        take_state(run);
      }
      take_scratch(run, plan_->algorithms()[chosen_].scratch_bytes);
      break;
    } catch (const OutOfMemory&) {
      if (!given_scratch && !given_state && may_step_down && step_down()) continue;
      // A shortage that stops the run does not slow the later ones.
      if (std::exchange(chosen_, wanted) != wanted) forget_state();
      throw;
    }
  }
  run.call.state = state_;
}

std::optional<std::size_t> OperationCore::provide_workspace_for_one_use(Run& run) {
  if (!once_) once_ = compose(*device_math_, description_, true);
  const math::Needs& room = plan_->algorithms()[chosen_];
  const auto& all = once_->algorithms();
  for (std::size_t algorithm = 0; algorithm < all.size(); ++algorithm) {
    const std::size_t bytes = all[algorithm].scratch_bytes;
    try {
      if (bytes <= room.scratch_bytes) {
        take_scratch(run, bytes);
      } else if (bytes > room.state_bytes) {
        continue;
      } else if (run.workspace.state) {
        take_scratch(run, 0);
        take_state(run);
        of_state_ = {};
        run.call.scratch = run.call.state = state_;
        if (run.stream.is_capturing()) state_of_graph_ = state_;
      } else {
        // The heap would have given the state, and so it gives what takes the state's place.
        const auto given = std::exchange(run.workspace.scratch, std::nullopt);
        const ScopeExit restore{[&] { run.workspace.scratch = given; }};
        take_scratch(run, bytes);
      }
      return algorithm;
    } catch (const OutOfMemory&) {
      if (algorithm + 1 == all.size()) throw;
    }
  }
  return std::nullopt;
}

}  // namespace plimsoll::detail
