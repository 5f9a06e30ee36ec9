#pragma once

#include <map>
#include <plimsoll/statistics.hpp>
#include <vector>

#include "library/heap/store.hpp"

// Pictures of a whole store. They change nothing, and need every lane locked.

namespace plimsoll::detail {

/// What a heap could do once the queued work that can be waited for has finished.
class Outlook {
 public:
  /// What the one who asks can do about unfinished work, beyond blocking on its fence.
  struct Means {
    bool can_wait_on_device = true;
  };

  Outlook(const Store& store, Means means);

  /// The least that must be held for the request to be granted. Zero if no page has to be added.
  [[nodiscard]] std::size_t held_bytes_for(const Request& request) const;
  [[nodiscard]] std::size_t releasable_bytes() const {
    return releasable_bytes_.small + releasable_bytes_.large;
  }
  /// What is still held when every free page has gone back.
  [[nodiscard]] std::size_t least_held_bytes() const;

  /// The work that keeps whole pages, or room for `request`, from being used.
  [[nodiscard]] Marks pending(const Request* request = nullptr) const;

 private:
  struct Unfinished {
    Range range;
    SizeClass size_class = SizeClass::large;
    Marks marks;
  };

  [[nodiscard]] bool has_room(const Request& request) const;

  const Store& store_;
  Means means_;
  PerClass<std::vector<Range>> free_;
  PerClass<std::size_t> releasable_bytes_{0, 0};
  std::vector<Unfinished> unfinished_;
};

/// Adds the figures that a store knows, which are not those of its account.
void add_statistics(const Store& store, Statistics& statistics);

/// The holders' texts are left empty.
void add_by_label(const Store& store, std::map<LabelId, Holder>& by_label);

/// Checks that every byte of every page is in exactly one place. Throws std::logic_error.
void validate_store(const Store& store);

}  // namespace plimsoll::detail
