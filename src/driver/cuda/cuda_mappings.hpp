#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "driver/cuda/cuda_context.hpp"
#include "driver/driver.hpp"

namespace plimsoll::detail {

/// A driver's mapped pages, and the devices that may use them. Peer access does not cover mappings, so each
/// is granted to each peer. Thread-safe.
class CudaMappings {
 public:
  CudaMappings(const CudaContext& context, cu::Device owner)
      : context_{context}, users_{{.location = {cu::location_device, owner}}} {}

  void map(Range range, PageHandle page);
  void grant_access(Range range);
  void unmap(Range range) noexcept;

  [[nodiscard]] bool has_user(cu::Device device) const;
  /// Grants `device` the present mappings and all later ones. False if the driver refuses.
  [[nodiscard]] bool add_user(cu::Device device);

 private:
  /// Calls `step` with the largest parts of `range` that one call may cover.
  template <class Step>
  void for_each_part(Range range, Step step) const;

  const CudaContext& context_;
  /// Held across the driver's calls, so that a new user meets no mapping that is half made or half gone.
  mutable std::recursive_mutex mutex_;
  std::map<Address, std::size_t> bytes_at_;
  std::vector<cu::AccessDescription> users_;
};

}  // namespace plimsoll::detail
