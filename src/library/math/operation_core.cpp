#include "library/math/operation_core.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <plimsoll/size.hpp>

#include "library/api/submission.hpp"
#include "library/buffer/ordering.hpp"
#include "library/math/composition.hpp"
#include "library/math/normal_form.hpp"
#include "library/math/operation_guards.hpp"
#include "library/math/signature.hpp"
#include "library/transfer/transfer.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {

OperationCore::OperationCore(const Device& device, const math::Description& description,
                             const math::Options& options)
    : device_{Access::core(device).shared_from_this()},
      description_{normal_form(description)},
      device_math_{DeviceMath::of(*device_)},
      signature_{signature_of(description_)} {
  if (DataChecks::are_needed(description_))
    checks_ = std::make_unique<DataChecks>(*device_, *device_math_, description_);
  choose(options);
}

OperationCore::~OperationCore() { forget_state(); }

DeviceStream OperationCore::device_stream_of(const Stream& stream) const {
  (void)Access::ref(stream, *device_);
  return stream_for_submission(stream);
}

math::Needs OperationCore::needs() {
  const Lock lock{*this};
  return chosen();
}

std::vector<math::Needs> OperationCore::algorithms() {
  const Lock lock{*this};
  return needs_;
}

std::size_t OperationCore::pick(const std::vector<math::Needs>& all, const OwnedOptions& requested) const {
  const math::Needs* leanest = nullptr;
  for (const math::Needs& needs : all) {
    if (!requested.algorithm.empty() && needs.algorithm != requested.algorithm) continue;
    if (meets_limits(needs, requested.options)) return static_cast<std::size_t>(&needs - all.data());
    if (leanest == nullptr || workspace_bytes_of(needs) < workspace_bytes_of(*leanest)) leanest = &needs;
  }
  if (leanest == nullptr) {
    std::vector<std::string_view> names;
    names.reserve(all.size());
    for (const math::Needs& needs : all) names.emplace_back(needs.algorithm);
    refuse(description_, "there is no algorithm {}: {} has {}", in_quotes(requested.algorithm),
           device_->driver().info().name, fmt::join(names, ", "));
  }
  const bool is_state = workspace_bytes_of(*leanest) <= requested.options.limit_bytes;
  const std::size_t needed = is_state ? leanest->state_bytes : workspace_bytes_of(*leanest);
  const std::size_t limit = is_state ? requested.options.state_limit_bytes : requested.options.limit_bytes;
  throw OutOfMemory{
      {needed, limit, needed},
      fmt::format("{}: no algorithm fits the limit of {} bytes{}. The leanest, {}, needs {} bytes of "
                  "scratch and {} of state",
                  name_of(description_.kind), limit, is_state ? " of state" : "", leanest->algorithm,
                  leanest->scratch_bytes, leanest->state_bytes)};
}

void OperationCore::choose(const math::Options& options) {
  if (options.checks > math::Checks::at_once) refuse(description_, "the checks have no such value");
  const std::string_view label = options.label.empty() ? name_of(description_.kind) : options.label;
  OwnedOptions requested{options, std::string{options.algorithm}, fmt::format("{} scratch", label),
                         fmt::format("{} state", label)};
  requested.options.algorithm = requested.options.label = {};

  const Lock lock{*this};
  const bool is_same_plan = plan_ && options.use_once == requested_.options.use_once;
  auto plan = is_same_plan ? nullptr : compose(*device_math_, description_, options.use_once);
  std::vector<math::Needs> needs = needs_of(is_same_plan ? *plan_ : *plan, options);
  const std::size_t algorithm = pick(needs, requested);
  forget_state();
  forget_data();
  needs_ = std::move(needs);
  if (plan) plan_ = std::move(plan);
  chosen_ = wanted_ = algorithm;
  requested_ = std::move(requested);
}

bool OperationCore::step_down() {
  const auto& all = needs_;
  for (std::size_t next = chosen_ + 1; requested_.algorithm.empty() && next < all.size(); ++next) {
    if (workspace_bytes_of(all[next]) >= workspace_bytes_of(chosen()) ||
        !meets_limits(all[next], requested_.options))
      continue;
    forget_state();
    chosen_ = next;
    return true;
  }
  return false;
}

