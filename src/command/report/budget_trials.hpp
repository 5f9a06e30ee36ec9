#pragma once

#include <optional>

#include "command/replay/workload.hpp"
#include "command/report/budget_need.hpp"
#include "command/report/live_items.hpp"

namespace plimsoll::detail::report {

/// Finds a device's least budget. It keeps the requests, and at the end runs them through the heap itself
/// under several budgets, on a driver without memory. An estimate covers what is too much to keep or to run.
class BudgetTrials {
 public:
  explicit BudgetTrials(Quotas& quotas) noexcept : quotas_{quotas} {}

  /// Says how the budget is kept, by the bits of support/trace/device_traits.hpp.
  void set_traits(std::uint64_t traits) noexcept;
  [[nodiscard]] const BudgetNeed& estimate() const noexcept { return estimate_; }

  // `item` is the block of the event.
  void add(const Event& event, const LiveItems::Item& item, bool is_reservation);
  void remove(const Event& event, const LiveItems::Item& item);
  void refuse(const Event& event, const LiveItems::Item& item);
  void use(const Event& event);
  void set_pool_held(std::uint64_t bytes);

  /// Returns whole MiB. `with_heap` is for a run with --heap.
  [[nodiscard]] std::uint64_t least_bytes(bool with_heap) const;
  /// Tells whether --heap would serve any of the requests.
  [[nodiscard]] bool depends_on_heap() const noexcept { return has_run_heap_blocks_; }

 private:
  using Step = Workload::Step;
  struct Peaks {
    /// All that is live counts at its size, and a pool at what it holds.
    std::uint64_t bare_bytes = 0;
    std::uint64_t estimated_bytes = 0;
  };

  [[nodiscard]] std::optional<Step> step_for(const Event& event, const LiveItems::Item& item,
                                             bool is_reservation);
  [[nodiscard]] std::uint16_t stream_of(const Event& event);
  /// Returns false once there is no more room for steps.
  bool keep(const Step& step);
  std::optional<std::uint32_t> keep_allocation(Step step);
  void keep_free(std::uint32_t slot, std::uint16_t stream);
  void note_levels();
  [[nodiscard]] std::optional<std::uint64_t> try_budgets(bool with_heap) const;

  Quotas& quotas_;
  std::uint64_t traits_ = device_traits::heap_maps_pages;
  BudgetNeed estimate_;
  bool is_used_ = false;
  bool has_heap_blocks_ = false;
  bool has_run_heap_blocks_ = false;

  Workload workload_;
  NumberMap<std::uint32_t> slots_;
  std::vector<std::uint32_t> spare_slots_;
  NumberMap<std::uint16_t> streams_;
  /// What the pools hold is one block outside the heap.
  std::optional<std::uint32_t> pool_slot_;
  std::uint64_t pool_bytes_ = 0;

  Peaks peaks_;
  /// These were the peaks at the last step that was kept.
  Peaks kept_peaks_;
  bool is_cut_short_ = false;
};

}  // namespace plimsoll::detail::report
