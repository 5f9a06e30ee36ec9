#include <plimsoll/blocking.hpp>

#include "base/report_failure.hpp"
#include "device/access.hpp"

namespace plimsoll::detail {

void* allocate_ready(const Device& device, std::size_t bytes, const AllocateOptions& options) {
  return pointer_to(Access::core(device).allocate_at_once(bytes, options));
}

void deallocate_blocking(const Device& device, void* pointer) noexcept {
  if (pointer == nullptr) return;
  report_failure([&] {
    DeviceCore& core = Access::core(device);
    if (core.is_inherited()) return;
    // A device that has failed runs nothing more.
    attempt([&] { core.driver().wait_for_all_work(); });
    core.deallocate_after(address_of(pointer), Marks{});
  });
}

}  // namespace plimsoll::detail
