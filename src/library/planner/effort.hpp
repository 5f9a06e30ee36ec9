#pragma once

#include <atomic>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

namespace plimsoll::detail::planner {

/// Counts work in steps of roughly a nanosecond. Searches decide by it and never by the clock, so that they
/// repeat.
class WorkCounter {
 public:
  WorkCounter() noexcept = default;
  WorkCounter(std::uint64_t most_steps, const std::atomic<bool>& stop) noexcept
      : most_steps_{most_steps}, stop_{&stop} {}

  void add(std::uint64_t steps) noexcept { steps_ += steps; }
  [[nodiscard]] std::uint64_t steps() const noexcept { return steps_; }
  [[nodiscard]] bool is_spent() const noexcept {
    return steps_ >= most_steps_ || (stop_ != nullptr && stop_->load(std::memory_order_relaxed));
  }

 private:
  std::uint64_t steps_ = 0;
  std::uint64_t most_steps_ = std::numeric_limits<std::uint64_t>::max();
  const std::atomic<bool>* stop_ = nullptr;
};

/// SplitMix64. The standard's distributions differ between libraries, and a seed must mean one plan.
class Rng {
 public:
  explicit Rng(std::uint64_t seed) noexcept : state_{seed} {}

  std::uint64_t next() noexcept {
    std::uint64_t bits = state_ += 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31U);
  }
  /// From 0 up to, but not including, `count`.
  template <class Integer>
  Integer below(Integer count) noexcept {
    return static_cast<Integer>(next() % static_cast<std::uint64_t>(count));
  }
  double fraction() noexcept { return static_cast<double>(next() >> 11U) * 0x1p-53; }
  bool chance(double probability) noexcept { return fraction() < probability; }
  /// Up to `most` times `whole`.
  std::int64_t part_of(std::int64_t whole, double most = 1) noexcept {
    return static_cast<std::int64_t>(static_cast<double>(whole) * most * fraction());
  }

  template <class T>
  void shuffle(std::vector<T>& values) noexcept {
    for (std::size_t count = values.size(); count > 1; --count) {
      std::swap(values[count - 1], values[below(count)]);
    }
  }

 private:
  std::uint64_t state_;
};

}  // namespace plimsoll::detail::planner
