#pragma once

#include <atomic>
#include <cstdint>

#include "tracer/record/sampler.hpp"

namespace plimsoll::tracer {

/// Counts and records the commands of one stream or queue. Commands are numbered from 1; on a queue that is
/// out of order, a number stands for that many of them. Thread-safe.
class WorkCount {
 public:
  /// Takes a stream number that the process never uses again.
  explicit WorkCount(std::uint64_t device) noexcept;

  [[nodiscard]] std::uint64_t device() const noexcept { return device_; }
  [[nodiscard]] std::uint64_t stream() const noexcept { return stream_; }

  /// Records a `submit` or `copy` event with the caller's stack, and returns the command's number.
  std::uint64_t submit(Event command) noexcept;
  /// These two record nothing unless they bring news.
  void finish(std::uint64_t commands) noexcept;
  void wait(std::uint64_t commands, std::uint64_t duration_ns) noexcept;

  [[nodiscard]] std::uint64_t submitted() const noexcept {
    return submitted_.load(std::memory_order_relaxed);
  }
  [[nodiscard]] std::uint64_t finished() const noexcept { return finished_.load(std::memory_order_relaxed); }
  [[nodiscard]] std::uint64_t waited() const noexcept { return waited_.load(std::memory_order_relaxed); }

 private:
  std::uint64_t device_;
  std::uint64_t stream_;
  std::atomic<std::uint64_t> submitted_{0};
  std::atomic<std::uint64_t> finished_{0};
  std::atomic<std::uint64_t> waited_{0};
};

}  // namespace plimsoll::tracer
