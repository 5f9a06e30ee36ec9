#include "library/onemkl/onemkl_loan.hpp"

#include <algorithm>
#include <plimsoll/size.hpp>

#include "library/device/device_core.hpp"
#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {

void OnemklLoan::begin_calls() {
  const std::lock_guard lock{mutex_};
  if (has_ended_) fail(ErrorCode::invalid_argument, "the workspace for oneMKL has ended");
  drop_freed();
  ++uses_;
}

std::size_t OnemklLoan::first_gap(std::size_t bytes) const noexcept {
  std::size_t start = 0;
  for (const auto& [offset, part] : parts_) {
    if (offset - start >= bytes) break;
    start = offset + part.bytes;
  }
  return start;
}

std::size_t OnemklLoan::sum_of_live() const noexcept {
  std::size_t sum = 0;
  for (const auto& [offset, part] : parts_) sum += part.is_freed ? 0 : part.requested_bytes;
  return sum;
}

void OnemklLoan::drop_freed() noexcept {
  if (std::erase_if(parts_, [](const auto& each) { return each.second.is_freed; }) != 0) ++uses_;
}

void OnemklLoan::wait_for_work(std::unique_lock<std::mutex>& lock) const {
  const std::function<void()> wait = terms_.wait_for_work;
  lock.unlock();
  const ScopeExit relock{[&] { lock.lock(); }};
  wait();
}

bool OnemklLoan::await_frees(std::unique_lock<std::mutex>& lock, const std::function<bool()>& is_enough) {
  const auto look = [&] {
    drop_freed();
    return is_enough();
  };
  if (look()) return true;
  wait_for_work(lock);
  // oneMKL frees in host tasks, which can run a moment after the queue's work has ended.
  freed_.wait_for(lock, std::chrono::seconds{1}, [&] { return look() || parts_.empty(); });
  return look();
}

OnemklLoan::Place OnemklLoan::place(std::size_t bytes, std::size_t alignment) {
  const std::size_t capacity = terms_.memory.bytes;
  // With this padding a block can be aligned wherever the memory lies. oneMKL's sizes can be absurd.
  const std::size_t padded =
      align_up(std::min(bytes, SIZE_MAX / 4), granule_bytes) + (alignment - granule_bytes);
  const auto fits = [&] { return first_gap(padded) + padded <= capacity; };

  std::unique_lock lock{mutex_};
  if (!fits() && capacity != 0) drop_freed();
  if (has_ended_) fail(ErrorCode::invalid_argument, "the workspace for oneMKL has ended");
  if (!fits() && !terms_.may_use_heap && (padded > capacity || !await_frees(lock, fits))) {
    const std::size_t needed = first_gap(padded) + padded;
    throw OutOfMemory{
        {bytes, capacity, needed},
        fmt::format("oneMKL asked for {} bytes and has {} already, so its workspace of {} bytes "
                    "is too small. It needs at least {}: onemkl::measure tells how much in all",
                    bytes, sum_of_live(), capacity, needed)};
  }
  const std::size_t offset = first_gap(padded);
  parts_.emplace(offset, Part{padded, bytes});
  need_.workspace_bytes = std::max(need_.workspace_bytes, offset + padded);
  if (offset + padded > capacity) return {offset, 0};

  if (const std::uint64_t uses = uses_; awaited_uses_ != uses) {
    // oneMKL takes new memory to be idle, and on a processor it writes to it at once.
    ScopeExit undo{[&] { parts_.erase(offset); }};
    wait_for_work(lock);
    undo.dismiss();
    awaited_uses_ = std::max(awaited_uses_, uses);
  }
  return {offset, align_up(terms_.memory.address + offset, alignment)};
}

void OnemklLoan::release(std::size_t offset, bool is_late) noexcept {
  const std::lock_guard lock{mutex_};
  if (is_late) {
    parts_.find(offset)->second.is_freed = true;
  } else {
    parts_.erase(offset);
    ++uses_;
  }
  freed_.notify_all();
}

void OnemklLoan::add(std::size_t onemkl::Need::* sum, std::size_t bytes) noexcept {
  const std::lock_guard lock{mutex_};
  need_.*sum += bytes;
}

onemkl::Need OnemklLoan::need() const {
  const std::lock_guard lock{mutex_};
  return need_;
}

std::size_t OnemklLoan::live_bytes() const {
  const std::lock_guard lock{mutex_};
  return sum_of_live();
}

void OnemklLoan::end() {
  std::unique_lock lock{mutex_};
  if (!await_frees(lock, [&] { return parts_.empty(); })) {
    fail(ErrorCode::invalid_argument,
         "oneMKL still has {} bytes in the workspace at {}, which therefore stays lent: first release the "
         "sparse handles and destroy the DFT descriptors that were used in it",
         sum_of_live(), pointer_to(terms_.memory.address));
  }
  has_ended_ = true;
  // It holds a stream, which must not end in the host task that may drop the loan last.
  const std::function<void()> dropped = std::exchange(terms_.wait_for_work, [] {});
  lock.unlock();
}

}  // namespace plimsoll::detail
