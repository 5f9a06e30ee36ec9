#pragma once

#include <future>
#include <vector>

#include "library/driver/owned_stream.hpp"
#include "library/driver/pages.hpp"
#include "support/base/error.hpp"

namespace plimsoll::detail {

/// What one check takes from the driver. It is given back, newest first, once all work has finished.
class CheckResources {
 public:
  explicit CheckResources(Driver& driver)
      : driver_{driver}, stream_{driver}, staging_{driver.allocate_staging(4096)} {}
  CheckResources(const CheckResources&) = delete;
  CheckResources& operator=(const CheckResources&) = delete;
  ~CheckResources() {
    open_gate();
    attempt([&] { driver_.synchronize_device(); });
    for (; !undo_.empty(); undo_.pop_back()) undo_.back()();
  }

  [[nodiscard]] NativeStream stream() const { return stream_.get(); }
  [[nodiscard]] std::size_t page_bytes() const { return driver_.info().page_bytes; }
  [[nodiscard]] std::span<std::uint8_t> staging() const {
    return {static_cast<std::uint8_t*>(staging_.get()), 4096};
  }

  Range chunk(std::size_t bytes, MemoryKind kind = MemoryKind::device) {
    const Range range = driver_.allocate_chunk(bytes, {kind}).range;
    undo_.emplace_back([=, this] { driver_.free_chunk(range.address); });
    return range;
  }

  PageHandle page(std::size_t bytes, PageKind kind = {}) {
    const PageHandle page = driver_.pages()->create_page(bytes, kind);
    undo_.emplace_back([=, this] { driver_.pages()->release_page(page, bytes); });
    return page;
  }

  Range addresses(std::size_t bytes, std::size_t alignment) {
    const Range range{driver_.pages()->reserve_addresses(bytes, alignment), bytes};
    undo_.emplace_back([=, this] { driver_.pages()->free_addresses(range); });
    return range;
  }

  Range map(Range range, PageHandle page) {
    driver_.pages()->map(range, page);
    undo_.emplace_back([=, this] { driver_.pages()->unmap(range); });
    driver_.pages()->grant_access(range);
    return range;
  }

  Range map_anywhere(PageHandle page) { return map(addresses(page_bytes(), page_bytes()), page); }

  /// Holds `stream` back until open_gate.
  void close_gate(NativeStream stream) {
    driver_.enqueue(stream, [opened = gate_.emplace().get_future().share()] { opened.wait(); });
  }
  void open_gate() { gate_.reset(); }

  std::uint8_t read(Address address) {
    driver_.copy(stream(), {.to = address_of(staging_.get()), .from = address, .bytes = 1});
    driver_.synchronize(stream());
    return staging().front();
  }

  bool holds(Range range, std::uint8_t value) {
    return read(range.address) == value && read(range.end() - 1) == value;
  }

 private:
  Driver& driver_;
  OwnedStream stream_;
  std::shared_ptr<void> staging_;
  std::optional<std::promise<void>> gate_;
  std::vector<std::function<void()>> undo_;
};

}  // namespace plimsoll::detail
