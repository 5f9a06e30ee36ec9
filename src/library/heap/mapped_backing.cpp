#include <algorithm>
#include <boost/icl/interval_set.hpp>
#include <numeric>
#include <vector>

#include "library/heap/alias_cache.hpp"
#include "library/heap/backing.hpp"
#include "library/heap/page_rule.hpp"
#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"
#include "support/os/machine.hpp"
#include "support/trace/tracer_link.hpp"

namespace plimsoll::detail {
namespace {

using Interval = boost::icl::right_open_interval<Address>;
using Holes = boost::icl::interval_set<Address, std::less, Interval>;

Interval interval_of(Range range) { return {range.address, range.end()}; }

constexpr std::size_t gib = std::size_t{1} << 30U;

class MappedBacking final : public Backing {
 public:
  MappedBacking(Driver& driver, BudgetAccount& account, const PageSource& source)
      : Backing{driver, account},
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): only a driver with pages gets this backing.
        mapper_{source.pages != nullptr ? *source.pages : *driver.pages()},
        kind_{source.kind},
        large_page_bytes_{source.large_page_bytes},
        aliases_{mapper_, smallest_page_bytes(), pages_, driver_calls_} {}
  MappedBacking(const MappedBacking&) = delete;
  MappedBacking& operator=(const MappedBacking&) = delete;

  ~MappedBacking() override {
    const HeapCall own;
    aliases_.clear();
    for (const auto& [address, page] : pages_) {
      if (page.is_asleep) continue;
      mapper_.unmap({address, page.bytes});
      mapper_.release_page(page.handle, page.bytes);
    }
    for (const Range region : regions_) mapper_.free_addresses(region);
  }

  [[nodiscard]] Growth plan_growth(const Request& request, const RangeIndex* own) const override {
    const std::size_t page = unit_bytes(request.size_class);
    Growth best{request.size_class, round_up(request.bytes, page), {}, request.alignment};
    for (const Interval& interval : holes_[request.size_class]) {
      const Range hole = between(interval.lower(), interval.upper());
      const Range window = between(hole.address - (own != nullptr ? own->free_bytes_below(hole.address) : 0),
                                   hole.end() + (own != nullptr ? own->free_bytes_above(hole.end()) : 0));
      const Range place = place_in(window, request.bytes, request.alignment);
      const Address first = hole.address + round_down(excess(place.address, hole.address), page);
      const std::size_t needed = round_up(excess(std::min(hole.end(), place.end()), first), page);
      if (needed == 0 || needed > best.needed_bytes) continue;
      if (needed < best.needed_bytes || best.room.bytes == 0) {
        best.needed_bytes = needed;
        best.room = between(first, hole.end());
      }
      if (needed == page) break;
    }
    return best;
  }

  Range grow(const Growth& growth, const GrowthLimits& limits) override {
    const std::size_t page_bytes = page_bytes_for(growth.size_class, limits);
    const Range room = growth.room.bytes != 0 ? growth.room : add_region(growth);
    const std::size_t last_page_bytes = limits.ends_closely ? unit_bytes(growth.size_class) : 0;
    const std::size_t rounded = round_up(growth.needed_bytes, limits.ends_closely ? 1 : page_bytes);
    const Range range{room.address,
                      rounded <= std::min(room.bytes, limits.most_bytes) ? rounded : growth.needed_bytes};

    charge(range.bytes);
    Range backed{range.address, 0};
    ScopeExit undo{[&] {
      charge_.refund(range.bytes - backed.bytes);
      if (backed.bytes != 0) release(backed);
    }};
    while (backed.bytes < range.bytes) {
      const std::size_t rest_bytes = std::max(range.bytes - backed.bytes - last_page_bytes, last_page_bytes);
      const Range place{backed.end(), std::min(page_bytes, rest_bytes)};
      add_page(place, growth.size_class);
      backed.bytes += place.bytes;
    }
    ++driver_calls_;
    mapper_.grant_access(range);
    holes_[growth.size_class] -= interval_of(range);
    undo.dismiss();
    return range;
  }

  void release(Range range) noexcept override { charge_.refund(remove_pages(range)); }

  [[nodiscard]] std::size_t unbacked_bytes_at(Address address) const override {
    const Holes& holes = holes_[SizeClass::large];
    const auto hole = holes.find(address);
    return hole != holes.end() ? hole->upper() - address : 0;
  }

  void replace(Range old, const GrowthLimits& limits, const std::function<void(Range)>& move) override {
    Growth growth{SizeClass::large, limits.most_bytes};
    // In the middle of the largest hole, the pages are out of the way of whatever grows below them.
    for (const Interval& hole : holes_[SizeClass::large]) {
      const Range half =
          between(align_up(std::midpoint(hole.lower(), hole.upper()), smallest_page_bytes()), hole.upper());
      if (half.bytes >= std::max(growth.needed_bytes, growth.room.bytes)) growth.room = half;
    }
    charge_.refund(old.bytes);
    ScopeExit undo{[&] { charge(old.bytes); }};
    const Range pages = grow(growth, limits);
    undo.dismiss();
    move(pages);
    remove_pages(old);
  }

