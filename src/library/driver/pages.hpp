#pragma once

#include "library/driver/driver.hpp"

namespace plimsoll::detail {

using PageHandle = std::uint64_t;

struct PageKind {
  enum class Location : std::uint8_t { device, host };
  Location location = Location::device;
};

/// A driver has this interface if it can map pages at addresses of the heap's choice. Driver's rules apply.
///
/// Sizes and addresses are multiples of DeviceInfo::page_bytes. A page maps only whole. Unmapping and
/// releasing do not wait for queued work.
class Pages {
 public:
  explicit Pages(Driver* driver) noexcept : owner_{*driver} {}
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  virtual ~Pages() = default;

  [[nodiscard]] Address reserve_addresses(std::size_t bytes, std::size_t alignment);
  void free_addresses(Range range) noexcept;
  [[nodiscard]] virtual PageHandle create_page(std::size_t bytes, PageKind kind) = 0;
  virtual void release_page(PageHandle page, std::size_t bytes) noexcept = 0;
  virtual void map(Range range, PageHandle page) = 0;
  /// Makes a range of whole mappings usable.
  virtual void grant_access(Range /*range*/) {}
  virtual void unmap(Range range) noexcept = 0;

  /// Returns a handle for Ipc::import_chunk, whose bytes are the same each time. It throws unless the driver
  /// has Capabilities::exports_pages.
  [[nodiscard]] virtual IpcHandle export_pages(Range range);
  /// Tries to let another device use this one's mapped pages, now and from now on, and changes nothing else.
  [[nodiscard]] virtual bool share_pages_with(Driver& /*peer*/) { return false; }

 protected:
  // These do the work of reserve_addresses and free_addresses, which also update Driver::allocations.
  [[nodiscard]] virtual Address take_addresses(std::size_t bytes, std::size_t alignment) = 0;
  virtual void return_addresses(Range range) noexcept = 0;

 private:
  Driver& owner_;
};

}  // namespace plimsoll::detail
