#include "library/heap/view_cache.hpp"

#include <algorithm>

#include "support/base/invariant.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {
namespace {

// Mappings cost no device memory to speak of, but a process may have only 65,530 of them by default.
constexpr std::size_t most_views = 512;
constexpr std::size_t mappings_per_page = 16;
constexpr std::size_t most_mappings = 16384;

bool is_within(std::span<const Range> free, Range piece) {
  const auto above = std::ranges::upper_bound(free, piece.address, {}, &Range::address);
  return above != free.begin() && std::prev(above)->contains(piece);
}

bool serves(const View& view, std::span<const Range> free, const Request& request) {
  if (view.has_block || view.address % request.alignment != 0 ||
      view.address + request.bytes > view.reserved.address + view.mapped_bytes) {
    return false;
  }
  std::size_t left = request.bytes;
  for (Range piece : view.pieces) {
    piece.bytes = std::min(piece.bytes, left);
    if (!is_within(free, piece)) return false;
    left -= piece.bytes;
    if (left == 0) return true;
  }
  return false;
}

}  // namespace

std::vector<Range> View::pieces_for(std::size_t bytes) const {
  std::vector<Range> used;
  for (auto piece = pieces.begin(); bytes != 0; ++piece) {
    bytes -= used.emplace_back(Range{piece->address, std::min(piece->bytes, bytes)}).bytes;
  }
  return used;
}

View* ViewCache::find(std::span<const Range> free, const Request& request) {
  const auto found =
      std::ranges::find_if(views_, [&](const View& view) { return serves(view, free, request); });
  return found == views_.end() ? nullptr : &*found;
}

View& ViewCache::create(std::vector<Range> pieces, std::size_t alignment) {
  std::vector<PageTable::Map::value_type> pages;
  std::size_t bytes = 0;
  for (const Range piece : pieces) {
    for (const auto& page : pages_.touching(piece)) bytes += pages.emplace_back(page).second.bytes;
  }
  // The rest of the last page is mapped too, and a slightly larger block may use it. But the first piece may
  // be the end of that same page, and a block must not have those bytes twice.
  const Range rest = between(pieces.back().end(), pages_.ceiling(pieces.back().end()));
  const Address first = pieces.front().address;
  pieces.back() = between(pieces.back().address, rest.contains(first) ? first : rest.end());

  std::list<View> made(1);
  View& view = made.front();
  view.mappings.reserve(pages.size());
  ++driver_calls_;
  view.reserved = {driver_.reserve_addresses(bytes, std::max(alignment, driver_.info().page_bytes)), bytes};
  ScopeExit undo{[&] { shorten(view, 0); }};
  for (const auto& [home, page] : pages) {
    ++driver_calls_;
    driver_.map({view.reserved.address + view.mapped_bytes, page.bytes}, page.handle);
    view.mappings.push_back({home, page.bytes});
    view.mapped_bytes += page.bytes;
    ++mapping_count_;
  }
  ++driver_calls_;
  driver_.grant_access(view.reserved);
  undo.dismiss();

  view.address = view.reserved.address + (pieces.front().address - pages.front().first);
  view.pieces = std::move(pieces);
  pages_moved_ += pages.size();
  views_.splice(views_.end(), made);
  return view;
}

void ViewCache::occupy(View& view) noexcept {
  view.has_block = true;
  view.used_at = ++clock_;
}

void ViewCache::vacate(View& view, const Marks& last_use) {
  // Every block in a view shares its first bytes with the one before, and was ordered after it.
  view.last_use = last_use;
  view.has_block = false;
}

std::size_t ViewCache::evict() {
  const std::size_t mapping_limit = std::min(mappings_per_page * pages_.size(), most_mappings);
  const auto is_over = [&] { return views_.size() > most_views || mapping_count_ > mapping_limit; };
  if (!is_over()) return 0;

  std::vector<std::list<View>::iterator> idle;
  for (auto view = views_.begin(); view != views_.end(); ++view) {
    if (!view->has_block) idle.push_back(view);
  }
  std::ranges::sort(idle, {}, [](const auto& view) { return view->used_at; });
  std::size_t bytes = 0;
  for (const auto& view : idle) {
    if (!is_over()) break;
    for (const auto& [timeline, epoch] : view->last_use) timeline->poll(epoch);
    view->last_use.drop_finished();
    if (!view->last_use.empty()) continue;
    bytes += view->mapped_bytes;
    shorten(*view, 0);
    views_.erase(view);
  }
  return bytes;
}

bool ViewCache::is_crowded() const noexcept {
  const auto is_too_many = [](std::size_t views, std::size_t mappings) {
    return views > 4 * most_views || mappings > 2 * most_mappings;
  };
  if (!is_too_many(views_.size(), mapping_count_)) return false;
  std::size_t idle_views = 0;
  std::size_t idle_mappings = 0;
  for (const View& view : views_) {
    idle_views += view.has_block ? 0 : 1;
    idle_mappings += view.has_block ? 0 : view.mappings.size();
  }
  return is_too_many(idle_views, idle_mappings);
}

Marks ViewCache::awaitable_uses() const {
  Marks uses;
  for (const View& view : views_) {
    for (const auto& [timeline, epoch] : view.last_use) {
      if (!view.has_block && timeline->can_be_awaited(epoch)) uses.add(timeline, epoch);
    }
  }
  return uses;
}

void ViewCache::forget(Range pages) noexcept {
  // A block uses a view from its start. So whatever reached a later page of the view also owned one of
  // these, and has finished.
  for (View& view : views_) {
    const auto overlaps = [&](Range piece) {
      return piece.address < pages.end() && pages.address < piece.end();
    };
    if (std::ranges::none_of(view.pieces, overlaps)) continue;
    const auto first = std::ranges::find_if(
        view.mappings, [&](const View::Mapping& mapping) { return pages.contains(mapping.home); });
    shorten(view, static_cast<std::size_t>(first - view.mappings.begin()));
  }
  views_.remove_if([](const View& view) { return view.mappings.empty(); });
}

void ViewCache::clear() noexcept {
  for (View& view : views_) shorten(view, 0);
  views_.clear();
}

void ViewCache::shorten(View& view, std::size_t count) noexcept {
  const Address end = view.reserved.address + view.mapped_bytes;
  for (; view.mappings.size() > count; view.mappings.pop_back()) {
    view.mapped_bytes -= view.mappings.back().bytes;
    --mapping_count_;
  }
  if (const Range cut = between(view.reserved.address + view.mapped_bytes, end); cut.bytes != 0) {
    ++driver_calls_;
    driver_.unmap(cut);
  }
  if (count == 0) {
    ++driver_calls_;
    driver_.free_addresses(view.reserved);
  }
}

void ViewCache::validate() const {
  for (const View& view : views_) {
    std::vector<Range> pieces = view.pieces;
    std::ranges::sort(pieces, {}, &Range::address);
    const auto overlap = [](Range lower, Range upper) { return lower.end() > upper.address; };
    require(std::ranges::adjacent_find(pieces, overlap) == pieces.end(), "a view's pieces do not overlap");
  }
}

bool ViewCache::covers(Address address) const noexcept {
  return std::ranges::any_of(views_, [&](const View& view) { return view.reserved.contains(address); });
}

}  // namespace plimsoll::detail
