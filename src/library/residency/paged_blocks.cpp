#include "library/residency/paged_blocks.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>

namespace plimsoll::detail {
namespace {

std::size_t overlap_bytes(Range a, Range b) {
  return excess(std::min(a.end(), b.end()), std::max(a.address, b.address));
}

/// After this, one more part can be added to the page without failing.
void make_room_for_part(MovablePage& page) { page.parts.reserve(std::bit_ceil(page.parts.size() + 1)); }

}  // namespace

std::size_t BlockPart::bytes_on_host() const noexcept {
  std::size_t bytes = 0;
  Address place = first_place;
  for (const auto& page : pages) {
    if (page->is_on_host()) bytes += overlap_bytes({place, page->bytes}, range);
    place += page->bytes;
  }
  return bytes;
}

BlockPart& PagedBlocks::add(Range range, const MovablePages& pages, Tick now) {
  Block block{range, {}, freed_.count};
  BlockPart& part = block.parts[range.address];
  part.range = range;
  part.trail.last_use = now;
  part.first_place = pages.touching(range).front().first;
  for (const auto& [place, page] : pages.touching(range)) {
    make_room_for_part(*page);
    part.pages.push_back(page->shared_from_this());
  }
  {
    const std::lock_guard lock{table_mutex_};
    table_.emplace(range.address, std::move(block));
  }
  for (const auto& page : part.pages) {
    set_discarded(*page, false);
    if (page->parts.empty()) live_page_bytes_ += page->bytes;
    // An alias may begin and end on one page.
    if (page->parts.empty() || page->parts.back() != &part) page->parts.push_back(&part);
  }
  peak_live_page_bytes_ = std::max(peak_live_page_bytes_, live_page_bytes_);
  part.named_by = call_;
  return part;
}

PagedBlocks::Table::node_type PagedBlocks::extract(Address address) {
  const std::lock_guard lock{table_mutex_};
  return table_.extract(address);
}

void PagedBlocks::put_back(Table::node_type block) {
  const std::lock_guard lock{table_mutex_};
  table_.insert(std::move(block));
}

void PagedBlocks::remove(const Block& block, const SyncPoints& later_work) {
  for (const auto& [address, part] : block.parts) {
    for (const auto& page : part.pages) {
      if (page->parts.size() == 1) set_discarded(*page, false);
      if (std::erase(page->parts, &part) != 0 && page->parts.empty()) live_page_bytes_ -= page->bytes;
      note_emptied(*page);
    }
  }
  if (later_work.empty()) return;
  for (const auto& [address, part] : block.parts) {
    for (const auto& page : part.pages) {
      page->later_work.drop_finished();
      page->later_work.add(later_work);
    }
  }
}

void PagedBlocks::note_lifetime(const Block& block) noexcept {
  // If blocks are freed at random, about an eighth of them are this brief.
  const bool is_brief = freed_.count - block.added_at <= table_.size() / 8;
  const auto bytes = static_cast<double>(block.range.bytes);
  const double fading = std::exp(-bytes / static_cast<double>(2 * peak_live_page_bytes_));
  freed_ = {freed_.count + 1, (freed_.bytes * fading) + bytes,
            (freed_.brief_bytes * fading) + (is_brief ? bytes : 0)};
}

void PagedBlocks::set_discarded(MovablePage& page, bool is_discarded) noexcept {
  if (std::exchange(page.is_discarded, is_discarded) == is_discarded) return;
  live_page_bytes_ = is_discarded ? live_page_bytes_ - page.bytes : live_page_bytes_ + page.bytes;
}

std::uint64_t& PagedBlocks::requested_at() noexcept {
  static std::atomic<std::size_t> thread_count{0};
  thread_local const std::size_t number = thread_count++;
  return requested_at_[number % requested_at_.size()];
}

bool PagedBlocks::may_follow(const MovablePage::Free& free) const noexcept {
  // A thread may have ended, or may only ever free.
  constexpr std::uint64_t most_requests = 4096;
  return *free.requested_at <= free.freed_at && allocation_count_ - free.freed_at < most_requests;
}

bool PagedBlocks::may_follow_free(const MovablePage& page) const noexcept {
  return std::ranges::any_of(page.frees, [&](const MovablePage::Free& free) { return may_follow(free); });
}

void PagedBlocks::keep_for_this_thread(const Block& block) {
  const std::uint64_t* own = &requested_at();
  const auto is_over = [&](const MovablePage::Free& free) {
    return free.requested_at == own || !may_follow(free);
  };
  for (const auto& [address, part] : block.parts) {
    for (const auto& page : part.pages) {
      std::erase_if(page->frees, is_over);
      page->frees.push_back({own, allocation_count_});
    }
  }
}

bool PagedBlocks::is_dead(MovablePage& page) const noexcept {
  page.later_work.drop_finished();
  return page.parts.empty() && page.emptied_at != allocation_count_ && page.later_work.empty() &&
         !may_follow_free(page);
}

bool PagedBlocks::is_reached(const MovablePage& page, Address place) const noexcept {
  if (page.emptied_at == allocation_count_ || !page.later_work.empty() || may_follow_free(page)) return true;
  if (page.parts.empty()) return place == page.last_place;
  return std::ranges::any_of(page.parts, [&](const BlockPart* part) {
    return part->first_place <= place && place < part->range.end();
  });
}

PagedBlocks::Block* PagedBlocks::find(Address address) noexcept {
  if (table_.empty() || address < table_.begin()->first) return nullptr;
  Block& block = std::prev(table_.upper_bound(address))->second;
  return block.range.contains(address) ? &block : nullptr;
}

Range PagedBlocks::range_around(Address address) noexcept {
  const std::lock_guard lock{table_mutex_};
  const Block* block = find(address);
  return block != nullptr ? block->range : Range{};
}

/// Returns the part that starts with the page around `address`, unless that would leave a sliver.
BlockPart& PagedBlocks::split(Block& block, BlockPart& part, Address address) {
  const std::size_t page_bytes = part.pages.front()->bytes;
  const std::size_t index = (address - part.first_place) / page_bytes;
  if (index < 2 || index + 2 > part.pages.size()) return part;
  const Address start = part.first_place + (index * page_bytes);
  BlockPart rest{between(start, part.range.end()),
                 {part.pages.begin() + static_cast<std::ptrdiff_t>(index), part.pages.end()},
                 start,
                 {.last_use = part.trail.last_use},
                 part.is_pinned,
                 part.is_asleep,
                 part.is_waking,
                 part.is_discarded};
  make_room_for_part(*part.pages.front());
  BlockPart& added = block.parts.emplace(start, std::move(rest)).first->second;
  part.range = between(part.range.address, start);
  part.pages.resize(index);
  for (const auto& page : added.pages) {
    if (page == part.pages.front()) {
      page->parts.push_back(&added);
    } else {
      std::ranges::replace(page->parts, &part, &added);
    }
  }
  return added;
}

void PagedBlocks::name(BlockPart& part, float share, std::uint32_t position) {
  if (std::exchange(part.named_by, call_) != call_) operands_.push_back({&part, share, position});
}

const std::vector<PagedBlocks::Operand>& PagedBlocks::operands_of(const Submission& submission,
                                                                  std::size_t huge_bytes) {
  operands_.clear();
  std::uint32_t position = 0;
  for (const Address word : submission.words) {
    ++position;
    Block* block = find(word);
    if (block == nullptr) continue;
    BlockPart& part = std::prev(block->parts.upper_bound(word))->second;
    name(block->range.bytes >= huge_bytes ? split(*block, part, word) : part, 1, position);
  }
  for (const Range range : submission.ranges) {
    ++position;
    Block* block = find(range.address);
    if (block == nullptr) continue;
    for (auto entry = std::prev(block->parts.upper_bound(range.address));
         entry != block->parts.end() && entry->first < range.end(); ++entry) {
      BlockPart& part = entry->second;
      // To read one result back says nothing of the rest.
      const float share =
          static_cast<float>(overlap_bytes(range, part.range)) / static_cast<float>(part.range.bytes);
      if (share >= 0.25F) name(part, share, position);
    }
  }
  return operands_;
}

std::size_t PagedBlocks::bytes_on_host() const noexcept {
  std::size_t bytes = 0;
  for (const auto& [address, block] : table_) {
    for (const auto& [start, part] : block.parts) bytes += part.is_asleep ? 0 : part.bytes_on_host();
  }
  return bytes;
}

}  // namespace plimsoll::detail
