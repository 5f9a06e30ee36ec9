#include "library/driver/sycl/module/sycl_pages.hpp"

#include <numeric>
#include <sycl/ext/oneapi/virtual_mem/virtual_mem.hpp>

#include "library/driver/sycl/module/sycl_runtime.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {
namespace {

namespace vmm = sycl::ext::oneapi::experimental;

/// What a PageHandle points to.
using SyclPage = std::shared_ptr<vmm::physical_mem>;

SyclPage* page_behind(PageHandle page) noexcept { return static_cast<SyclPage*>(pointer_to(page)); }

}  // namespace

std::size_t SyclPages::granularity_bytes(const SyclPlace& place) {
  // Pages follow the device's figure, and addresses the context's.
  return sycl_runtime::checked("find the page size", [&] {
    return std::lcm(vmm::get_mem_granularity(place.device, place.context),
                    vmm::get_mem_granularity(place.context));
  });
}

Address SyclPages::reserve(std::size_t bytes, std::size_t alignment) {
  return sycl_runtime::checked("reserve addresses", [&] {
    const Range whole{vmm::reserve_virtual_mem(bytes + alignment, place_->context), bytes + alignment};
    ScopeExit undo{[&] {
      sycl_runtime::quietly([&] { vmm::free_virtual_mem(whole.address, whole.bytes, place_->context); });
    }};
    const Address start = round_up(whole.address, alignment);
    const std::lock_guard lock{mutex_};
    reservations_.emplace(start, whole);
    undo.dismiss();
    return start;
  });
}

void SyclPages::unreserve(Address start) noexcept {
  sycl_runtime::quietly([&] {
    const std::lock_guard lock{mutex_};
    if (const auto entry = reservations_.extract(start)) {
      vmm::free_virtual_mem(entry.mapped().address, entry.mapped().bytes, place_->context);
    }
  });
}

PageHandle SyclPages::create(std::size_t bytes) {
  return sycl_runtime::checked("create a page", [&] {
    return address_of(
        new SyclPage{sycl_runtime::own<vmm::physical_mem>(place_->device, place_->context, bytes)});
  });
}

void SyclPages::release(PageHandle page) noexcept { delete page_behind(page); }

void SyclPages::map(Range range, PageHandle page) {
  sycl_runtime::checked("map a page", [&] {
    const SyclPage& memory = *page_behind(page);
    const std::lock_guard lock{mutex_};
    mappings_.try_emplace(range.address, range.bytes, memory);
    ScopeExit undo{[&] { mappings_.erase(range.address); }};
    memory->map(range.address, range.bytes, vmm::address_access_mode::read_write);
    undo.dismiss();
  });
}

void SyclPages::unmap(Range range) noexcept {
  if (sycl_runtime::is_gone()) return;
  const std::lock_guard lock{mutex_};
  auto mapping = mappings_.lower_bound(range.address);
  for (; mapping != mappings_.end() && range.contains(mapping->first); mapping = mappings_.erase(mapping)) {
    attempt([&] { vmm::unmap(pointer_to(mapping->first), mapping->second.first, place_->context); });
  }
}

}  // namespace plimsoll::detail
