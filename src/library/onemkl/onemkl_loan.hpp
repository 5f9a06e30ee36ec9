#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "library/onemkl/onemkl_lender.hpp"

namespace plimsoll::detail {

class DeviceCore;

/// Memory that is lent to oneMKL, and the places of its blocks in it. Thread-safe.
///
/// A block's offset depends only on the requests, and not on the memory. So a loan of no memory, whose blocks
/// all come from the heap, shows how much the same requests need.
class OnemklLoan {
 public:
  /// Where a block lies. Its address is zero if that is past the end of the memory.
  struct Place {
    std::size_t offset = 0;
    Address address = 0;
  };

  OnemklLoan(DeviceCore& device, LoanTerms terms) noexcept : device_{device}, terms_{std::move(terms)} {}

  [[nodiscard]] DeviceCore& device() const noexcept { return device_; }
  [[nodiscard]] const LoanTerms& terms() const noexcept { return terms_; }

  /// Call it before a series of calls. It throws once the loan has ended.
  void begin_calls();
  /// Throws OutOfMemory if the block neither fits nor may come from the heap.
  Place place(std::size_t bytes, std::size_t alignment);
  /// A late free is one whose moment depends on timing. Until a block does not fit, its range is not used
  /// again within the same series of calls.
  void release(std::size_t offset, bool is_late) noexcept;
  /// Notes memory that has no place in the loan.
  void add(std::size_t onemkl::Need::* sum, std::size_t bytes) noexcept;

  [[nodiscard]] onemkl::Need need() const;
  [[nodiscard]] std::size_t live_bytes() const;
  /// Throws if oneMKL still has blocks.
  void end();

 private:
  struct Part {
    std::size_t bytes = 0;
    std::size_t requested_bytes = 0;
    bool is_freed = false;
  };

  // These need the mutex.
  [[nodiscard]] std::size_t first_gap(std::size_t bytes) const noexcept;
  [[nodiscard]] std::size_t sum_of_live() const noexcept;
  void drop_freed() noexcept;
  void wait_for_work(std::unique_lock<std::mutex>& lock) const;
  /// Waits for the work, and then a little for the frees that follow it, until `is_enough`.
  bool await_frees(std::unique_lock<std::mutex>& lock, const std::function<bool()>& is_enough);

  DeviceCore& device_;
  LoanTerms terms_;
  mutable std::mutex mutex_;
  std::condition_variable freed_;
  /// By offset.
  std::map<std::size_t, Part> parts_;
  onemkl::Need need_;
  /// How often work may have been left in memory that holds no block, and how much of that has been waited
  /// for. A flag would lose what another thread frees during the wait.
  std::uint64_t uses_ = 1;
  std::uint64_t awaited_uses_ = 0;
  bool has_ended_ = false;
};

}  // namespace plimsoll::detail
