#pragma once

#include <mutex>
#include <plimsoll/device.hpp>

#include "library/budget/reclaimer.hpp"

namespace plimsoll::detail {

class DeviceCore;

/// Asks the program for memory through its pressure callback, and then waits for other ranks on the card. It
/// is thread-safe.
class PressureHandler final : public Reclaimer {
 public:
  explicit PressureHandler(DeviceCore& device) noexcept : Reclaimer{Kind::program}, device_{device} {}

  void set_callback(PressureCallback callback);
  bool reclaim(const Shortage& shortage, std::size_t lacking_bytes) override;
  /// Tells whether this thread is in the callback of any device.
  [[nodiscard]] static bool is_running() noexcept;

 private:
  DeviceCore& device_;
  std::mutex mutex_;
  PressureCallback callback_;
};

}  // namespace plimsoll::detail
