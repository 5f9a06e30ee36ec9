#include "library/residency/launch_history.hpp"

#include <algorithm>
#include <cmath>

#include "support/base/range.hpp"

namespace plimsoll::detail {

float InPlaceCosts::of(std::uint64_t kernel) const noexcept {
  const auto known = kernels_.find(kernel);
  if (known == kernels_.end() || known->second.bytes == 0 || link_bytes_per_ns_ == 0) return 1;
  return static_cast<float>(std::min(known->second.ns * link_bytes_per_ns_ / known->second.bytes, 64.0));
}

bool InPlaceCosts::wants_duration(std::uint64_t kernel, std::size_t bytes, Tick now) {
  // A launch that fails is never reported.
  constexpr Tick longest_delay = 4096;
  constexpr std::size_t most_kernels = 1U << 16U;
  // To time a launch takes over a dozen calls of the driver. So once a kernel is known, it is timed only
  // where its reads over the link take far longer than those.
  constexpr std::uint64_t first_timings = 8;
  constexpr std::size_t bytes_between_timings = std::size_t{128} << 20U;
  if (kernel == 0) return false;
  if (kernels_.size() > most_kernels) kernels_.clear();
  Kernel& known = kernels_[kernel];
  if (known.timed_bytes != 0 && now - known.timed_at < longest_delay) return false;
  known.untimed_bytes += bytes;
  if (known.timed_count >= first_timings && known.untimed_bytes < bytes_between_timings) return false;
  ++known.timed_count;
  known.untimed_bytes = 0;
  known.timed_bytes = bytes;
  known.timed_at = now;
  return true;
}

void InPlaceCosts::note_duration(std::uint64_t kernel, std::chrono::nanoseconds duration) noexcept {
  constexpr double fading = 0.75;
  const auto known = kernels_.find(kernel);
  if (known == kernels_.end() || known->second.timed_bytes == 0) return;
  Kernel& its = known->second;
  its.ns = (its.ns * fading) + static_cast<double>(duration.count());
  its.bytes = (its.bytes * fading) + static_cast<double>(its.timed_bytes);
  its.timed_bytes = 0;
}

void InPlaceCosts::note_copy(std::size_t bytes, std::chrono::nanoseconds duration) noexcept {
  link_bytes_per_ns_ =
      std::max(link_bytes_per_ns_, static_cast<double>(bytes) / static_cast<double>(duration.count() + 1));
}

void LaunchHistory::add(std::uint64_t kernel, std::span<const Operand> operands, std::size_t live_bytes,
                        bool predicts) {
  forget_oldest();
  const Tick tick = now() + 1;
  Tick& previous = last_by_kernel_[kernel];
  steps_.push_back({kernel, previous, first_use_ + uses_.size(), live_bytes});
  previous = tick;
  if (period_ == 0 || tick - period_ < first_tick_ || step(tick - period_).kernel != kernel)
    period_ = predicts ? search_period() : 0;

  // Padding in the arguments may hold old pointers, so the two launches need not have the same operands.
  std::uint64_t model = period_ != 0 ? step(tick - period_).first_use : 0;
  const std::uint64_t models_end = period_ != 0 ? step(tick - period_ + 1).first_use : 0;
  const float cost = costs_.of(kernel);
  // A kernel with a long list of operands, such as an optimizer's, works through it in several launches, and
  // some of them name the same memory.
  constexpr std::size_t long_list_count = 16;
  const bool goes_on = operands.size() >= long_list_count && !uses_.empty() && uses_.back().kernel == kernel;
  for (const auto& [trail, named_share, position] : operands) {
    while (model != models_end && find(model)->position < position) ++model;
    const bool has_model = model != models_end && find(model)->position == position;
    const float share = goes_on && trail->last != 0 && trail->last_use + 1 == tick ? 0 : named_share;
    check_model(*trail, tick);
    const std::uint64_t use = first_use_ + uses_.size();
    uses_.push_back({.tick = tick, .kernel = kernel, .share = share, .position = position});
    if (find(trail->last) != nullptr) uses_[trail->last - first_use_].next = use;
    const Tick gap = trail->last != 0 ? tick - trail->last_use : 0;
    *trail = {.last_use = tick,
              .longest_gap = std::max(gap, trail->longest_gap - (trail->longest_gap / 64)),
              .heat = heat(*trail) + (cost * share),
              .last = use,
              .model = has_model ? model++ : 0,
              .period = period_};
  }
}

void LaunchHistory::forget_oldest() noexcept {
  constexpr std::size_t most_steps = 1U << 17U;
  constexpr std::size_t most_uses = 1U << 19U;
  while (steps_.size() > most_steps || (uses_.size() > most_uses && steps_.size() > 1)) {
    const auto last = last_by_kernel_.find(steps_.front().kernel);
    if (last->second == first_tick_) last_by_kernel_.erase(last);
    steps_.pop_front();
    ++first_tick_;
    for (; first_use_ < steps_.front().first_use; ++first_use_) uses_.pop_front();
  }
}

Tick LaunchHistory::search_period() const noexcept {
  // These bound the time of one search, to some tens of microseconds.
  constexpr std::size_t longest_match = 2048;
  std::size_t comparisons_left = 16384;
  const Tick end = now();
  Tick best = 0;
  std::size_t best_length = 0;
  for (Tick earlier = step(end).previous; earlier >= first_tick_ && comparisons_left != 0;
       earlier = step(earlier).previous) {
    const std::size_t most = std::min({longest_match, earlier - first_tick_ + 1, comparisons_left});
    std::size_t length = 1;
    while (length < most && step(earlier - length).kernel == step(end - length).kernel) ++length;
    comparisons_left = comparisons_left - std::min(comparisons_left, length + 8);
    if (length <= best_length) continue;
    best_length = length;
    best = end - earlier;
  }
  return best;
}

bool LaunchHistory::is_in_steady_cycle() const noexcept {
  if (!predicts()) return false;
  const auto [less, more] = std::minmax({live_bytes(), step(now() - period_).live_bytes});
  return more - less <= more / 64;
}

void LaunchHistory::note_free(const Trail& trail) noexcept {
  if (find(trail.last) != nullptr) uses_[trail.last - first_use_].freed_at = now() + 1;
}

Tick LaunchHistory::use_of_model(const Trail& trail) const noexcept {
  const Use* model = find(trail.model);
  if (model == nullptr) return 0;
  const Use* next = find(model->next);
  const Tick then = next != nullptr ? next->tick : model->freed_at;
  return then != 0 ? then + trail.period : 0;
}

void LaunchHistory::check_model(const Trail& trail, Tick tick) noexcept {
  constexpr float weight = 1.0F / 16;
  const Tick predicted = use_of_model(trail);
  if (predicted == 0) return;
  const bool is_right = std::max(predicted, tick) - std::min(predicted, tick) <= (tick - trail.last_use) / 8;
  accuracy_ += weight * ((is_right ? 1.0F : 0.0F) - accuracy_);
}

Tick LaunchHistory::predicted_use(const Trail& trail) const noexcept {
  const Tick predicted = are_models_right() ? use_of_model(trail) : 0;
  // One repetition may have a few launches more than another.
  const Tick slack = 4 + (trail.period / 32);
  return predicted != 0 && predicted + slack > now() ? std::max(predicted, now() + 1) : 0;
}

Tick LaunchHistory::expected_use(const Trail& trail) const noexcept {
  if (const Tick predicted = predicted_use(trail)) return predicted;
  // What comes round regularly is needed last just after its use. Of the rest, the oldest is needed last, as
  // a backward pass needs the results of the forward one.
  const Tick again = trail.last_use + trail.longest_gap;
  return again > now() ? again : now() + 1 + (2 * (now() - trail.last_use));
}

LaunchHistory::Forecast LaunchHistory::forecast(const Trail& trail, Tick until) const noexcept {
  constexpr float enough_cost = 64;
  Forecast forecast;
  const Use* use = are_models_right() ? find(trail.model) : nullptr;
  while (use != nullptr && use->next != 0 && !forecast.lasts && forecast.cost < enough_cost) {
    const std::uint64_t number = use->next;
    use = find(number);
    if (use->tick + trail.period > until) break;
    forecast.cost += use->share * costs_.of(use->kernel);
    forecast.lasts = number == trail.last;
  }
  return forecast;
}

float LaunchHistory::heat(const Trail& trail) const noexcept {
  const Tick fading_ticks = std::max<Tick>(4 * period_, 1024);
  return trail.heat *
         std::exp(-static_cast<float>(now() - trail.last_use) / static_cast<float>(fading_ticks));
}

std::size_t LaunchHistory::growth_bytes(Tick until, std::size_t fall_bytes) const noexcept {
  if (period_ == 0) return 0;
  const std::size_t start_bytes = step(now() - period_).live_bytes;
  std::size_t peak_bytes = start_bytes;
  for (Tick tick = now() + 1; tick <= std::min(until, now() + period_); ++tick) {
    const std::size_t live_bytes = step(tick - period_).live_bytes;
    if (excess(start_bytes, live_bytes) > fall_bytes) break;
    peak_bytes = std::max(peak_bytes, live_bytes);
  }
  return peak_bytes - start_bytes;
}

Tick LaunchHistory::when_above(std::size_t bytes) const noexcept {
  constexpr Tick soon_ticks = 4096;
  for (Tick tick = now() + 1; tick <= now() + std::min(period_, soon_ticks); ++tick) {
    if (step(tick - period_).live_bytes > bytes) return tick;
  }
  return 0;
}

std::size_t LaunchHistory::peak_bytes() noexcept {
  if (period_ == 0) return 0;
  // A search covers a whole period, so its result serves for a while.
  if (peak_.period != period_ || now() - peak_.found_at > period_ / 16)
    peak_ = {step(now() - period_).live_bytes + growth_bytes(UINT64_MAX), now(), period_};
  return peak_.bytes;
}

}  // namespace plimsoll::detail
