#include "library/heap/alias_cache.hpp"

#include <algorithm>

#include "support/base/invariant.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {
namespace {

// Mappings cost no device memory to speak of, but a process may have only 65,530 of them by default.
constexpr std::size_t most_aliases = 512;
constexpr std::size_t mappings_per_page = 16;
constexpr std::size_t most_mappings = 16384;

bool is_within(std::span<const Range> free, Range piece) {
  const auto above = std::ranges::upper_bound(free, piece.address, {}, &Range::address);
  return above != free.begin() && std::prev(above)->contains(piece);
}

bool serves(const AliasMapping& alias, std::span<const Range> free, const Request& request) {
  if (alias.has_block || alias.address % request.alignment != 0 ||
      alias.address + request.bytes > alias.reserved.address + alias.mapped_bytes) {
    return false;
  }
  std::size_t left = request.bytes;
  for (Range piece : alias.pieces) {
    piece.bytes = std::min(piece.bytes, left);
    if (!is_within(free, piece)) return false;
    left -= piece.bytes;
    if (left == 0) return true;
  }
  return false;
}

}  // namespace

std::vector<Range> AliasMapping::pieces_for(std::size_t bytes) const {
  std::vector<Range> used;
  for (auto piece = pieces.begin(); bytes != 0; ++piece) {
    bytes -= used.emplace_back(Range{piece->address, std::min(piece->bytes, bytes)}).bytes;
  }
  return used;
}

AliasMapping* AliasCache::find(std::span<const Range> free, const Request& request) {
  const auto found =
      std::ranges::find_if(aliases_, [&](const AliasMapping& alias) { return serves(alias, free, request); });
  return found == aliases_.end() ? nullptr : &*found;
}

AliasMapping& AliasCache::create(std::vector<Range> pieces, std::size_t alignment) {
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

  std::list<AliasMapping> made(1);
  AliasMapping& alias = made.front();
  alias.mappings.reserve(pages.size());
  ++driver_calls_;
  alias.reserved = {mapper_.reserve_addresses(bytes, std::max(alignment, page_bytes_)), bytes};
  ScopeExit undo{[&] { shorten(alias, 0); }};
  for (const auto& [home, page] : pages) {
    ++driver_calls_;
    mapper_.map({alias.reserved.address + alias.mapped_bytes, page.bytes}, page.handle);
    alias.mappings.push_back({home, page.bytes});
    alias.mapped_bytes += page.bytes;
    ++mapping_count_;
  }
  ++driver_calls_;
  mapper_.grant_access(alias.reserved);
  undo.dismiss();

  alias.address = alias.reserved.address + (pieces.front().address - pages.front().first);
  alias.pieces = std::move(pieces);
  pages_moved_ += pages.size();
  aliases_.splice(aliases_.end(), made);
  return alias;
}

void AliasCache::occupy(AliasMapping& alias) noexcept {
  alias.has_block = true;
  alias.used_at = ++clock_;
}

void AliasCache::make_idle(AliasMapping& alias, const SyncPoints& last_use) {
  // Every block in an alias shares its first bytes with the one before, and was ordered after it.
  alias.last_use = last_use;
  alias.has_block = false;
}

std::size_t AliasCache::evict() {
  const std::size_t mapping_limit = std::min(mappings_per_page * pages_.size(), most_mappings);
  const auto is_over = [&] { return aliases_.size() > most_aliases || mapping_count_ > mapping_limit; };
  if (!is_over()) return 0;

  std::vector<std::list<AliasMapping>::iterator> idle;
  for (auto alias = aliases_.begin(); alias != aliases_.end(); ++alias) {
    if (!alias->has_block) idle.push_back(alias);
  }
  std::ranges::sort(idle, {}, [](const auto& alias) { return alias->used_at; });
  std::size_t bytes = 0;
  for (const auto& alias : idle) {
    if (!is_over()) break;
    for (const auto& [timeline, epoch] : alias->last_use) timeline->poll(epoch);
    alias->last_use.drop_finished();
    if (!alias->last_use.empty()) continue;
    bytes += alias->mapped_bytes;
    shorten(*alias, 0);
    aliases_.erase(alias);
  }
  return bytes;
}

bool AliasCache::is_crowded() const noexcept {
  const auto is_too_many = [](std::size_t aliases, std::size_t mappings) {
    return aliases > 4 * most_aliases || mappings > 2 * most_mappings;
  };
  if (!is_too_many(aliases_.size(), mapping_count_)) return false;
  std::size_t idle_aliases = 0;
  std::size_t idle_mappings = 0;
  for (const AliasMapping& alias : aliases_) {
    idle_aliases += alias.has_block ? 0 : 1;
    idle_mappings += alias.has_block ? 0 : alias.mappings.size();
  }
  return is_too_many(idle_aliases, idle_mappings);
}

SyncPoints AliasCache::awaitable_uses() const {
  SyncPoints uses;
  for (const AliasMapping& alias : aliases_) {
    for (const auto& [timeline, epoch] : alias.last_use) {
      if (!alias.has_block && timeline->can_be_awaited(epoch)) uses.add(timeline, epoch);
    }
  }
  return uses;
}

void AliasCache::forget(Range pages) noexcept {
  // A block uses an alias from its start. So whatever reached a later page of the alias also owned one of
  // these, and has finished.
  for (AliasMapping& alias : aliases_) {
    const auto overlaps = [&](Range piece) {
      return piece.address < pages.end() && pages.address < piece.end();
    };
    if (std::ranges::none_of(alias.pieces, overlaps)) continue;
    const auto first = std::ranges::find_if(
        alias.mappings, [&](const AliasMapping::Mapping& mapping) { return pages.contains(mapping.home); });
    shorten(alias, static_cast<std::size_t>(first - alias.mappings.begin()));
  }
  aliases_.remove_if([](const AliasMapping& alias) { return alias.mappings.empty(); });
}

void AliasCache::clear() noexcept {
  for (AliasMapping& alias : aliases_) shorten(alias, 0);
  aliases_.clear();
}

void AliasCache::shorten(AliasMapping& alias, std::size_t count) noexcept {
  std::size_t cut_bytes = 0;
  const auto unmap_cut = [&] {
    if (cut_bytes == 0) return;
    ++driver_calls_;
    mapper_.unmap({alias.reserved.address + alias.mapped_bytes, std::exchange(cut_bytes, 0)});
  };
  for (; alias.mappings.size() > count; alias.mappings.pop_back()) {
    const auto [home, bytes] = alias.mappings.back();
    // A sleeping page is a gap, which no unmapping may span.
    if (pages_.find(home)->second.is_asleep) {
      unmap_cut();
    } else {
      cut_bytes += bytes;
    }
    alias.mapped_bytes -= bytes;
    --mapping_count_;
  }
  unmap_cut();
  if (count == 0) {
    ++driver_calls_;
    mapper_.free_addresses(alias.reserved);
  }
}

void AliasCache::validate() const {
  for (const AliasMapping& alias : aliases_) {
    std::vector<Range> pieces = alias.pieces;
    std::ranges::sort(pieces, {}, &Range::address);
    const auto overlap = [](Range lower, Range upper) { return lower.end() > upper.address; };
    require(std::ranges::adjacent_find(pieces, overlap) == pieces.end(), "an alias's pieces do not overlap");
  }
}

bool AliasCache::covers(Address address) const noexcept {
  return std::ranges::any_of(aliases_,
                             [&](const AliasMapping& alias) { return alias.reserved.contains(address); });
}

}  // namespace plimsoll::detail
