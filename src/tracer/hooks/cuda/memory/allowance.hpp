#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "tracer/hooks/cuda/memory/context_tools.hpp"
#include "tracer/hooks/cuda/memory/run_heap.hpp"
#include "tracer/memory/ledger.hpp"

namespace plimsoll::inject::cuda {

/// Bytes that count against a budget for as long as it lives. Null stands for a refusal.
using Charge = std::shared_ptr<void>;

/// As in support/abi/card.hpp.
std::string card_of(cu::Device ordinal);

/// What a run lets the process have of one CUDA device: its card's ledger, and the run's heap there, whose
/// pages the ledger counts like any others. Thread-safe.
// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): never destroyed.
class Allowance final : public Ledger::Cache {
 public:
  /// It is never destroyed.
  static Allowance& of(TracedDevice device);
  /// Gives their free pages back to the driver. False if there is no heap, or if one is calling.
  static bool trim_all_heaps();

  explicit Allowance(TracedDevice device);

  [[nodiscard]] TracedDevice device() const noexcept { return device_; }
  [[nodiscard]] Ledger& ledger() const noexcept { return ledger_; }
  /// Whether cuMemAlloc is the heap's to serve. The first call opens the heap.
  [[nodiscard]] bool redirects() { return serves_from_heap_ && open_heap() != nullptr; }
  /// Null if the run has no use for one, or if it cannot be had. With it the device can use what the
  /// heaps of others give, now and later.
  detail::RunHeap* open_heap();
  /// What is free in the heap.
  [[nodiscard]] std::size_t cached_bytes();

  /// For host memory that the driver gives in place of the device's. Without --overflow it is always refused.
  [[nodiscard]] Charge charge_host(std::size_t bytes);
  /// The address is zero for a refusal.
  [[nodiscard]] HeapBlock allocate(std::size_t bytes, bool is_on_host);
  /// For a request that the heap does not serve. It waits for queued work only as a last resort.
  bool give_way(const std::function<bool()>& try_again) override;

  /// The heap ends with the primary context, and the next request opens a new one. Returns it, or null.
  const detail::RunHeap* abandon_heap();

 private:
  void trim_heap(bool is_on_host);
  /// All but the run's heap gives way.
  bool others_give_way(const std::function<bool()>& try_again);

  TracedDevice device_;
  Ledger& ledger_;
  bool serves_from_heap_;
  std::atomic<detail::RunHeap*> heap_{nullptr};
  /// Under the mutex for opening heaps.
  bool has_tried_to_open_ = false;
  bool is_sampled_ = false;
};

}  // namespace plimsoll::inject::cuda
