#pragma once

#include <map>
#include <ranges>
#include <utility>

#include "library/driver/pages.hpp"
#include "library/heap/request.hpp"

namespace plimsoll::detail {

/// Memory is taken, moved and given back in pages. Where the driver cannot map, a page is a whole chunk.
struct Page {
  std::size_t bytes = 0;
  SizeClass size_class = SizeClass::large;
  /// It was made for this class, among whose addresses it lies.
  SizeClass first_class = size_class;
  PageHandle handle = 0;
  PageKind kind{};
  /// It has its addresses, but no memory and no mapping.
  bool is_asleep = false;
};

/// Lists a heap's pages by their home address, the only one at which their bytes are ever listed as free.
class PageTable {
 public:
  using Map = std::map<Address, Page>;

  void insert(Address address, const Page& page) {
    pages_.emplace(address, page);
    class_bytes_[page.size_class] += page.bytes;
    bytes_ += page.bytes;
  }

  Page remove(Address address) noexcept {
    const Page page = pages_.extract(address).mapped();
    class_bytes_[page.size_class] -= page.bytes;
    if (!page.is_asleep) bytes_ -= page.bytes;
    return page;
  }

  void set_class(Address address, SizeClass size_class) noexcept {
    Page& page = pages_.find(address)->second;
    class_bytes_[std::exchange(page.size_class, size_class)] -= page.bytes;
    class_bytes_[size_class] += page.bytes;
  }

  /// These two return the page's bytes.
  std::size_t note_asleep(Address address) noexcept {
    Page& page = pages_.find(address)->second;
    page.is_asleep = true;
    bytes_ -= page.bytes;
    return page.bytes;
  }
  std::size_t note_awake(Address address, PageHandle handle) noexcept {
    Page& page = pages_.find(address)->second;
    page.is_asleep = false;
    page.handle = handle;
    bytes_ += page.bytes;
    return page.bytes;
  }

  /// Returns the page that holds `address`, or end().
  [[nodiscard]] Map::const_iterator find(Address address) const noexcept {
    auto page = pages_.upper_bound(address);
    if (page == pages_.begin()) return pages_.end();
    --page;
    return address - page->first < page->second.bytes ? page : pages_.end();
  }

  /// These two return the nearest page boundary at or below, and at or above, an address.
  [[nodiscard]] Address floor(Address address) const noexcept {
    const auto page = find(address);
    return page == end() ? address : page->first;
  }
  [[nodiscard]] Address ceiling(Address address) const noexcept {
    const auto page = find(address);
    return page == end() || page->first == address ? address : page->first + page->second.bytes;
  }

  /// Returns the part of a range that consists of whole pages. It may be empty.
  [[nodiscard]] Range whole_pages_in(Range range) const noexcept {
    const Address first = ceiling(range.address);
    return {first, excess(floor(range.end()), first)};
  }

  /// Returns the pages that a range touches. All of the range must be backed.
  [[nodiscard]] auto touching(Range range) const noexcept {
    return std::ranges::subrange{find(range.address), pages_.lower_bound(range.end())};
  }

  [[nodiscard]] Map::const_iterator begin() const noexcept { return pages_.begin(); }
  [[nodiscard]] Map::const_iterator end() const noexcept { return pages_.end(); }
  [[nodiscard]] std::size_t size() const noexcept { return pages_.size(); }
  /// It leaves sleeping pages out.
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }

  /// This includes them.
  [[nodiscard]] std::size_t bytes_of(SizeClass size_class) const noexcept { return class_bytes_[size_class]; }

 private:
  Map pages_;
  PerClass<std::size_t> class_bytes_;
  std::size_t bytes_ = 0;
};

}  // namespace plimsoll::detail
