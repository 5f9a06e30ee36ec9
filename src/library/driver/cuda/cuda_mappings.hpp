#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "library/driver/cuda/cuda_context.hpp"
#include "library/driver/pages.hpp"
#include "support/os/file.hpp"

namespace plimsoll::detail {

/// A driver's mapped pages, and the devices that may use them. Peer access does not cover mappings, so each
/// is granted to each peer. Thread-safe.
class CudaMappings {
 public:
  struct Mapping {
    Range range;
    PageHandle page = 0;
  };

  CudaMappings(std::shared_ptr<const CudaContext> context, cu::Device owner)
      : context_{std::move(context)}, users_{{.location = {cu::location_device, owner}}} {}

  void map(Range range, PageHandle page);
  void grant_access(Range range);
  void unmap(Range range) noexcept;

  /// The mapping around an address, with a new descriptor of its page for another process.
  [[nodiscard]] std::pair<Range, os::File> export_page_at(Address address) const;

  [[nodiscard]] bool has_user(cu::Device device) const;
  /// Grants `device` the present mappings and all later ones. False if the driver refuses.
  [[nodiscard]] bool add_user(cu::Device device);

 private:
  std::shared_ptr<const CudaContext> context_;
  /// Held across the driver's calls, so that a new user meets no mapping that is half made or half gone.
  mutable std::recursive_mutex mutex_;
  std::map<Address, Mapping> mappings_;
  std::vector<cu::AccessDescription> users_;
};

}  // namespace plimsoll::detail