MatrixSource OperationCore::source_of(const Binding& binding) const noexcept {
  const auto of = [&](Slot slot) { return binding.identity(slot); };
  MatrixSource source{
      {of(Slot::a_offsets), of(Slot::a_columns), of(Slot::b_offsets), of(Slot::b_columns), of(Slot::pivots)},
      {of(Slot::a_values), has_stages(description_.kind) ? of(Slot::b_values) : ArrayIdentity{}}};
  const auto is_known = [&](const ArrayIdentity& array) {
    return array.address == 0 || array.version != 0 || requested_.options.assumes_unchanged;
  };
  if (std::ranges::all_of(source.pattern, is_known))
    source.kept = std::ranges::all_of(source.values, is_known) ? Kept::everything : Kept::pattern;
  return source;
}

OperationCore::Pattern OperationCore::pattern_of(const Binding& binding) noexcept {
  const auto of = [&](Slot slot) {
    ArrayIdentity identity = binding.identity(slot);
    if (identity.version == 0) return identity;
    // A Buffer may move. Each run writes that of the result, which changes the lower half of its version.
    return ArrayIdentity{0, slot == Slot::c_offsets ? identity.version >> 32U : identity.version};
  };
  return {of(Slot::a_offsets), of(Slot::a_columns), of(Slot::b_offsets), of(Slot::b_columns),
          of(Slot::c_offsets)};
}

MatrixSource OperationCore::state_source(const Run& run) const noexcept {
  // Only sparse operands have a say in the state.
  return description_.a.is_sparse ? run.source : MatrixSource{.kept = Kept::everything};
}

Intent OperationCore::intent_for_state(Kept kept) const {
  return kept != Kept::everything || plan_->traits_of(chosen_).rewrites_state ? Intent::read_write
                                                                              : Intent::read;
}

bool OperationCore::is_better_without_state(const Run& run) {
  // A second plan for a transform would have tables of its own.
  if (chosen().state_bytes == 0 || !requested_.algorithm.empty() || has_stages(description_.kind) ||
      description_.kind == math::Kind::fft) {
    return false;
  }
  const MatrixSource source = state_source(run);
  const Kept kept = of_state_.kept_for(source);
  // The analysis of a solve takes new values cheaply. A copy costs several products or solves.
  const Kept enough = plan_->traits_of(chosen_).trusts_pattern ? Kept::pattern : Kept::everything;
  const Kept since_last_run = std::exchange(of_last_run_, source).value_or(source).kept_for(source);
  if (kept < enough && since_last_run < enough) return true;
  if (!owns_state_ || run.workspace.state || run.stream.ref.is_unordered || run.stream.is_capturing())
    return false;
  const Timeline* own = timeline_of(run.stream);
  if (state_uses_.points().is_only(own)) return false;
  const SyncPoints earlier = state_uses_.before(whole_state(), intent_for_state(kept)).points();
  return !earlier.empty() && !earlier.is_only(own);
}

template <class Work>
void OperationCore::with_state(const Run& run, Work work) {
  // With events and their own memory, callers order the runs.
  if (run.call.state == nullptr || !run.call.is_in_order || run.stream.is_capturing()) {
    work();
    return;
  }
  const Intent intent = intent_for_state(run.call.kept);
  state_uses_.hold_back(run.stream, whole_state(), intent);
  const ScopeExit note{[&] { state_uses_.add(WorkEnd::of(run.stream), whole_state(), intent); }};
  work();
}

void OperationCore::launch(Run& run, Plan& plan, std::size_t algorithm) {
  Call& call = run.call;
  call.is_in_order = call.events == nullptr || run.scratch.is_in_stream_order() ||
                     (owns_state_ && call.state != nullptr) || run.binding.has_buffers();
  const bool trusts_pattern = plan.traits_of(algorithm).trusts_pattern;
  if (call.scan_result) {
    const bool must_wait = trusts_pattern && run.sound == Kept::nothing;
    if (run.stream.is_capturing()) {
      if (must_wait)
        refuse(description_, "the algorithm waits for the check of the matrix, so a graph cannot capture it");
    } else if (must_wait || requested_.options.checks == math::Checks::at_once ||
               checks_->is_worth_awaiting(run.source, call)) {
      checks_->await(run.source, call, Stage::run);
      call.scan_result = nullptr;
    }
  }
  run.binding.open_outputs();
  // Only the host's kernels reach ordinary memory, which an error's unwinding may free.
  const ScopeExit note{[&] {
    Driver& driver = device_->driver();
    if (driver.capabilities().runs_host_code && run.binding.has_foreign_memory(driver.allocations()))
      note_work_on_host_memory(run.stream);
  }};
  const auto work = [&] { with_state(run, [&] { plan.run(algorithm, call); }); };
  if (!call.scan_result) {
    work();
  } else {
    checks_->around(run.source, call, [&] {
      // Only the diagonal is in doubt then, and nothing may keep the state from being made.
      const auto scan_result = trusts_pattern ? std::exchange(call.scan_result, nullptr) : call.scan_result;
      work();
    });
  }
  if (run.scratch.is_unordered()) run.scratch.free_after(device_math_->backend().last_event(call));
}

