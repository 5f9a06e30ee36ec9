#include "math/operation_core.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <plimsoll/size.hpp>

#include "api/paced.hpp"
#include "base/scope_exit.hpp"
#include "buffer/ordering.hpp"
#include "math/composition.hpp"
#include "math/data_checks.hpp"
#include "math/needs.hpp"
#include "math/normal_form.hpp"
#include "math/operation_guards.hpp"

namespace plimsoll::detail {
namespace {

std::byte* bytes_at(void* pointer) { return static_cast<std::byte*>(pointer); }

}  // namespace

OperationCore::OperationCore(const Device& device, const math::Description& description,
                             const math::Options& options)
    : device_{Access::core(device).shared_from_this()},
      description_{normal_form(description)},
      workshop_{Workshop::of(*device_)},
      signature_{signature_of(description_)} {
  choose(options);
}

OperationCore::~OperationCore() { forget_state(); }

Track OperationCore::track_of(const Stream& stream) const {
  (void)Access::ref(stream, *device_);
  return paced(stream);
}

math::Needs OperationCore::needs() {
  const Turn turn{*this};
  return chosen();
}

std::vector<math::Needs> OperationCore::algorithms() {
  const Turn turn{*this};
  return plan_->algorithms();
}

std::size_t OperationCore::pick(const Plan& plan, const Wishes& wishes) const {
  const auto& all = plan.algorithms();
  const math::Needs* leanest = nullptr;
  for (const math::Needs& needs : all) {
    if (!wishes.algorithm.empty() && needs.algorithm != wishes.algorithm) continue;
    if (meets_limits(needs, wishes.options)) return static_cast<std::size_t>(&needs - all.data());
    if (leanest == nullptr || workspace_bytes_of(needs) < workspace_bytes_of(*leanest)) leanest = &needs;
  }
  if (leanest == nullptr) {
    std::vector<std::string_view> names;
    names.reserve(all.size());
    for (const math::Needs& needs : all) names.emplace_back(needs.algorithm);
    refuse(description_, "there is no algorithm {}: {} has {}", in_quotes(wishes.algorithm),
           device_->driver().info().name, fmt::join(names, ", "));
  }
  const bool is_state = workspace_bytes_of(*leanest) <= wishes.options.limit_bytes;
  const std::size_t needed = is_state ? leanest->state_bytes : workspace_bytes_of(*leanest);
  const std::size_t limit = is_state ? wishes.options.state_limit_bytes : wishes.options.limit_bytes;
  throw OutOfMemory{
      {needed, limit, needed},
      fmt::format("{}: no algorithm fits the limit of {} bytes{}. The leanest, {}, needs {} bytes of "
                  "scratch and {} of state",
                  name_of(description_.kind), limit, is_state ? " of state" : "", leanest->algorithm,
                  leanest->scratch_bytes, leanest->state_bytes)};
}

void OperationCore::choose(const math::Options& options) {
  if (options.checks > math::Checks::indices) refuse(description_, "the checks have no such value");
  const std::string_view label = options.label.empty() ? name_of(description_.kind) : options.label;
  Wishes wishes{options, std::string{options.algorithm}, fmt::format("{} scratch", label),
                fmt::format("{} state", label)};
  wishes.options.algorithm = wishes.options.label = {};

  const Turn turn{*this};
  const bool is_same_plan = plan_ && options.use_once == wishes_.options.use_once;
  auto plan = is_same_plan ? nullptr : compose(*workshop_, description_, options.use_once);
  const std::size_t algorithm = pick(is_same_plan ? *plan_ : *plan, wishes);
  forget_state();
  if (options.checks > wishes_.options.checks) checked_ = {};
  if (plan) plan_ = std::move(plan);
  chosen_ = wanted_ = algorithm;
  wishes_ = std::move(wishes);
}

bool OperationCore::economise() {
  const auto& all = plan_->algorithms();
  for (std::size_t next = chosen_ + 1; wishes_.algorithm.empty() && next < all.size(); ++next) {
    if (workspace_bytes_of(all[next]) >= workspace_bytes_of(chosen()) ||
        !meets_limits(all[next], wishes_.options))
      continue;
    forget_state();
    chosen_ = next;
    return true;
  }
  return false;
}

OperationCore::Source OperationCore::source_of(const Binding& binding) const noexcept {
  const auto of = [&](Slot slot) { return binding.identity(slot); };
  return {
      {of(Slot::a_offsets), of(Slot::a_columns), of(Slot::b_offsets), of(Slot::b_columns), of(Slot::pivots)},
      {of(Slot::a_values), has_stages(description_.kind) ? of(Slot::b_values) : ArrayIdentity{}},
      Kept::everything};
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

Kept OperationCore::compare(const Source& before, const Source& now) noexcept {
  if (before.pattern != now.pattern) return Kept::nothing;
  return before.values == now.values ? before.kept : std::min(before.kept, Kept::pattern);
}

void OperationCore::check(const Track& track, Binding& binding) {
  const math::Checks checks = wishes_.options.checks;
  if (!has_data_checks(description_, checks)) return;
  const Source source = source_of(binding);
  const Kept kept = compare(checked_, source);
  const bool reads_values = has_data_checks(description_, math::Checks::diagonal);
  if (kept == Kept::everything || (kept == Kept::pattern && !reads_values) || track.is_capturing()) return;
  check_data(*workshop_, description_, checks, binding.call());
  checked_ = source;
}

void OperationCore::take_workspace(const Track& track, Call& call, const math::Workspace& workspace,
                                   Scratch& scratch) {
  const auto& [given_scratch, given_state] = workspace;
  const math::Needs& needs = chosen();
  if (needs.state_bytes != 0 && (given_state ? given_state->pointer != state_ : !owns_state_)) {
    if (track.is_capturing()) refuse(description_, "a graph cannot capture the run that makes the state");
    forget_state();
    state_ = bytes_at(given_state ? given_state->pointer
                                  : device_->allocate_pointer(needs.state_bytes, track.stream,
                                                              {.label = wishes_.state_label}, {}));
    owns_state_ = !given_state;
    if (owns_state_) mark_or_wait(track, state_users_);
  }
  if (needs.scratch_bytes == 0) return;
  call.scratch = given_scratch ? bytes_at(given_scratch->pointer)
                               : scratch.take(needs.scratch_bytes, wishes_.scratch_label);
}

void OperationCore::furnish(const Track& track, Binding& binding, const math::Workspace& workspace,
                            Scratch& scratch, bool may_economise) {
  const auto& [given_scratch, given_state] = workspace;
  // A shortage that has passed does not slow this run. A leaner algorithm that has made state stays.
  if (chosen_ != wanted_ && may_economise && state_ == nullptr && !given_scratch && !given_state &&
      device_->would_fit(workspace_bytes_of(plan_->algorithms()[wanted_]), {})) {
    chosen_ = wanted_;
  }
  if (given_scratch)
    binding.check_memory("scratch", *given_scratch, chosen().scratch_bytes, chosen().algorithm);
  if (given_state) binding.check_memory("state", *given_state, chosen().state_bytes, chosen().algorithm);
  if (given_scratch && given_state && chosen().scratch_bytes != 0 && chosen().state_bytes != 0) {
    const Range first{address_of(given_scratch->pointer), chosen().scratch_bytes};
    const Range second{address_of(given_state->pointer), chosen().state_bytes};
    if (first.contains(second.address) || second.contains(first.address)) {
      refuse(description_, "the scratch and the state overlap");
    }
  }
  Call& call = binding.call();
  check(track, binding);

  for (const std::size_t wanted = chosen_;;) {
    try {
      take_workspace(track, call, workspace, scratch);
      break;
    } catch (const OutOfMemory&) {
      if (!given_scratch && !given_state && may_economise && economise()) continue;
      // A shortage that stops the run does not slow the later ones.
      if (std::exchange(chosen_, wanted) != wanted) forget_state();
      throw;
    }
  }
  call.state = state_;
  binding.open_outputs();
  call.is_in_order = call.events == nullptr || scratch.is_taken() || owns_state_ || binding.has_buffers();
}

template <class Work>
void OperationCore::with_state(const Track& track, const Call& call, Work work) {
  // With events and their own memory, callers order the runs.
  if (state_ == nullptr || !call.is_in_order || track.is_capturing()) {
    work();
    return;
  }
  order_after(track, state_users_);
  const ScopeExit mark{[&] { mark_or_wait(track, state_users_); }};
  work();
}

void OperationCore::run(const Stream& stream, const math::Arguments& arguments,
                        const math::Workspace& workspace, void* events) {
  const Track track = track_of(stream);
  const Turn turn{*this};
  const bool is_staged = has_stages(description_.kind);
  if (is_staged) {
    if (!nonzeros_) refuse(description_, "count must come before run");
    if (state_ != nullptr && (workspace.state ? workspace.state->pointer != state_ : !owns_state_)) {
      refuse(description_, "run must be given the state that count was given");
    }
  }
  Binding binding{description_, signature_, arguments, stream};
  Call& call = binding.call();
  call.events = events;
  if (is_staged && pattern_of(binding) != counted_) {
    refuse(description_, "run must be given the patterns and the row offsets that count was given");
  }
  Scratch scratch{track};
  furnish(track, binding, workspace, scratch, !is_staged);
  if (state_ == nullptr && !is_staged) {
    plan_->run(chosen_, call);
    return;
  }

  // Only sparse operands have a say in the state.
  const Source source = description_.a.is_sparse ? source_of(binding) : Source{.kept = Kept::everything};
  call.kept = compare(of_state_, source);
  if (is_staged) {
    call.kept = std::max(call.kept, Kept::pattern);
    call.nonzeros = nonzeros_.value_or(0);
    call.has_columns =
        call.c.columns == std::exchange(written_columns_, nullptr) && wishes_.options.reuses_columns;
  }
  // Nothing runs until the graph does, so the state would not be what it is taken for.
  if (state_ != nullptr && call.kept != Kept::everything && track.is_capturing()) {
    refuse(description_, "a graph cannot capture the run that makes the state, or gives it new values");
  }
  of_state_ = {};
  with_state(track, call, [&] { plan_->run(chosen_, call); });
  of_state_ = source;
  if (!is_staged) return;
  written_columns_ = call.c.columns;
  awaits_run_ = false;
  // Whoever runs a product again has new values.
  of_state_.kept = Kept::pattern;
  if (wishes_.options.use_once) forget_state();
}

void OperationCore::require_stages(std::string_view stage) const {
  if (!has_stages(description_.kind)) refuse(description_, "only spgemm and spadd have the stage {}", stage);
}

void OperationCore::inspect(const Stream& stream, const math::Arguments& arguments) {
  require_stages("inspect");
  const Track track = track_of(stream);
  if (track.is_capturing()) refuse(description_, "inspect waits, so a graph cannot capture it");
  const Turn turn{*this};
  const Signature signature = signature_of(description_, Stage::inspect);
  Binding binding{description_, signature, arguments, stream};
  check(track, binding);
  forget_state();

  std::size_t lent_bytes = 0;
  const Lender lend = [&](std::size_t bytes) -> std::shared_ptr<void> {
    if (bytes > wishes_.options.limit_bytes - lent_bytes || !device_->would_fit(bytes, {})) return nullptr;
    const std::shared_ptr<Scratch> loan{new Scratch{track}, [&lent_bytes, bytes](const Scratch* ended) {
                                          delete ended;
                                          lent_bytes -= bytes;
                                        }};
    lent_bytes += bytes;
    return {loan, loan->take(std::max<std::size_t>(bytes, 1), wishes_.scratch_label)};
  };
  const ScopeExit stay_valid{[&] { chosen_ = wanted_ = std::min(chosen_, plan_->algorithms().size() - 1); }};
  plan_->inspect(binding.call(), lend);
  chosen_ = wanted_ = pick(*plan_, wishes_);
}

std::int64_t OperationCore::count(const Stream& stream, const math::Arguments& arguments,
                                  const math::Workspace& workspace) {
  require_stages("count");
  const Track track = track_of(stream);
  if (track.is_capturing()) refuse(description_, "count waits, so a graph cannot capture it");
  const Turn turn{*this};
  const Signature signature = signature_of(description_, Stage::count);
  Binding binding{description_, signature, arguments, stream};
  Call& call = binding.call();
  Scratch scratch{track};
  checked_ = {};
  furnish(track, binding, workspace, scratch, true);

  nonzeros_.reset();
  written_columns_ = nullptr;
  std::int64_t nonzeros = 0;
  with_state(track, call, [&] { nonzeros = plan_->count(chosen_, call); });
  if (description_.c.index == math::Index::int32 && nonzeros > INT32_MAX) {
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
  const Turn turn{*this, Turn::IfNested::give_up};
  return turn && state_ != nullptr ? chosen().state_bytes : 0;
}

void OperationCore::values_changed() {
  const Turn turn{*this};
  if (description_.a.is_sparse) of_state_.kept = std::min(of_state_.kept, Kept::pattern);
  checked_.kept = std::min(checked_.kept, Kept::pattern);
}

void OperationCore::drop_state() {
  const Turn turn{*this, Turn::IfNested::give_up};
  if (!turn) return;
  // The caller allocates the result between count and run, and that is when memory runs short.
  if (DeviceCore::is_in_pressure_callback() && nonzeros_ && (awaits_run_ || !owns_state_)) return;
  forget_state();
  checked_ = {};
}

void OperationCore::forget_state() noexcept {
  if (owns_state_) attempt([&] { device_->deallocate_after(address_of(state_), state_users_); });
  // The marks of the caller's memory stay: it may come back.
  if (std::exchange(owns_state_, false)) state_users_.drop_finished();
  state_ = nullptr;
  of_state_ = {};
  nonzeros_.reset();
  written_columns_ = nullptr;
}

}  // namespace plimsoll::detail
