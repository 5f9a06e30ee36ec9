#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "library/device/device_core.hpp"
#include "library/math/check_kernels.hpp"

namespace plimsoll::detail {

/// How the host's threads touch the words that a check's conclusion writes.
struct AtomicWords {
  static std::uint64_t load(std::uint64_t& word) noexcept {
    return std::atomic_ref{word}.load(std::memory_order_acquire);
  }
  static void store(std::uint64_t& word, std::uint64_t value) noexcept {
    std::atomic_ref{word}.store(value, std::memory_order_release);
  }
};

/// The host memory through which the checks of one device report. It lasts as long as the device, because
/// queued work and graphs write to it after their operations have ended. Thread-safe.
class CheckReports {
 public:
  [[nodiscard]] static std::shared_ptr<CheckReports> of(DeviceCore& device);
  explicit CheckReports(DeviceCore& device) : device_{device.weak_from_this()}, driver_{device.driver()} {}

  /// It may hold the check number of an earlier owner, and may still be given one.
  [[nodiscard]] PassSlot& take_pass_slot();
  void return_pass_slot(PassSlot& pass_slot) noexcept;

  /// For a check that this thread is about to queue.
  [[nodiscard]] ErrorSlot& error_slot_of(NativeStream stream);
  /// Throws what the stream's error slot holds, and empties it. `is_late` if the run that filled it has
  /// returned.
  void raise(NativeStream stream, bool is_late);
  /// The message of an error that nobody has been given yet.
  [[nodiscard]] std::optional<std::string> peek(NativeStream stream);
  /// Of the errors that have been thrown.
  [[nodiscard]] std::uint64_t error_count() const noexcept { return error_count_; }

  /// Whether the stream's work so far ends within `wait_time_left`, which loses the time that was spent.
  [[nodiscard]] bool catches_up(NativeStream stream, std::chrono::nanoseconds& wait_time_left);

 private:
  struct OfStream {
    ErrorSlot* error_slot = nullptr;
    std::thread::id last_user;
    /// The last point that was waited for in vain.
    std::shared_ptr<const Fence> missed;
  };

  static void raise_any(const DeviceCore* device, const NativeStream* stream);
  /// Under the mutex.
  [[nodiscard]] void* take_bytes(std::size_t bytes);
  void raise_from(const OfStream& entry, bool is_late);

  Origin origin_;
  std::weak_ptr<DeviceCore> device_;
  Driver& driver_;
  std::atomic<std::uint64_t> error_count_{0};

  std::mutex mutex_;
  std::vector<std::shared_ptr<void>> pages_;
  std::size_t left_bytes_ = 0;
  std::vector<PassSlot*> free_pass_slots_;
  std::map<NativeStream, OfStream> streams_;
};

}  // namespace plimsoll::detail