  [[nodiscard]] bool covers(Address address) const noexcept override {
    return aliases_.covers(address) ||
           std::ranges::any_of(regions_, [&](Range region) { return region.contains(address); });
  }

  [[nodiscard]] bool releases_cheaply() const noexcept override { return true; }
  [[nodiscard]] bool varies_page_sizes() const noexcept override {
    return large_page_bytes_ == 0 && !is_fixed();
  }

  [[nodiscard]] bool is_on_host() const noexcept override {
    return kind_.location == PageKind::Location::host;
  }
  [[nodiscard]] std::size_t available_bytes() const override {
    return is_on_host() ? os::available_memory_bytes() : driver_.free_bytes();
  }

  [[nodiscard]] AliasCache* aliases() noexcept override {
    return driver_.capabilities().aliases_pages ? &aliases_ : nullptr;
  }

 private:
  /// Every page and every hole of the class is a multiple of this.
  [[nodiscard]] std::size_t unit_bytes(SizeClass size_class) const noexcept {
    return size_class == SizeClass::large && large_page_bytes_ != 0 ? large_page_bytes_
                                                                    : smallest_page_bytes();
  }

  [[nodiscard]] std::size_t page_bytes_for(SizeClass size_class, const GrowthLimits& limits) const {
    const std::size_t smallest = unit_bytes(size_class);
    if (size_class != SizeClass::large || large_page_bytes_ != 0) return smallest;
    const std::size_t wanted = wanted_page_bytes(limits.request_bytes, limits.scale_bytes);
    return std::max(smallest, round_down(wanted, smallest));
  }

  /// Reserves addresses for much more than the growth, or for less where the process's are limited.
  Range add_region(const Growth& growth) {
    const std::size_t page = smallest_page_bytes();
    const std::size_t budget_bytes = std::min(account_.balance().budget_bytes, 64 * gib);
    const std::size_t roomy = growth.size_class != SizeClass::large ? budget_bytes / 4 : budget_bytes * 4;
    for (std::size_t wanted = std::max(roomy, gib);; wanted /= 2) {
      const std::size_t bytes =
          std::max(round_up(wanted, unit_bytes(growth.size_class)), growth.needed_bytes);
      try {
        // The last page stays unused, so that no free range runs from one region into the next.
        ++driver_calls_;
        const Address address = mapper_.reserve_addresses(bytes + page, std::max(page, growth.alignment));
        regions_.push_back({address, bytes + page});
        holes_[growth.size_class] += interval_of({address, bytes});
        return {address, bytes};
      } catch (const DriverOutOfMemory&) {
        if (bytes == growth.needed_bytes) throw;
      }
    }
  }

  /// Returns the bytes of memory that have gone, which the caller refunds.
  std::size_t remove_pages(Range range) noexcept {
    const HeapCall own;
    aliases_.forget(range);
    const Page first = pages_.find(range.address)->second;
    const SizeClass size_class = first.first_class;
    // A sleeping page comes alone, and has only its addresses to give back.
    if (first.is_asleep) {
      pages_.remove(range.address);
    } else {
      release_memory(range);
    }
    attempt([&] {
      holes_[size_class] += interval_of(range);
      if (driver_.capabilities().addresses_hold_pages) free_empty_regions(holes_[size_class]);
    });
    return first.is_asleep ? 0 : range.bytes;
  }

  void release_memory(Range range) noexcept {
    ++driver_calls_;
    mapper_.unmap(range);
    for (Address address = range.address; address != range.end();) {
      const Page page = pages_.remove(address);
      ++driver_calls_;
      mapper_.release_page(page.handle, page.bytes);
      address += page.bytes;
    }
  }

  void free_empty_regions(Holes& holes) {
    std::erase_if(regions_, [&](Range region) {
      const Interval usable = interval_of({region.address, region.bytes - smallest_page_bytes()});
      if (!boost::icl::contains(holes, usable)) return false;
      holes -= usable;
      ++driver_calls_;
      mapper_.free_addresses(region);
      return true;
    });
  }

  void add_page(Range place, SizeClass size_class) {
    const HeapCall own;
    driver_calls_ += 2;
    Page page{.bytes = place.bytes, .size_class = size_class};
    page.kind = kind_;
    page.handle = mapper_.create_page(place.bytes, page.kind);
    ScopeExit undo{[&] { mapper_.release_page(page.handle, place.bytes); }};
    mapper_.map(place, page.handle);
    pages_.insert(place.address, page);
    undo.dismiss();
  }

  Pages& mapper_;
  PageKind kind_;
  std::size_t large_page_bytes_;
  std::vector<Range> regions_;
  PerClass<Holes> holes_;
  AliasCache aliases_;
};

}  // namespace

std::unique_ptr<Backing> make_mapped_backing(Driver& driver, BudgetAccount& account,
                                             const PageSource& source) {
  return std::make_unique<MappedBacking>(driver, account, source);
}

}  // namespace plimsoll::detail
