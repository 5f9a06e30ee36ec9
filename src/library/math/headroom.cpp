#include <algorithm>
#include <atomic>
#include <plimsoll/math/vendor.hpp>
#include <thread>

#include "library/device/access.hpp"
#include "library/device/transfers_in_flight.hpp"
#include "library/math/device_math.hpp"

namespace plimsoll::math {

void release_handles(const Device& device) { detail::DeviceMath::release(detail::Access::core(device)); }

bool can_measure_headroom(const Device& device) {
  return detail::sees_foreign_bytes(detail::Access::core(device));
}

Headroom keep_headroom(const Stream& stream, std::string_view name, const std::function<void()>& call) {
  const detail::UnwindGuard guard;
  if (!call) detail::fail(ErrorCode::invalid_argument, "the call is empty");
  detail::DeviceCore& core = detail::Access::core(stream);
  if (!detail::sees_foreign_bytes(core)) {
    const DeviceInfo& info = core.driver().info();
    detail::fail(ErrorCode::unsupported,
                 "keep_headroom cannot measure on {}: {}. Keep a known size free with Device::charge",
                 info.name,
                 info.is_gpu ? "its driver does not tell the free memory"
                             : "malloc has been replaced by one that keeps no count");
  }
  stream.synchronize();
  core.trim({});

  std::atomic<bool> is_sampling{false};
  std::int64_t peak = INT64_MIN;
  std::int64_t before = 0;
  {
    const std::jthread sampler{[&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        detail::attempt([&] { peak = std::max(peak, detail::foreign_bytes(core)); });
        if (!is_sampling.exchange(true)) is_sampling.notify_one();
        // The driver's lock is not fair: without a pause the call would wait for the samples.
        std::this_thread::sleep_for(std::chrono::microseconds{5});
      }
    }};
    is_sampling.wait(false);
    before = detail::foreign_bytes(core);
    call();
    stream.synchronize();
  }
  const std::int64_t after = detail::foreign_bytes(core);
  const auto rise = [&](std::int64_t level) {
    return static_cast<std::size_t>(std::max(level, before) - before);
  };
  const std::size_t peak_bytes = rise(std::max(peak, after));
  return {peak_bytes, rise(after), stream.device().charge(peak_bytes, name)};
}

}  // namespace plimsoll::math
