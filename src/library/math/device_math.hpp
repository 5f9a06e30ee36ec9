#pragma once

#include <memory>
#include <mutex>

#include "library/device/device_core.hpp"
#include "library/math/backend.hpp"
#include "library/onemkl/onemkl_lender.hpp"

namespace plimsoll::detail {

/// The math of one device: its back end, with the handles that all operations share. Thread-safe.
class DeviceMath final : public BackendServices, public OnemklLender {
 public:
  /// Throws if the device's driver has no math.
  static std::shared_ptr<DeviceMath> of(DeviceCore& device);
  /// The device's math then lasts only as long as its present operations.
  static void release(DeviceCore& device);
  explicit DeviceMath(DeviceCore& device) noexcept : device_{device} {}

  [[nodiscard]] Driver& driver() const noexcept override { return device_.driver(); }
  VendorObject set_up(std::string_view name, const std::function<std::shared_ptr<void>()>& make) override;
  [[nodiscard]] bool has_room_for(std::size_t bytes) override;
  onemkl::Need lend_to_onemkl(const LoanTerms& terms, const std::function<void()>& calls) override;

  [[nodiscard]] Backend& backend() const noexcept { return *backend_; }
  /// Blocks until the call's work so far has finished.
  void await(const Call& call) const;
  /// Copies to the host in the order of a call, and waits.
  void download(const Call& call, const Copy& copy) const;

 private:
  DeviceCore& device_;
  /// Not a once_flag: after a start that throws, some libraries leave the next caller of one waiting.
  std::mutex start_mutex_;
  std::unique_ptr<Backend> backend_;
};

/// A level that rises by what others than Plimsoll take of a device's memory.
[[nodiscard]] std::int64_t foreign_bytes(DeviceCore& device);
/// False where that level never rises.
[[nodiscard]] bool sees_foreign_bytes(DeviceCore& device);

}  // namespace plimsoll::detail
