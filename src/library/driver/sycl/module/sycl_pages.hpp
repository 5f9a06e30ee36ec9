#pragma once

#include <map>
#include <mutex>

#include "library/driver/pages.hpp"
#include "library/driver/sycl/module/sycl_place.hpp"

namespace plimsoll::detail {

/// Does the work of Pages through sycl_ext_oneapi_virtual_mem. It is thread-safe.
class SyclPages {
 public:
  explicit SyclPages(SharedPlace place) : place_{std::move(place)} {}

  /// What sizes and addresses must be multiples of.
  [[nodiscard]] static std::size_t granularity_bytes(const SyclPlace& place);

  [[nodiscard]] Address reserve(std::size_t bytes, std::size_t alignment);
  void unreserve(Address start) noexcept;
  [[nodiscard]] PageHandle create(std::size_t bytes);
  static void release(PageHandle page) noexcept;
  void map(Range range, PageHandle page);
  void unmap(Range range) noexcept;

 private:
  SharedPlace place_;
  std::mutex mutex_;
  /// The extension takes no alignment, so an address that was handed out lies inside a larger reservation.
  std::map<Address, Range> reservations_;
  /// Each mapping, with its page. The extension unmaps only one at a time, and before the page may go.
  std::map<Address, std::pair<std::size_t, std::shared_ptr<void>>> mappings_;
};

}  // namespace plimsoll::detail
