#include "tracer/memory/block_table.hpp"

#include <algorithm>

namespace plimsoll::tracer {
namespace {

using State = TracedBlock::State;

BlockTable::Name own_name_of(const TracedBlock& block) noexcept { return {block.name_kind, block.address}; }

}  // namespace

void BlockTable::add(TracedBlock& block) {
  const Name name = own_name_of(block);
  SharedBlock added;
  if (block.name_kind == NameKind::page) {
    added = {new TracedBlock{std::move(block)}, [this](TracedBlock* page) {
               record_free(*page);  // Nothing else refers to the page, so this needs no lock.
               delete page;
             }};
    // The trace cannot use the handle, which the driver may issue again while the page is still mapped.
    added->address = detail::address_of(added.get());
  } else {
    added = std::make_shared<TracedBlock>(std::move(block));
  }
  Event allocation = added->request_event(Event::Kind::allocate);
  const bool is_recorded = added->is_recorded;
  {
    const std::lock_guard lock{mutex_};
    added->id = ++last_id_;
    const auto [entry, is_new] = entries_.try_emplace(name);
    // The name has come back before the thread that freed it, or its block has ended out of sight.
    if (!is_new && name == own_name_of(*entry->second.block)) record_free(*entry->second.block);
    entry->second = {std::move(added)};
  }
  if (is_recorded) record_here(std::move(allocation));
}

BlockTable::Entry BlockTable::find(Name name) noexcept {
  const std::lock_guard lock{mutex_};
  const auto entry = entries_.find(name);
  return entry != entries_.end() ? entry->second : Entry{};
}

SharedBlock BlockTable::containing(Name inner) noexcept {
  const std::lock_guard lock{mutex_};
  for (auto entry = entries_.upper_bound(inner); entry != entries_.begin();) {
    const auto& [name, found] = *--entry;
    // The bytes of a block that another thread is freeing may be part of a new block already.
    if (found.block->state == State::being_freed) continue;
    return name.first == inner.first && inner.second - name.second < found.block->bytes ? found.block
                                                                                        : nullptr;
  }
  return nullptr;
}

bool BlockTable::has_block_of(const detail::RunHeap* heap) noexcept {
  const std::lock_guard lock{mutex_};
  return std::ranges::any_of(entries_, [&](const auto& entry) { return entry.second.block->heap == heap; });
}

SharedBlock BlockTable::begin_free(Name name, std::uint64_t stream) noexcept {
  const std::lock_guard lock{mutex_};
  const auto entry = entries_.find(name);
  if (entry == entries_.end() || entry->second.block->state != State::live) return nullptr;
  entry->second.block->state = State::being_freed;
  entry->second.block->stream = stream;
  return entry->second.block;
}

void BlockTable::end_free(const SharedBlock& block, bool is_freed) noexcept {
  if (!block) return;
  const std::lock_guard lock{mutex_};
  // Its name may be another block's already.
  if (block->state != State::being_freed) return;
  block->state = State::live;
  if (is_freed) erase(entries_.find(own_name_of(*block)));
}

SharedBlock BlockTable::remove(Name name) noexcept {
  const std::lock_guard lock{mutex_};
  const auto entry = entries_.find(name);
  return entry != entries_.end() && name == own_name_of(*entry->second.block) ? erase(entry) : nullptr;
}

std::vector<SharedBlock> BlockTable::remove_all(const void* context) {
  std::vector<SharedBlock> removed;
  const std::lock_guard lock{mutex_};
  std::erase_if(entries_, [&](const auto& entry) {
    if (entry.second.block->context != context) return false;
    record_free(*removed.emplace_back(entry.second.block), true);
    return true;
  });
  return removed;
}

void BlockTable::add_part(const void* part, const void* whole, std::size_t offset) {
  const std::lock_guard lock{mutex_};
  erase(entries_.find(object_name(part)));
  // `whole` may itself be a part.
  const auto outer = entries_.find(object_name(whole));
  if (outer == entries_.end() || outer->second.block->state == State::freed) return;
  entries_.emplace(object_name(part), Entry{outer->second.block, outer->second.offset + offset});
  ++entries_.at(own_name_of(*outer->second.block)).references;
}

void BlockTable::retain_object(const void* object) noexcept {
  const std::lock_guard lock{mutex_};
  if (const auto entry = entries_.find(object_name(object)); entry != entries_.end())
    ++entry->second.references;
}

void* BlockTable::release_object(const void* object) noexcept {
  const std::lock_guard lock{mutex_};
  const auto is_last_reference = [&](Entries::iterator entry) {
    if (entry == entries_.end() || entry->second.references == 0) return false;
    return --entry->second.references == 0;
  };
  const auto entry = entries_.find(object_name(object));
  if (!is_last_reference(entry)) return nullptr;
  const SharedBlock whole = entry->second.block;
  if (entry->first != own_name_of(*whole)) {
    entries_.erase(entry);
    if (whole->state == State::freed || !is_last_reference(entries_.find(own_name_of(*whole))))
      return nullptr;
  }
  return detail::pointer_to(whole->address);
}

void BlockTable::mark_released(Name name) noexcept {
  const std::lock_guard lock{mutex_};
  const auto entry = entries_.find(name);
  if (entry == entries_.end() || entry->second.block->state != State::live) return;
  TracedBlock& block = *entry->second.block;
  block.state = State::released;
  ++released_count_;
  if (!block.is_recorded) return;
  record({.kind = Event::Kind::release,
          .device = block.device.number,
          .address = block.address,
          .bytes = block.bytes});
}

void BlockTable::add_page_reference(Name name, SharedBlock page) {
  if (!page) return;
  const std::lock_guard lock{mutex_};
  Entry& entry = entries_[name];
  entry.references = entry.block == page ? entry.references + 1 : 1;
  entry.block = std::move(page);
}

void BlockTable::drop_page_references(NameKind kind, detail::Range names, const std::function<bool()>& call) {
  // The names go first, as the driver may issue them again at once. The pages stay charged until it has them.
  std::vector<std::pair<Name, SharedBlock>> dropped;
  {
    const std::lock_guard lock{mutex_};
    auto entry = entries_.lower_bound({kind, names.address});
    while (entry != entries_.end() && entry->first.first == kind && names.contains(entry->first.second)) {
      dropped.emplace_back(entry->first, entry->second.block);
      entry = --entry->second.references == 0 ? entries_.erase(entry) : std::next(entry);
    }
  }
  if (call()) return;
  for (const auto& [name, page] : dropped) add_page_reference(name, page);
}

void BlockTable::drop_pages_of(const detail::RunHeap* heap,
                               const std::function<bool(Name, const TracedBlock&)>& give_back) {
  const std::lock_guard lock{mutex_};
  for (auto each = entries_.begin(); each != entries_.end();) {
    auto& [name, entry] = *each;
    while (entry.block->page_of_heap == heap && entry.references != 0 && give_back(name, *entry.block))
      --entry.references;
    each = entry.references == 0 ? entries_.erase(each) : std::next(each);
  }
}

SharedBlock BlockTable::erase(Entries::iterator entry) noexcept {
  if (entry == entries_.end()) return nullptr;
  SharedBlock block = std::move(entry->second.block);
  if (entry->first == own_name_of(*block)) record_free(*block);
  entries_.erase(entry);
  return block;
}

void BlockTable::record_free(TracedBlock& block, bool goes_with_context) noexcept {
  const State before = std::exchange(block.state, State::freed);
  if (before == State::released) --released_count_;
  if (before == State::freed || !block.is_recorded) return;
  record({.kind = Event::Kind::free,
          .device = block.device.number,
          .stream = block.stream,
          .address = block.address,
          .bytes = block.bytes,
          .count = goes_with_context ? 1U : 0U});
}

}  // namespace plimsoll::tracer
