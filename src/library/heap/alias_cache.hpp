#pragma once

#include <list>
#include <span>
#include <vector>

#include "library/heap/page_table.hpp"
#include "library/heap/timeline.hpp"

namespace plimsoll::detail {

/// An alias is a second mapping of scattered pages, at consecutive addresses.
struct AliasMapping {
  struct Mapping {
    Address home = 0;
    std::size_t bytes = 0;
  };

  Range reserved;
  std::vector<Mapping> mappings;
  std::size_t mapped_bytes = 0;
  /// A block in the alias starts here. `pieces` are the home ranges that its bytes stand for, in order.
  Address address = 0;
  std::vector<Range> pieces;

  bool has_block = false;
  /// This work may still reach the pages through this alias.
  SyncPoints last_use;
  std::uint64_t used_at = 0;

  /// Returns the home ranges of a block of `bytes`.
  [[nodiscard]] std::vector<Range> pieces_for(std::size_t bytes) const;
};

/// Moves free pages to where a block needs them, and remembers how.
///
/// A page stays mapped at its home address for life, so queued work is never disturbed, and an alias only
/// adds an address. Ownership is always tracked at home: a block in an alias owns its pieces there. When the
/// block is freed the alias stays mapped. A program that repeats itself meets the same fragments again, finds
/// the alias, and makes no driver call. The oldest match wins, so a new alias never changes an earlier choice
/// and the repetition settles.
class AliasCache {
 public:
  /// `page_bytes` is the driver's smallest page.
  AliasCache(Pages& mapper, std::size_t page_bytes, const PageTable& pages,
             std::uint64_t& driver_calls) noexcept
      : mapper_{mapper}, page_bytes_{page_bytes}, pages_{pages}, driver_calls_{driver_calls} {}

  /// Returns an idle alias whose first `request.bytes` all lie in `free`, which is sorted by address.
  [[nodiscard]] AliasMapping* find(std::span<const Range> free, const Request& request);
  /// Maps all of the pieces, or throws and maps nothing.
  AliasMapping& create(std::vector<Range> pieces, std::size_t alignment);

  void occupy(AliasMapping& alias) noexcept;
  static void make_idle(AliasMapping& alias, const SyncPoints& last_use);

  /// Unmaps aliases that have long been idle, until the cache is within its size. Returns their bytes.
  std::size_t evict();
  /// Tells whether so many idle aliases wait for their last work that new pages are better than one more.
  [[nodiscard]] bool is_crowded() const noexcept;
  /// Returns the last work of the idle aliases, as far as it can be waited for.
  [[nodiscard]] SyncPoints awaitable_uses() const;
  /// Cuts every alias short of these pages, which are about to be released.
  void forget(Range pages) noexcept;
  void clear() noexcept;

  /// Calls `visit` with the home address and the range of each mapping of a page.
  template <class Visit>
  void for_each_mapping(Visit visit) const {
    for (const AliasMapping& alias : aliases_) {
      Address address = alias.reserved.address;
      for (const auto& [home, bytes] : alias.mappings) {
        visit(home, Range{address, bytes});
        address += bytes;
      }
    }
  }

  /// Checks that no byte is twice in one alias. Throws std::logic_error.
  void validate() const;

  [[nodiscard]] bool covers(Address address) const noexcept;
  [[nodiscard]] std::uint64_t pages_moved() const noexcept { return pages_moved_; }
  [[nodiscard]] std::size_t metadata_bytes() const noexcept {
    return (aliases_.size() * sizeof(AliasMapping)) + (mapping_count_ * sizeof(AliasMapping::Mapping));
  }

 private:
  /// Keeps the first `count` mappings. With none left, the alias's addresses go too.
  void shorten(AliasMapping& alias, std::size_t count) noexcept;

  Pages& mapper_;
  std::size_t page_bytes_;
  const PageTable& pages_;
  std::uint64_t& driver_calls_;
  /// The oldest comes first.
  std::list<AliasMapping> aliases_;
  std::size_t mapping_count_ = 0;
  std::uint64_t clock_ = 0;
  std::uint64_t pages_moved_ = 0;
};

}  // namespace plimsoll::detail
