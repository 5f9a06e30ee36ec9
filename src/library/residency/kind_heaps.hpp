#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <plimsoll/options.hpp>

#include "library/heap/heap.hpp"

namespace plimsoll::detail {

/// Names the budget that a heap draws on, and who can make room in it.
struct BudgetSource {
  HeapGroup& group;
  std::vector<Reclaimer*> reclaimers{};
  /// It keeps those alive where they are another device's.
  std::shared_ptr<void> owner{};
};

/// A heap for memory other than a device's ordinary memory.
struct KindHeap {
  ChunkKind kind;
  /// It stands in for device memory past the budget.
  bool is_overflow = false;
  /// It is null where the heap draws on its own device's budget.
  std::shared_ptr<void> budget_owner;
  Heap heap;
  /// Its pages are a pager's, and so not all that it holds is physical.
  bool is_paged = false;
};

/// One device's heaps of pinned, managed, shareable and overflowed memory, each made when it is first needed.
/// All that are in host memory draw on one budget, which is the limit on host memory. It is thread-safe.
class KindHeaps {
 public:
  /// `source_for` is called with no lock held.
  KindHeaps(Driver& driver, std::function<BudgetSource(bool is_on_host)> source_for) noexcept
      : driver_{driver}, source_for_{std::move(source_for)} {}
  KindHeaps(const KindHeaps&) = delete;
  KindHeaps& operator=(const KindHeaps&) = delete;
  ~KindHeaps();

  /// Throws if the device lacks the kind, or if the options contradict it.
  KindHeap& for_options(const AllocateOptions& options);
  /// Returns the heap of pinned memory or, on a device without any, of memory that suits its copies.
  KindHeap& staging() { return get({MemoryKind::pinned}, Use::ordinary); }

  enum class Use : std::uint8_t { ordinary, overflow_in_chunks, overflow_in_pages };
  KindHeap& get(ChunkKind kind, Use use);
  /// Adds the one paged heap. `source` has its pager's group, and owns the pager.
  KindHeap& add_paged(const BudgetSource& source, std::unique_ptr<Backing> backing);
  /// Returns the budget of host memory.
  [[nodiscard]] BudgetSource host_budget() const { return source_for_(true); }

  /// Returns the first heap for which `visit` is true, or null.
  template <class Visit>
  KindHeap* find(Visit visit) const {
    for (const auto& slot : heaps_) {
      KindHeap* heap = slot.load(std::memory_order_acquire);
      if (heap == nullptr || visit(*heap)) return heap;
    }
    return nullptr;
  }

  template <class Visit>
  void for_each(Visit visit) const {
    find([&](KindHeap& heap) {
      visit(heap);
      return false;
    });
  }

 private:
  /// The caller holds the mutex.
  KindHeap& add(KindHeap* heap) noexcept;

  Driver& driver_;
  std::function<BudgetSource(bool)> source_for_;
  std::mutex mutex_;
  /// It is filled from the front, with pinned, overflowed, paged, shareable and four sorts of managed memory
  /// at most.
  std::array<std::atomic<KindHeap*>, 8> heaps_{};
};

std::string_view name_of(MemoryKind kind) noexcept;
std::vector<std::string_view> names_of_kinds(const DeviceInfo& info);

}  // namespace plimsoll::detail
