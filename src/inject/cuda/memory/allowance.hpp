#pragma once

#include <atomic>

#include <memory>
#include <mutex>

#include "inject/cuda/memory/leaving.hpp"
#include "inject/ledger.hpp"

namespace plimsoll::inject::cuda {

/// Bytes that count against a budget for as long as it lives. Null stands for a refusal.
using Charge = std::shared_ptr<void>;

/// What a run lets the process have of one CUDA device. Thread-safe.
///
/// Usually Plimsoll's heap keeps the budget: it serves cuMemAlloc, and is charged for the rest. With
/// --legacy-ipc, and once a reset has ended the heap, the driver allocates and a Ledger counts.
class Allowance {
 public:
  /// It is never destroyed.
  static Allowance& of(TracedDevice device);

  explicit Allowance(TracedDevice device);

  [[nodiscard]] TracedDevice device() const noexcept { return device_; }
  [[nodiscard]] std::optional<std::size_t> budget_bytes() const noexcept { return ledger_.limit_bytes(); }
  [[nodiscard]] std::size_t free_bytes();
  /// Whether cuMemAlloc is the heap's to serve. The first call opens the heap.
  [[nodiscard]] bool redirects();

  /// For what the driver allocates. Without a budget it is always granted.
  [[nodiscard]] Charge charge(std::size_t bytes);
  /// For host memory in place of the device's. Without --overflow it is always refused.
  [[nodiscard]] Charge charge_host(std::size_t bytes);
  /// For the pages of a heap that the program itself links. It takes no lock, as that heap's are held.
  [[nodiscard]] Charge charge_heap_page(std::size_t bytes);

  /// The address is zero for a refusal.
  [[nodiscard]] HeapBlock allocate(std::size_t bytes, bool is_on_host);
  [[nodiscard]] LeavingBlocks& leaving() noexcept { return leaving_; }
  /// Lets peers use what the heap gives from now on, if it gives anything.
  void open_to_peers();

  /// Gives the heap's free pages back to the driver. False if there is no heap.
  bool trim();
  /// Before a reset, which the heap's pages would outlive.
  void close_heap();

 private:
  detail::RunHeap* heap();
  void meet_other_heaps();
  Charge charge_anyone(std::size_t bytes, bool is_on_host);

  TracedDevice device_;
  Ledger& ledger_;
  std::atomic<bool> heap_keeps_budget_;
  std::atomic<bool> was_reset_{false};
  /// The ledger has pages of a heap that the program links.
  std::atomic<bool> has_counted_heap_{false};
  std::once_flag has_opened_;
  std::atomic<detail::RunHeap*> heap_{nullptr};
  LeavingBlocks leaving_;
};

}  // namespace plimsoll::inject::cuda
