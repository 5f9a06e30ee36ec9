#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "library/driver/shared_space.hpp"
#include "library/transfer/device_stream.hpp"

namespace plimsoll::detail {

/// A SharedRange is a handle to one of these. It owns pages of a memory file, which each device has been
/// given at their host address.
///
/// For a GPU with its own pages, that GPU reserves the address and maps its pages there, and the file is then
/// mapped over the same address for the host. Host and GPU have separate page tables, so each sees its own.
/// To the GPU's driver the address always means its own pages, so copies reach the host's through a second
/// mapping of the file.
///
/// Where one runtime can give all the devices one address, it owns a SharedAllocation instead.
class SharedMemory {
 public:
  /// `owner`, the GPU that gets its own pages, may be null.
  static std::shared_ptr<SharedMemory> create(std::size_t bytes,
                                              std::vector<std::shared_ptr<DeviceCore>> devices,
                                              const std::shared_ptr<DeviceCore>& owner,
                                              std::string_view label);
  /// Returns the live range that holds an address, or null.
  static std::shared_ptr<SharedMemory> find(Address address);

  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  [[nodiscard]] Range range() const noexcept { return range_; }
  /// Returns the address at which every driver finds the host's pages.
  [[nodiscard]] Address host_pages() const noexcept { return host_pages_; }
  [[nodiscard]] const std::string& label() const noexcept { return label_; }
  /// Returns the GPU with its own pages, else "system".
  [[nodiscard]] const std::shared_ptr<DeviceCore>& device() const noexcept {
    return owner_ ? owner_ : system_;
  }

  [[nodiscard]] bool has_own_pages() const noexcept { return owner_ != nullptr && allocation_ == nullptr; }
  /// Returns the side that has the memory, if host and devices take turns with it.
  [[nodiscard]] std::optional<Affinity> turn() const noexcept {
    return owner_ != nullptr && allocation_ != nullptr ? std::optional{allocation_->side()} : std::nullopt;
  }
  [[nodiscard]] bool is_joined_by(const DeviceCore& device) const noexcept {
    return (&device == system_.get() && !turn()) ||
           std::ranges::any_of(devices_, [&](const auto& each) { return each.get() == &device; });
  }

  void move(const DeviceStream& stream, Affinity to, std::size_t offset, std::size_t bytes) const;

 private:
  using Devices = std::vector<std::shared_ptr<DeviceCore>>;

  SharedMemory() = default;
  // One of these two gives it its memory.
  void take_pages(const Devices& devices);
  void take_allocation(SharedSpace& space, SharingRule rule, const Devices& devices);
  void charge(DeviceCore& device, std::size_t bytes, const std::function<void()>& take);
  void give_own_pages(std::size_t bytes);
  void join(DeviceCore& device, Range pages);

  Origin origin_;
  Range range_;
  Address host_pages_ = 0;
  std::string label_;
  std::shared_ptr<DeviceCore> system_;
  std::shared_ptr<DeviceCore> owner_;
  Devices devices_;
  /// An entry of `undo_` owns it.
  SharedAllocation* allocation_ = nullptr;
  /// The newest runs first.
  std::unique_ptr<std::vector<std::function<void()>>> undo_ =
      std::make_unique<std::vector<std::function<void()>>>();
};

}  // namespace plimsoll::detail
