#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <plimsoll/options.hpp>

#include "library/heap/heap.hpp"

namespace plimsoll::detail {

/// One device's heaps for all but its ordinary memory. Each is made when it is first needed. Thread-safe.
class Pools {
 public:
  struct Pool {
    ChunkKind kind;
    /// It stands in for device memory past the budget.
    bool is_overflow = false;
    /// Keeps the account and the reclaimer alive, where they are another device's.
    std::shared_ptr<void> payer;
    Heap heap;
  };

  /// Whose budget a pool draws on.
  struct Payer {
    BudgetAccount& account;
    Reclaimer& reclaimer;
    std::shared_ptr<void> owner{};
  };

  Pools(Driver& driver, std::function<Payer(bool is_on_host)> payer_for) noexcept
      : driver_{driver}, payer_for_{std::move(payer_for)} {}
  Pools(const Pools&) = delete;
  Pools& operator=(const Pools&) = delete;
  ~Pools();

  /// Throws if the device lacks the kind, or if the options contradict it.
  Pool& for_options(const AllocateOptions& options);
  Pool& overflow() { return get({MemoryKind::pinned}, true); }
  /// Pinned memory, or on a device without any, memory that suits its copies.
  Pool& staging() { return get({MemoryKind::pinned}, false); }

  /// The first pool for which `visit` is true, or null.
  template <class Visit>
  Pool* find(Visit visit) const {
    for (const auto& slot : pools_) {
      Pool* pool = slot.load(std::memory_order_acquire);
      if (pool == nullptr || visit(*pool)) return pool;
    }
    return nullptr;
  }

  template <class Visit>
  void for_each(Visit visit) const {
    find([&](Pool& pool) {
      visit(pool);
      return false;
    });
  }

 private:
  Pool& get(ChunkKind kind, bool is_overflow);

  Driver& driver_;
  std::function<Payer(bool)> payer_for_;
  std::mutex mutex_;
  /// Filled from the front: pinned, overflow, shareable and four sorts of managed memory at most.
  std::array<std::atomic<Pool*>, 7> pools_{};
};

std::string_view name_of(MemoryKind kind) noexcept;
std::vector<std::string_view> names_of_kinds(const DeviceInfo& info);

}  // namespace plimsoll::detail
