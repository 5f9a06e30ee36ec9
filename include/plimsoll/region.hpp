#pragma once

#include <cstddef>
#include <memory>
#include <memory_resource>
#include <plimsoll/buffer.hpp>
#include <plimsoll/shared_range.hpp>
#include <string>
#include <utility>
#include <vector>

namespace plimsoll {

/// Objects that point to each other, in a SharedRange that follows the rule of Buffer as a whole. Pointers
/// into it are the same everywhere, and may be followed while a view is open there. Only the bytes in use
/// move.
///
/// Allocate only under a host view that writes, from one thread at a time. A region is never spilled, runs no
/// destructors, and waits for its devices when it goes.
class Region final : public std::pmr::memory_resource {
 public:
  Region(std::size_t bytes, const std::vector<Device>& devices, const SharedRangeOptions& options = {})
      : range_{bytes, devices, options}, raw_{range_, {options.label}} {}
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region() override = default;

  /// Constructs an object in the region. A std::pmr container, or any type with an `allocator_type`, gets the
  /// region as its resource.
  template <class T, class... Args>
  T* make(Args&&... args) {
    std::pmr::polymorphic_allocator<T> allocator{this};
    T* object = allocator.allocate(1);
    allocator.construct(object, std::forward<Args>(args)...);
    return object;
  }

  [[nodiscard]] std::size_t used_bytes() const noexcept { return used_bytes_; }

  [[nodiscard]] View<const std::byte> read(const Stream& stream, CallSite site = CallSite::here()) const {
    return View<const std::byte>{raw_.open(&stream, detail::Intent::read, {0, used_bytes_}, {site})};
  }
  [[nodiscard]] View<std::byte> read_write(const Stream& stream, CallSite site = CallSite::here()) {
    return View<std::byte>{raw_.open(&stream, detail::Intent::read_write, {0, used_bytes_}, {site})};
  }
  [[nodiscard]] View<const std::byte> read_host(CallSite site = CallSite::here()) const {
    return View<const std::byte>{raw_.open(nullptr, detail::Intent::read, {0, used_bytes_}, {site})};
  }
  [[nodiscard]] View<std::byte> read_write_host(CallSite site = CallSite::here()) {
    return View<std::byte>{raw_.open(nullptr, detail::Intent::read_write, {}, {site})};
  }
  void prefetch(const Stream& stream, CallSite site = CallSite::here()) const {
    raw_.prefetch(&stream, {0, used_bytes_}, {site});
  }
  void prefetch_host(CallSite site = CallSite::here()) const {
    raw_.prefetch(nullptr, {0, used_bytes_}, {site});
  }

  [[nodiscard]] BufferStatistics statistics() const { return raw_.statistics(); }

 private:
  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    void* place = static_cast<std::byte*>(range_.data()) + used_bytes_;
    std::size_t room_bytes = range_.size_bytes() - used_bytes_;
    if (std::align(alignment, bytes, place, room_bytes) == nullptr) {
      detail::finish_host_copies();
      throw OutOfMemory{{bytes, range_.size_bytes(), used_bytes_ + bytes},
                        "out of memory in a region: cannot allocate " + std::to_string(bytes) +
                            " bytes, with " + std::to_string(used_bytes_) + " of " +
                            std::to_string(range_.size_bytes()) + " in use"};
    }
    used_bytes_ = range_.size_bytes() - room_bytes + bytes;
    return place;
  }

  /// Only the newest allocation is reused. For objects that come and go, put a std::pmr pool on top.
  void do_deallocate(void* pointer, std::size_t bytes, std::size_t /*alignment*/) override {
    if (static_cast<std::byte*>(pointer) + bytes == static_cast<std::byte*>(range_.data()) + used_bytes_)
      used_bytes_ -= bytes;
  }

  [[nodiscard]] bool do_is_equal(const std::pmr::memory_resource& other) const noexcept override {
    return this == &other;
  }

  SharedRange range_;
  detail::RawBuffer raw_;
  std::size_t used_bytes_ = 0;
};

}  // namespace plimsoll
