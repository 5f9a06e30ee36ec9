#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <span>
#include <unordered_map>

namespace plimsoll::detail {

/// The pager's clock counts submissions.
using Tick = std::uint64_t;

/// Learns what it costs each kernel to use memory that is on the host. A cost of one is the time in which the
/// link carries that memory once. A stream of reads costs about one, and a matrix product many times that.
class InPlaceCosts {
 public:
  /// It is one for a kernel that has not been timed.
  [[nodiscard]] float of(std::uint64_t kernel) const noexcept;
  /// Says whether to time a launch that has `bytes` of its operands on the host.
  bool wants_duration(std::uint64_t kernel, std::size_t bytes, Tick now);
  void note_duration(std::uint64_t kernel, std::chrono::nanoseconds duration) noexcept;
  void note_copy(std::size_t bytes, std::chrono::nanoseconds duration) noexcept;

 private:
  struct Kernel {
    /// These are sums over its timed launches, in which older ones fade.
    double ns = 0;
    double bytes = 0;
    std::size_t timed_bytes = 0;
    Tick timed_at = 0;
    std::uint64_t timed_count = 0;
    /// Its launches since then have had so many bytes on the host.
    std::size_t untimed_bytes = 0;
  };
  std::unordered_map<std::uint64_t, Kernel> kernels_;
  /// It is the best rate seen, and zero before the first copy.
  double link_bytes_per_ns_ = 0;
};

/// Remembers which submission named which memory, and predicts from repetition.
///
/// The *period* is the distance to the earlier place at which the sequence of kernels agrees for longest with
/// its present end. An operand's *model* is the operand in the same position, one period ago, and it is
/// expected to be used as that one was. So a prediction follows a tensor's role, whatever its address is.
class LaunchHistory {
 public:
  /// Describes the uses of one piece of memory. Its owner keeps it.
  struct Trail {
    Tick last_use = 0;
    Tick longest_gap = 0;
    /// It sums the costs of recent uses, as of `last_use`.
    float heat = 0;
    /// These two number uses, from one.
    std::uint64_t last = 0;
    std::uint64_t model = 0;
    Tick period = 0;
  };
  struct Operand {
    Trail* trail = nullptr;
    /// The submission touches this part of it.
    float share = 1;
    /// It was named by this word of the arguments. Operands are in that order.
    std::uint32_t position = 0;
  };
  struct Forecast {
    /// This is what the coming uses would cost on the host.
    float cost = 0;
    /// The memory was its own model, so it outlasts a period.
    bool lasts = false;
  };

  /// The search for a period is skipped unless `predicts`.
  void add(std::uint64_t kernel, std::span<const Operand> operands, std::size_t live_bytes, bool predicts);
  void note_free(const Trail& trail) noexcept;

  [[nodiscard]] Tick now() const noexcept { return first_tick_ + steps_.size() - 1; }
  /// It is zero while nothing repeats.
  [[nodiscard]] Tick period() const noexcept { return period_; }
  [[nodiscard]] bool predicts() const noexcept { return period_ != 0 && are_models_right(); }
  /// Tells whether the live bytes repeat too, as from one whole step of a job to the next.
  [[nodiscard]] bool is_in_steady_cycle() const noexcept;
  /// Returns when its model says that the memory is used or freed next, or zero.
  [[nodiscard]] Tick predicted_use(const Trail& trail) const noexcept;
  /// Returns that, or else a guess from the memory's own past.
  [[nodiscard]] Tick expected_use(const Trail& trail) const noexcept;
  /// It covers the uses after the last one, up to `until` and for one period at most.
  [[nodiscard]] Forecast forecast(const Trail& trail, Tick until = UINT64_MAX) const noexcept;
  [[nodiscard]] float heat(const Trail& trail) const noexcept;
  /// Returns the cost of the last submission for an operand that it touches whole.
  [[nodiscard]] float present_cost() const noexcept { return costs_.of(uses_.back().kernel); }
  /// Returns what was live at the last submission.
  [[nodiscard]] std::size_t live_bytes() const noexcept {
    return steps_.empty() ? 0 : steps_.back().live_bytes;
  }
  /// Returns by how much live memory is expected to rise before `until`, and before it falls by `fall_bytes`.
  [[nodiscard]] std::size_t growth_bytes(Tick until, std::size_t fall_bytes = SIZE_MAX) const noexcept;
  /// Returns when more than `bytes` are expected to be live, if that is soon, and otherwise zero.
  [[nodiscard]] Tick when_above(std::size_t bytes) const noexcept;
  /// Returns the most that was live in the last period.
  [[nodiscard]] std::size_t peak_bytes() noexcept;

  [[nodiscard]] InPlaceCosts& costs() noexcept { return costs_; }

 private:
  struct Step {
    std::uint64_t kernel = 0;
    /// That is the last step before it with the same kernel.
    Tick previous = 0;
    std::uint64_t first_use = 0;
    std::size_t live_bytes = 0;
  };
  struct Use {
    Tick tick = 0;
    std::uint64_t kernel = 0;
    /// The same memory was used there next.
    std::uint64_t next = 0;
    Tick freed_at = 0;
    float share = 1;
    std::uint32_t position = 0;
  };

  [[nodiscard]] const Step& step(Tick tick) const noexcept { return steps_[tick - first_tick_]; }
  /// It returns null for a use that has been forgotten.
  [[nodiscard]] const Use* find(std::uint64_t use) const noexcept {
    return use >= first_use_ ? &uses_[use - first_use_] : nullptr;
  }
  /// Returns what the model says, however long ago that was, or zero.
  [[nodiscard]] Tick use_of_model(const Trail& trail) const noexcept;
  /// Kernels can repeat while their operands do not. So models count only while most of them are right.
  [[nodiscard]] bool are_models_right() const noexcept { return accuracy_ > 0.7F; }
  void check_model(const Trail& trail, Tick tick) noexcept;
  [[nodiscard]] Tick search_period() const noexcept;
  void forget_oldest() noexcept;

  std::deque<Step> steps_;
  Tick first_tick_ = 1;
  std::deque<Use> uses_;
  std::uint64_t first_use_ = 1;
  std::unordered_map<std::uint64_t, Tick> last_by_kernel_;
  Tick period_ = 0;
  float accuracy_ = 0.5F;
  struct {
    std::size_t bytes = 0;
    Tick found_at = 0;
    Tick period = 0;
  } peak_;
  InPlaceCosts costs_;
};

}  // namespace plimsoll::detail
