#pragma once

#include <map>
#include <mutex>

#include "library/math/backend.hpp"

namespace plimsoll::detail {

/// Lets equal transforms on a device share a vendor's tables, for as long as one of them lives. Thread-safe.
class FftCache {
 public:
  /// The key holds whatever makes two of the vendor's plans differ.
  using Key = std::vector<std::int64_t>;

  /// `make` runs without the lock, because its charge may call the program's pressure callback.
  template <class Make>
  [[nodiscard]] VendorObject find_or_make(const Key& key, Make make) {
    if (VendorObject known = find_or_add(key, {}); known.object) return known;
    return find_or_add(key, make());
  }

 private:
  struct Entry {
    std::weak_ptr<void> object;
    std::size_t bytes = 0;
  };

  VendorObject find_or_add(const Key& key, const VendorObject& made) {
    const std::lock_guard lock{mutex_};
    std::erase_if(entries_, [](const auto& each) { return each.second.object.expired(); });
    Entry& entry = entries_[key];
    if (auto object = entry.object.lock()) return {std::move(object), entry.bytes};
    entry = {made.object, made.bytes};
    return made;
  }

  std::mutex mutex_;
  std::map<Key, Entry> entries_;
};

}  // namespace plimsoll::detail
