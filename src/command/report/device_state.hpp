#pragma once

#include <map>

#include "command/report/budget_trials.hpp"
#include "command/report/live_items.hpp"
#include "command/report/paging.hpp"
#include "command/report/series.hpp"
#include "command/report/trend.hpp"

namespace plimsoll::detail::report {

/// Follows one device of one process.
class DeviceState {
 public:
  struct Refusal {
    std::uint64_t bytes = 0;
    Refuser refuser = Refuser::budget;
    bool is_of_host_memory = false;
    SiteKey origin{};
    std::uint64_t time_ns = 0;
    std::uint64_t commands = 0;
    std::uint64_t serial = 0;
    std::uint64_t live_bytes = 0;
    std::uint64_t paged_out_bytes = 0;
    Amount pending{};
  };
  struct Vendor {
    Amount live;
    Amount peak;
    /// An index of the holders.
    std::uint32_t largest = 0;
  };

  DeviceState(Activity& activity, const CallStacks& stacks, Quotas& quotas);

  void prefetch_for(const Event& event) const;
  void name(const Event& event);
  void allocate(const Event& event);
  void free(const Event& event);
  void use(const Event& event) { trials_.use(event); }
  void release(Address address) { blocks_.release(address); }
  void refuse(const Event& event);
  void spill(const Event& event);
  void page(const Event& event);
  void sample(Event::Gauge gauge, std::uint64_t bytes);
  void note_command(std::uint64_t copied_bytes) noexcept;
  /// Negative for fewer.
  void change_work(std::int64_t in_flight, std::int64_t unwaited);

  /// `has_run_heap` says that the run had --heap.
  [[nodiscard]] Device finish(bool has_run_heap) const;

  [[nodiscard]] const Device& summary() const noexcept { return summary_; }
  [[nodiscard]] bool is_used() const noexcept { return is_used_; }
  /// Of every kind, wherever they are.
  [[nodiscard]] std::uint64_t all_bytes() const noexcept { return all_bytes_; }
  /// Those that may come into the process's resident memory when they are first touched.
  [[nodiscard]] std::uint64_t lazy_bytes() const noexcept {
    return trials_.estimate().has(device_traits::apart_from_host) ? managed_bytes_ : all_bytes_;
  }
  /// What the driver says is in use, less what the trace accounts for.
  [[nodiscard]] Reading unexplained() const noexcept;
  [[nodiscard]] bool has_figure_of_its_own() const noexcept { return now_.process_used.has_value(); }

  [[nodiscard]] LiveItems& blocks() noexcept { return blocks_; }
  [[nodiscard]] const LiveItems& blocks() const noexcept { return blocks_; }
  [[nodiscard]] const std::map<std::string_view, Vendor>& vendors() const noexcept { return vendors_; }
  [[nodiscard]] const std::optional<Refusal>& last_refusal() const noexcept { return last_refusal_; }
  [[nodiscard]] std::uint64_t refusals() const noexcept { return refusals_; }
  [[nodiscard]] const SiteKey& first_overflow() const noexcept { return first_overflow_; }

 private:
  struct Levels {
    std::uint64_t live_bytes = 0;
    std::uint64_t heap_live_bytes = 0;
    /// This is a part of `heap_live_bytes`.
    std::uint64_t paged_out_bytes = 0;
    std::uint64_t pool_live_bytes = 0;
    std::uint64_t heap_held_bytes = 0;
    std::uint64_t pool_held_bytes = 0;
    std::uint64_t budget_bytes = UINT64_MAX;
    std::optional<std::uint64_t> process_used{};
    std::optional<std::uint64_t> device_used{};
    /// `held_bytes()` when the driver's figure was read.
    std::uint64_t sampled_held_bytes = 0;

    /// The heap and the pools are sampled, so one may seem to hold what it has given up to the other. But
    /// neither keeps anything cached past the budget.
    [[nodiscard]] std::uint64_t held_bytes() const noexcept {
      const std::uint64_t resident_bytes = live_bytes - paged_out_bytes;
      const std::uint64_t cached_bytes = excess(heap_held_bytes, heap_live_bytes - paged_out_bytes) +
                                         excess(pool_held_bytes, pool_live_bytes);
      return resident_bytes + std::min(cached_bytes, excess(budget_bytes, resident_bytes));
    }
    [[nodiscard]] std::optional<std::uint64_t> figure() const noexcept {
      return process_used ? process_used : device_used;
    }
    /// A figure is not recorded again while it stays the same, as it does when small blocks share a page.
    [[nodiscard]] bool is_sampled() const noexcept {
      return figure() && excess(held_bytes(), sampled_held_bytes) < 2 * rules::mib &&
             excess(sampled_held_bytes, held_bytes()) < 2 * rules::mib;
    }
  };

  [[nodiscard]] SiteKey origin_of(const Event& event) const;
  void count_block(const LiveItems::Item& item, bool is_added);
  void note_levels();
  void find_least_budgets(Device& device, bool has_run_heap) const;
  [[nodiscard]] Parts parts_at_peak() const;
  [[nodiscard]] Failure failure_at(const Refusal& refusal, Moment moment) const;

  Activity& activity_;
  const CallStacks& stacks_;
  std::size_t ordinal_;
  Device summary_{.name = "device"};
  bool is_used_ = false;
  LiveItems blocks_;
  BudgetTrials trials_;
  Levels now_;
  Levels peak_;
  std::uint64_t peak_ns_ = 0;
  std::uint64_t sampled_serial_ = 0;
  /// What the driver had taken when the program began to allocate.
  std::optional<std::uint64_t> context_bytes_;
  std::uint64_t live_blocks_ = 0;
  std::uint64_t all_bytes_ = 0;
  std::uint64_t managed_bytes_ = 0;
  std::uint64_t pinned_bytes_ = 0;
  std::uint64_t overflowed_bytes_ = 0;
  std::uint64_t overflowed_since_ns_ = 0;
  SiteKey first_overflow_;
  std::optional<PagingWatch> paging_;
  /// The block that made paging begin is recorded after it, as the event with this number.
  std::optional<std::uint64_t> first_paged_serial_;
  std::uint64_t in_flight_ = 0;
  std::uint64_t unwaited_ = 0;
  std::map<std::string_view, Vendor> vendors_;
  std::uint64_t refusals_ = 0;
  std::optional<Refusal> first_refusal_;
  std::optional<Refusal> last_refusal_;
  SeriesBuilder live_series_{ordinal_};
  SeriesBuilder held_series_{ordinal_};
  SeriesBuilder process_series_{ordinal_};
  SeriesBuilder device_series_{ordinal_};
  SeriesBuilder overflowed_series_{ordinal_};
  SeriesBuilder in_flight_series_{ordinal_};
  SeriesBuilder unwaited_series_{ordinal_};
  bool has_cache_ = false;
};

}  // namespace plimsoll::detail::report
