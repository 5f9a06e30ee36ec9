#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>

#include "inject/cuda/tracker.hpp"
#include "inject/ledger.hpp"
#include "trace/tracer_link.hpp"

namespace plimsoll::inject::cuda {

using detail::Address;

/// Bytes that count against a budget for as long as it lives. Null stands for a refusal.
using Charge = std::shared_ptr<void>;

/// A block of the heap that the program has in place of one from cuMemAlloc.
struct HeapBlock {
  Address address = 0;
  std::size_t bytes = 0;
  bool is_on_host = false;
};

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
  /// As cuMemFree, after all work in `context`, which it waits for unless the run or a capture forbids that.
  Status free(const HeapBlock& block, cu::Handle context);
  /// As cuMemFreeAsync.
  void free_in_order(const HeapBlock& block, cu::Handle context, cu::Handle stream);

  /// Gives the heap's free pages back to the driver. False if there is no heap.
  bool trim();
  /// Before a context ends: waits for the freed blocks that work may still touch.
  void settle();
  /// Before a reset, which the heap's pages would outlive.
  void close_heap();

 private:
  /// A freed block that work may still touch.
  struct Leaving {
    HeapBlock block;
    cu::Handle context = nullptr;
    /// Without one, only a wait for the context will do.
    cu::Handle event = nullptr;
  };
  enum class Patience : std::uint8_t { none, some, all };

  detail::RunHeap* heap();
  void meet_other_heaps();
  Charge charge_anyone(std::size_t bytes, bool is_on_host);
  void defer(const Leaving& leaving);
  /// Returns leaving blocks to the heap, the oldest first, and says whether there were any.
  bool collect(Patience patience);
  void take_back(const Leaving& leaving);

  TracedDevice device_;
  Ledger& ledger_;
  std::atomic<bool> heap_keeps_budget_;
  std::atomic<bool> was_reset_{false};
  /// The ledger has pages of a heap that the program links.
  std::atomic<bool> has_counted_heap_{false};
  std::once_flag has_opened_;
  std::atomic<detail::RunHeap*> heap_{nullptr};

  std::mutex mutex_;
  std::deque<Leaving> leaving_;
  std::size_t leaving_bytes_ = 0;
};

/// Makes a context current for a scope.
class InContext {
 public:
  explicit InContext(cu::Handle context)
      : is_pushed_{context != tracker().vendor.current_context() &&
                   real::context_push(context) == cu::success} {}
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext() {
    cu::Handle popped = nullptr;
    if (is_pushed_) real::context_pop(&popped);
  }

 private:
  bool is_pushed_;
};

}  // namespace plimsoll::inject::cuda