void OperationCore::run(const Stream& stream, const math::Arguments& arguments,
                        const math::Workspace& workspace, void* events) {
  const DeviceStream device_stream = device_stream_of(stream);
  const Lock lock{*this};
  const bool is_staged = has_stages(description_.kind);
  if (is_staged) {
    if (!nonzeros_) refuse(description_, "count must come before run");
    if (state_ != nullptr && (workspace.state ? workspace.state->pointer != state_ : !owns_state_)) {
      refuse(description_, "run must be given the state that count was given");
    }
  }
  Binding binding{description_, signature_, arguments, stream};
  if (is_staged && pattern_of(binding) != counted_) {
    refuse(description_, "run must be given the patterns and the row offsets that count was given");
  }
  Run run{device_stream, binding, workspace, source_of(binding)};
  Call& call = run.call;
  call.events = events;
  if (has_checks()) {
    checks_->raise_earlier(call.stream);
    if (checks_->has_new_errors()) {
      of_state_ = {};
      written_columns_ = nullptr;
    }
    run.sound = checks_->passed(run.source);
  }
  accept_workspace(run, !is_staged);
  if (const auto algorithm =
          is_better_without_state(run) ? provide_workspace_for_one_use(run) : std::nullopt) {
    launch(run, *once_, *algorithm);
    return;
  }
  provide_workspace(run, !is_staged);
  if (state_ == nullptr && !is_staged) {
    launch(run, *plan_, chosen_);
    return;
  }

  const MatrixSource source = state_source(run);
  call.kept = state_ != nullptr && state_ == state_of_graph_ ? Kept::nothing : of_state_.kept_for(source);
  if (is_staged) {
    call.kept = std::max(call.kept, Kept::pattern);
    call.nonzeros = nonzeros_.value_or(0);
    call.has_columns =
        call.c.columns == std::exchange(written_columns_, nullptr) && requested_.options.reuses_columns;
  }
  // Nothing runs until the graph does, so the state would not be what it is taken for.
  if (state_ != nullptr && call.kept != Kept::everything && device_stream.is_capturing()) {
    refuse(description_, "a graph cannot capture the run that makes the state, or gives it new values");
  }
  of_state_ = {};
  launch(run, *plan_, chosen_);
  of_state_ = source;
  if (!is_staged) return;
  written_columns_ = call.c.columns;
  awaits_run_ = false;
  // Whoever runs a product again has new values.
  of_state_.forget_values();
  if (requested_.options.use_once) forget_state();
}

void OperationCore::require_stages(std::string_view stage) const {
  if (!has_stages(description_.kind))
    refuse(description_, "only spgemm, spadd and dense_to_sparse have the stage {}", stage);
}

void OperationCore::add_sorted_copy(Unsorted operand, const math::Workspace& workspace) {
  const auto matrix = operand == Unsorted::a ? &math::Description::a : &math::Description::b;
  const std::string cause =
      fmt::format("the indices of {} are unsorted, so the state must hold a sorted copy",
                  operand == Unsorted::a ? "a" : "b");
  math::Description marked = description_;
  (marked.*matrix).is_unsorted = true;
  auto plan = compose(*device_math_, marked, requested_.options.use_once);
  std::vector<math::Needs> needs = needs_of(*plan, requested_.options);
  std::size_t algorithm = 0;
  try {
    algorithm = pick(needs, requested_);
  } catch (const OutOfMemory& error) {
    throw OutOfMemory{error.shortage(), fmt::format("{}: {}", error.what(), cause)};
  }
  if (workspace.state && workspace.state->bytes < needs[algorithm].state_bytes) {
    refuse(description_,
           "{}. It has {} bytes, and needs {}: mark the matrix unsorted(), or call inspect first", cause,
           workspace.state->bytes, needs[algorithm].state_bytes);
  }
  forget_state();
  (description_.*matrix).is_unsorted = true;
  plan_ = std::move(plan);
  needs_ = std::move(needs);
  chosen_ = wanted_ = algorithm;
}

