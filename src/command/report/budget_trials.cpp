#include "command/report/budget_trials.hpp"

#include <array>

#include "command/replay/dry_driver.hpp"
#include "command/replay/replay.hpp"
#include "command/report/amounts.hpp"
#include "support/abi/cuda_abi.hpp"
#include "support/base/error.hpp"

namespace plimsoll::detail::report {
namespace {

/// A heap only asks whether labels differ, so a trace's own texts need not be kept for ever.
LabelId stand_in_for_label(std::uint64_t label) {
  static const auto stand_ins = [] {
    std::array<LabelId, 63> labels{};
    for (std::size_t index = 0; index < labels.size(); ++index)
      labels.at(index) = intern_label(std::to_string(index));
    return labels;
  }();
  return label == 0 ? 0 : stand_ins.at(label % stand_ins.size());
}

std::uint64_t share_of(std::uint64_t bytes, double share) noexcept {
  return static_cast<std::uint64_t>(static_cast<double>(bytes) * share);
}

}  // namespace

void BudgetTrials::set_traits(std::uint64_t traits) noexcept {
  traits_ = traits;
  // The estimate must remove a block by the rules by which it was added.
  if (!is_used_) estimate_.set_traits(traits);
}

std::optional<Workload::Step> BudgetTrials::step_for(const Event& event, const LiveItems::Item& item,
                                                     bool is_reservation) {
  if (estimate_.is_in_charged_pool(item.source)) return std::nullopt;
  const auto kind = static_cast<MemoryKind>(item.memory);
  Step step{.bytes = item.bytes, .origin = Step::Origin::driver};
  if (item.source == Event::Source::heap && !is_reservation) {
    has_heap_blocks_ = true;
    step.origin = Step::Origin::heap;
    step.label = stand_in_for_label(event.label);
    step.stream = stream_of(event);
    if (kind == MemoryKind::managed || kind == MemoryKind::shareable) step.kind = kind;
    if (std::has_single_bit(event.alignment) && event.alignment <= largest_alignment)
      step.alignment_bits = static_cast<std::uint8_t>(std::max(std::countr_zero(event.alignment), 8));
  } else if (item.source == Event::Source::plain && kind == MemoryKind::device &&
             estimate_.has(device_traits::heap_can_serve)) {
    has_run_heap_blocks_ = true;
    step.origin = Step::Origin::run_heap;
  }
  return step;
}

std::uint16_t BudgetTrials::stream_of(const Event& event) {
  if (is_cut_short_) return 0;
  const std::uint64_t key = key_of_numbers({event.stream});
  if (streams_.find(key) == nullptr) {
    streams_.insert(key, static_cast<std::uint16_t>(streams_.size() % Workload::most_streams));
    workload_.stream_count = std::min(streams_.size(), Workload::most_streams);
  }
  return *streams_.find(key);
}

bool BudgetTrials::keep(const Step& step) {
  is_cut_short_ = is_cut_short_ || !quotas_.tried_steps.take();
  if (!is_cut_short_) workload_.steps.push_back(step);
  return !is_cut_short_;
}

std::optional<std::uint32_t> BudgetTrials::keep_allocation(Step step) {
  step.slot = spare_slots_.empty() ? static_cast<std::uint32_t>(workload_.slot_count) : spare_slots_.back();
  if (!keep(step)) return std::nullopt;
  if (spare_slots_.empty()) {
    ++workload_.slot_count;
  } else {
    spare_slots_.pop_back();
  }
  return step.slot;
}

void BudgetTrials::keep_free(std::uint32_t slot, std::uint16_t stream) {
  if (keep({.slot = slot, .stream = stream, .action = Step::Action::free})) spare_slots_.push_back(slot);
}

void BudgetTrials::note_levels() {
  if (const std::uint64_t bytes = estimate_.pool_bytes(); bytes != std::exchange(pool_bytes_, bytes)) {
    if (pool_slot_) keep_free(*pool_slot_, 0);
    pool_slot_ = keep_allocation({.bytes = bytes, .origin = Step::Origin::driver});
  }
  raise_to(peaks_.bare_bytes, estimate_.bare_bytes());
  raise_to(peaks_.estimated_bytes, estimate_.least_bytes());
  if (is_cut_short_) return;
  kept_peaks_ = peaks_;
  workload_.peak_live_bytes = peaks_.bare_bytes;
}

void BudgetTrials::add(const Event& event, const LiveItems::Item& item, bool is_reservation) {
  is_used_ = true;
  estimate_.add(item.source, item.bytes);
  const auto step = step_for(event, item, is_reservation);
  if (const auto slot = step ? keep_allocation(*step) : std::nullopt) {
    // Past the limit of live blocks, the frees of some are not seen.
    if (slots_.find(event.address) != nullptr) slots_.erase(event.address);
    slots_.insert(event.address, *slot);
  }
  note_levels();
}

void BudgetTrials::remove(const Event& event, const LiveItems::Item& item) {
  estimate_.remove(item.source, item.bytes);
  if (const std::uint32_t* slot = is_cut_short_ ? nullptr : slots_.find(event.address)) {
    keep_free(*slot, item.source == Event::Source::heap ? stream_of(event) : 0);
    slots_.erase(event.address);
  }
  note_levels();
}

void BudgetTrials::refuse(const Event& event, const LiveItems::Item& item) {
  is_used_ = true;
  const BudgetNeed without_request = estimate_;
  estimate_.add(item.source, item.bytes);
  const auto step = step_for(event, item, false);
  const auto slot = step ? keep_allocation(*step) : std::nullopt;
  note_levels();
  if (slot) keep_free(*slot, step->stream);
  estimate_ = without_request;
  note_levels();
}

void BudgetTrials::use(const Event& event) {
  if (const std::uint32_t* slot = is_cut_short_ || event.address == 0 ? nullptr : slots_.find(event.address))
    keep({.slot = *slot, .stream = stream_of(event), .action = Step::Action::use});
}

void BudgetTrials::set_pool_held(std::uint64_t bytes) {
  estimate_.set_pool_held(bytes);
  note_levels();
}

std::optional<std::uint64_t> BudgetTrials::try_budgets(bool with_heap) const {
  if (workload_.steps.empty() || kept_peaks_.bare_bytes > rules::most_tried_bytes) return std::nullopt;
  const auto driver = open_dry_driver(traits_, [this] {
    if (!quotas_.tried_pages.take()) fail(ErrorCode::driver_failure, "the trials take too long");
  });
  ReplayOptions options{.has_run_heap = with_heap};
  std::optional<std::uint64_t> bytes =
      find_least_budget(workload_, driver, options, rules::least_budget_tolerance).bytes;

  // A higher budget places blocks differently, and so may fail where a lower one did not.
  for (int trial = 0; bytes && trial < rules::least_budget_trials; ++trial) {
    // With several streams, the places also depend on how fast the device is.
    const bool needs_margin = workload_.stream_count > 1 || trial != 0;
    *bytes += std::max(round_down(share_of(*bytes, rules::least_budget_margin), rules::mib),
                       needs_margin ? cu::page_bytes : 0);
    options.device.budget_bytes = bytes;
    if (replay(workload_, driver, options).fits()) return bytes;
  }
  return std::nullopt;
}

std::uint64_t BudgetTrials::least_bytes(bool with_heap) const {
  if (!has_heap_blocks_ && !(with_heap && has_run_heap_blocks_))
    return round_up(peaks_.bare_bytes, rules::mib);
  std::optional<std::uint64_t> tried_bytes;
  attempt([&] { tried_bytes = try_budgets(with_heap); });
  if (!tried_bytes) return peaks_.estimated_bytes;
  // A program that goes on as it began needs no more for the steps that were not kept.
  const std::uint64_t later_bytes =
      std::max(peaks_.estimated_bytes - kept_peaks_.estimated_bytes,
               share_of(peaks_.bare_bytes - kept_peaks_.bare_bytes, 1 + rules::least_budget_margin));
  return round_up(*tried_bytes + later_bytes, rules::mib);
}

}  // namespace plimsoll::detail::report
