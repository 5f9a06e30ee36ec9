#include "library/residency/page_pool.hpp"

#include <bit>

#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"
#include "support/trace/tracer_link.hpp"

namespace plimsoll::detail {

PagePool::PagePool(Driver& driver, HeapGroup& group, PageKind kind,
                   std::function<std::size_t()> outer_room_bytes)
    : pages_{*driver.pages()},  // NOLINT(clang-analyzer-core.NullDereference): a pager needs pages.
      alignment_{driver.info().page_bytes},
      group_{group},
      kind_{kind},
      outer_room_bytes_{std::move(outer_room_bytes)},
      charge_{group.account(), BudgetCharge::Purpose::pages} {}

PagePool::~PagePool() {
  while (!all_.empty()) release(all_.begin()->second);
}

std::size_t PagePool::room_bytes() const {
  const auto balance = account().balance();
  return std::min(excess(balance.budget_bytes, balance.held_bytes), outer_room_bytes_());
}

std::size_t PagePool::stock(std::size_t bytes, std::size_t count) noexcept {
  std::size_t stocked = 0;
  attempt([&] {
    const std::vector<PageMemory*>& spares = spares_[bytes];
    for (stocked = spares.size(); stocked < count; stocked = spares.size()) {
      if (!add_spare(bytes) && !release_spare_unless(bytes)) break;
    }
  });
  return stocked;
}

bool PagePool::add_spare(std::size_t bytes) {
  if (room_bytes() < bytes) return false;
  spares_[bytes].reserve(std::bit_ceil(all_.size() + 1));
  {
    // A heap counts on the room that it has found for as long as it holds this mutex.
    const std::lock_guard lock{group_.mutex()};
    if (!charge_.try_add(bytes)) return false;
  }
  ScopeExit refund{[&] { charge_.refund(bytes); }};
  const HeapCall own;
  PageHandle handle = 0;
  if (!attempt([&] { handle = pages_.create_page(bytes, kind_); })) return false;
  ScopeExit undo{[&] { pages_.release_page(handle, bytes); }};
  PageMemory& memory = all_[handle] = {handle, bytes, kind_.location == PageKind::Location::host};
  undo.dismiss();
  refund.dismiss();
  held_bytes_ += bytes;
  account().note_peak();
  keep(memory);
  return true;
}

PageMemory* PagePool::take(std::size_t bytes) noexcept {
  const auto spares = spares_.find(bytes);
  if (spares == spares_.end() || spares->second.empty()) return nullptr;
  PageMemory* memory = spares->second.back();
  spares->second.pop_back();
  spare_bytes_ -= bytes;
  return memory;
}

void PagePool::keep(PageMemory& memory) noexcept {
  spares_.find(memory.bytes)->second.push_back(&memory);
  spare_bytes_ += memory.bytes;
}

void PagePool::release(PageMemory& memory) noexcept {
  const HeapCall own;
  const PageMemory page = all_.extract(memory.handle).mapped();
  if (page.copy_address != 0) {
    pages_.unmap({page.copy_address, page.bytes});
    pages_.free_addresses({page.copy_address, page.bytes});
  }
  pages_.release_page(page.handle, page.bytes);
  held_bytes_ -= page.bytes;
  charge_.refund(page.bytes);
}

bool PagePool::release_spare_unless(std::size_t kept_size_bytes) noexcept {
  for (const auto& [bytes, spares] : spares_) {
    if (bytes == kept_size_bytes || spares.empty()) continue;
    release(*take(bytes));
    return true;
  }
  return false;
}

std::size_t PagePool::release_spares(std::size_t bytes) noexcept {
  const std::size_t held_before = held_bytes_;
  while (held_before - held_bytes_ < bytes && release_spare_unless(0)) continue;
  return held_before - held_bytes_;
}

void PagePool::map_for_copies(PageMemory& memory) {
  if (memory.copy_address != 0) return;
  const HeapCall own;
  const Range place{pages_.reserve_addresses(memory.bytes, alignment_), memory.bytes};
  ScopeExit free{[&] { pages_.free_addresses(place); }};
  pages_.map(place, memory.handle);
  ScopeExit unmap{[&] { pages_.unmap(place); }};
  pages_.grant_access(place);
  unmap.dismiss();
  free.dismiss();
  memory.copy_address = place.address;
}

}  // namespace plimsoll::detail