void OperationCore::inspect(const Stream& stream, const math::Arguments& arguments) {
  require_stages("inspect");
  const DeviceStream device_stream = device_stream_of(stream);
  if (device_stream.is_capturing()) refuse(description_, "inspect waits, so a graph cannot capture it");
  const Lock lock{*this};
  const Signature signature = signature_of(description_, Stage::inspect);
  Binding binding{description_, signature, arguments, stream};
  for (;;) {
    Run run{device_stream, binding, {}, source_of(binding), Kept::nothing};
    take_scratch(run, 0);
    const Unsorted unsorted = checks_->await(run.source, run.call, Stage::inspect);
    run.call.scan_result = nullptr;
    if (unsorted == Unsorted::neither) break;
    add_sorted_copy(unsorted, {});
  }
  forget_state();

  std::size_t lent_bytes = 0;
  const ScratchAllocator allocate_scratch = [&](std::size_t bytes) -> std::shared_ptr<void> {
    if (bytes > requested_.options.limit_bytes - lent_bytes || !device_->would_fit(bytes, {})) return nullptr;
    const std::shared_ptr<Scratch> loan{new Scratch{device_stream},
                                        [&lent_bytes, bytes](const Scratch* ended) {
                                          delete ended;
                                          lent_bytes -= bytes;
                                        }};
    lent_bytes += bytes;
    return {loan, loan->take(std::max<std::size_t>(bytes, 1), requested_.scratch_label)};
  };
  plan_->inspect(binding.call(), allocate_scratch);
  needs_ = needs_of(*plan_, requested_.options);
  chosen_ = wanted_ = std::min(chosen_, needs_.size() - 1);
  chosen_ = wanted_ = pick(needs_, requested_);
}

std::int64_t OperationCore::count(const Stream& stream, const math::Arguments& arguments,
                                  const math::Workspace& workspace) {
  require_stages("count");
  const DeviceStream device_stream = device_stream_of(stream);
  if (device_stream.is_capturing()) refuse(description_, "count waits, so a graph cannot capture it");
  const Lock lock{*this};
  const Signature signature = signature_of(description_, Stage::count);
  Binding binding{description_, signature, arguments, stream};
  std::int64_t nonzeros = 0;
  for (;;) {
    Run run{device_stream, binding, workspace, source_of(binding), Kept::nothing};
    accept_workspace(run, true);
    provide_workspace(run, true);
    nonzeros_.reset();
    written_columns_ = nullptr;
    const Unsorted unsorted = checks_->await(run.source, run.call, Stage::count);
    run.call.scan_result = nullptr;
    if (unsorted == Unsorted::neither) {
      with_state(run, [&] { nonzeros = plan_->count(chosen_, run.call); });
      break;
    }
    add_sorted_copy(unsorted, workspace);
  }
  if (description_.c.index == math::Index::int32 && nonzeros > INT32_MAX - base_of(description_.c)) {
    refuse(description_, "the result has {} nonzeros, too many for 32-bit indices", nonzeros);
  }
  of_state_ = source_of(binding);
  counted_ = pattern_of(binding);
  awaits_run_ = true;
  signature_ = signature_of(description_, Stage::run, nonzeros);
  nonzeros_ = nonzeros;
  return nonzeros;
}

std::size_t OperationCore::state_bytes() {
  const Lock lock{*this, Lock::IfNested::give_up};
  return lock && state_ != nullptr ? chosen().state_bytes : 0;
}

void OperationCore::values_changed() {
  const Lock lock{*this};
  if (description_.a.is_sparse) of_state_.forget_values();
  if (checks_) checks_->forget_values();
}

void OperationCore::drop_state() {
  const Lock lock{*this, Lock::IfNested::give_up};
  if (!lock) return;
  // The caller allocates the result between count and run, and that is when memory runs short.
  if (PressureHandler::is_running() && nonzeros_ && (awaits_run_ || !owns_state_)) return;
  forget_state();
  forget_data();
}

void OperationCore::stop_awaiting_checks() {
  const Lock lock{*this};
  if (checks_) checks_->stop_awaiting_checks();
}

void OperationCore::forget_data() noexcept {
  of_last_run_.reset();
  if (checks_) checks_->forget();
}

void OperationCore::forget_state() noexcept {
  if (owns_state_) attempt([&] { device_->deallocate_after(address_of(state_), state_uses_.points()); });
  // The uses of the caller's memory stay: it may come back.
  if (std::exchange(owns_state_, false)) state_uses_ = {};
  state_ = nullptr;
  of_state_ = {};
  nonzeros_.reset();
  written_columns_ = nullptr;
}

}  // namespace plimsoll::detail
