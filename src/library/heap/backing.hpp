#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <stdexcept>
#include <vector>

#include "library/budget/budget_account.hpp"
#include "library/heap/page_table.hpp"
#include "library/heap/range_index.hpp"

namespace plimsoll::detail {

class AliasCache;

/// Describes the new memory that a request needs.
struct Growth {
  SizeClass size_class = SizeClass::large;
  /// It is a multiple of the smallest page.
  std::size_t needed_bytes = 0;
  /// The growth starts at these unbacked addresses, or anywhere if they are empty.
  Range room{};
  std::size_t alignment = granule_bytes;
};

/// Says how much more than is needed a growth may take, and what its page size should suit.
struct GrowthLimits {
  std::size_t most_bytes = 0;
  std::size_t request_bytes = 0;
  /// The heap is expected to reach this size.
  std::size_t scale_bytes = 0;
  /// A chunk is rounded up to a power of two, so that larger requests fit in it later.
  bool rounds_up = false;
  /// The growth takes no more than is needed, and its last page is of the smallest size. The next block then
  /// shares little with this one.
  bool ends_closely = false;
};

/// Holds the physical memory behind a heap, charged to its budget. The group's mutex guards it.
class Backing {
 public:
  Backing(Driver& driver, BudgetAccount& account) noexcept
      : driver_{driver}, account_{account}, charge_{account, BudgetCharge::Purpose::pages} {}
  Backing(const Backing&) = delete;
  Backing& operator=(const Backing&) = delete;
  /// Gives everything back. No queued work may still touch it.
  virtual ~Backing() = default;

  /// Returns the least growth after which the request has one stretch of addresses, counting on the free
  /// ranges of `own` if it is given.
  [[nodiscard]] virtual Growth plan_growth(const Request& request, const RangeIndex* own) const = 0;
  /// Takes all of the growth, or throws and takes nothing.
  virtual Range grow(const Growth& growth, const GrowthLimits& limits) = 0;
  /// Gives back whole pages that are free and that no queued work can touch.
  virtual void release(Range pages) noexcept = 0;
  /// Returns how far a growth of large blocks can reach from an address.
  [[nodiscard]] virtual std::size_t unbacked_bytes_at(Address /*address*/) const { return 0; }
  /// Takes `limits.most_bytes` of large pages with many unbacked addresses behind them, calls `move` with
  /// them, and releases `old`. It charges only the difference, so `move` must empty the old pages as it fills
  /// the new ones.
  virtual void replace(Range /*old*/, const GrowthLimits& /*limits*/,
                       const std::function<void(Range)>& /*move*/) {
    throw std::logic_error{"only mapped pages can be replaced"};
  }

  [[nodiscard]] virtual Boundaries boundaries_of(Range /*range*/) const noexcept { return {}; }
  /// Sorts ranges and joins those that touch, as one subheap would.
  [[nodiscard]] std::vector<Range> joined(std::vector<Range> ranges) const {
    std::ranges::sort(ranges, {}, &Range::address);
    std::vector<Range> runs;
    for (const Range range : ranges) {
      if (!runs.empty() && runs.back().end() == range.address && !boundaries_of(range).below) {
        runs.back().bytes += range.bytes;
      } else {
        runs.push_back(range);
      }
    }
    return runs;
  }
  /// Tells whether a block can ever have had this address.
  [[nodiscard]] virtual bool covers(Address address) const noexcept {
    return pages_.find(address) != pages_.end();
  }
  /// Tells whether giving a page back leaves the device running.
  [[nodiscard]] virtual bool releases_cheaply() const noexcept { return false; }
  /// Tells whether new pages of large blocks can be smaller than those that it has.
  [[nodiscard]] virtual bool varies_page_sizes() const noexcept { return false; }
  /// Tells whether giving memory back blocks until the whole device is idle.
  [[nodiscard]] bool release_waits() const noexcept {
    return !releases_cheaply() && driver_.capabilities().frees_wait;
  }
  /// Tells whether this is host memory that cannot be paged out. Its budget may be the whole machine.
  [[nodiscard]] virtual bool is_on_host() const noexcept { return false; }
  [[nodiscard]] virtual std::size_t largest_growth_bytes() const noexcept { return largest_block_bytes; }
  /// Returns what is left where the memory comes from, whatever the budget.
  [[nodiscard]] virtual std::size_t available_bytes() const { return driver_.free_bytes(); }
  /// It is null where pages cannot be mapped at a second address.
  [[nodiscard]] virtual AliasCache* aliases() noexcept { return nullptr; }

  /// A fixed backing neither grows nor shrinks.
  void set_fixed(bool is_fixed) noexcept { is_fixed_ = is_fixed; }
  [[nodiscard]] bool is_fixed() const noexcept { return is_fixed_; }

  /// The page is wholly free, and in no subheap.
  void set_class(Address page, SizeClass size_class) noexcept { pages_.set_class(page, size_class); }
  /// The caller has unmapped and released the page's memory.
  void note_asleep(Address page) noexcept { charge_.refund(pages_.note_asleep(page)); }
  /// The caller has mapped new memory for a sleeping page, and has made room for it in the budget.
  void note_awake(Address page, PageHandle handle) { charge(pages_.note_awake(page, handle)); }

  [[nodiscard]] const PageTable& pages() const noexcept { return pages_; }
  [[nodiscard]] std::uint64_t driver_calls() const noexcept { return driver_calls_; }

 protected:
  [[nodiscard]] std::size_t smallest_page_bytes() const noexcept { return driver_.info().page_bytes; }
  /// The heap has checked that there is room.
  void charge(std::size_t bytes) {
    if (!charge_.try_add(bytes)) throw std::logic_error{"the heap grew past its budget"};
  }

  Driver& driver_;
  BudgetAccount& account_;
  BudgetCharge charge_;
  PageTable pages_;
  std::uint64_t driver_calls_ = 0;

 private:
  bool is_fixed_ = false;
};

/// Says which pages a mapped backing takes, and from where.
struct PageSource {
  PageKind kind{};
  /// It is null for the driver's own.
  Pages* pages = nullptr;
  /// Unless this is zero, all pages of large blocks have this size.
  std::size_t large_page_bytes = 0;
};

/// This backing maps pages of mixed sizes on demand into large ranges of addresses.
std::unique_ptr<Backing> make_mapped_backing(Driver& driver, BudgetAccount& account,
                                             const PageSource& source = {});
/// This one makes plain allocations, for a driver that cannot map, and for every other kind of memory. Where
/// the driver lacks pinned memory, that kind stands for its staging memory, which only copies reach.
std::unique_ptr<Backing> make_chunk_backing(Driver& driver, BudgetAccount& account, ChunkKind kind = {});
/// This one wraps memory that the caller owns. Its one growth takes all of it.
std::unique_ptr<Backing> make_borrowed_backing(Driver& driver, BudgetAccount& account, Range memory);

inline std::unique_ptr<Backing> make_backing(Driver& driver, BudgetAccount& account, PageKind kind = {}) {
  return driver.pages() != nullptr ? make_mapped_backing(driver, account, {kind})
                                   : make_chunk_backing(driver, account);
}

}  // namespace plimsoll::detail
