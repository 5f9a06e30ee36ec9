#include "library/driver/pages.hpp"

#include "support/base/error.hpp"
#include "support/base/scope_exit.hpp"

namespace plimsoll::detail {

Address Pages::reserve_addresses(std::size_t bytes, std::size_t alignment) {
  const Range range{take_addresses(bytes, alignment), bytes};
  ScopeExit undo{[&] { return_addresses(range); }};
  owner_.allocations().add({.range = range, .holds_pages = true});
  undo.dismiss();
  return range.address;
}

void Pages::free_addresses(Range range) noexcept {
  owner_.allocations().remove(range.address);
  return_addresses(range);
}

IpcHandle Pages::export_pages(Range /*range*/) {
  fail(ErrorCode::unsupported, "{} cannot export mapped pages: allocate the block as MemoryKind::shareable",
       owner_.info().name);
}

}  // namespace plimsoll::detail
