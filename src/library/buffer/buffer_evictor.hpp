#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "library/buffer/spill_queue.hpp"
#include "library/device/device_core.hpp"

namespace plimsoll::detail {

/// Knows the buffers that have been on the devices of one budget, and chooses which to spill when memory is
/// short. It is thread-safe. Its lock comes after a buffer's.
class BufferEvictor final : public Reclaimer {
 public:
  /// It lives as long as the device's account.
  static BufferEvictor& of(DeviceCore& device);
  explicit BufferEvictor(const DeviceInfo& info);

  void set_spilling(bool is_on, const SpillOptions& options);
  [[nodiscard]] std::size_t most_pinned_bytes() const noexcept { return most_pinned_bytes_; }

  [[nodiscard]] SpillQueue& queue() noexcept { return queue_; }
  /// Advances the time of UseHistory.
  std::uint64_t tick() noexcept { return now_.fetch_add(1, std::memory_order_relaxed) + 1; }

  bool reclaim(const Shortage& shortage, std::size_t bytes) override;
  [[nodiscard]] std::string advice() override;
  void add_statistics(Statistics& statistics) const override;

 private:
  /// Brings the ranks up to date, and returns what can be spilled.
  SpillQueue::Totals update_queue();
  /// Runs a step that may need host memory, and keeps the reason if it fails.
  template <class Step>
  bool try_step(Step step);

  std::string name_;
  bool frees_device_memory_;
  std::atomic<bool> is_on_;
  std::atomic<bool> is_notice_due_{true};
  std::atomic<std::size_t> most_pinned_bytes_;
  std::atomic<std::uint64_t> now_{0};
  std::atomic<std::uint64_t> spills_{0};
  std::atomic<std::uint64_t> spilled_bytes_{0};

  SpillQueue queue_;
  std::mutex mutex_;
  std::string last_failure_;
};

}  // namespace plimsoll::detail
