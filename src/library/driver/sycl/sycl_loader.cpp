#include "library/driver/exit_watch.hpp"
#include "library/driver/family.hpp"
#include "library/driver/sycl/sycl_module.hpp"
#include "support/base/error.hpp"
#include "support/os/fork.hpp"

namespace plimsoll::detail {
namespace {

bool is_sycl_inherited() {
  static const Origin origin;
  return origin.is_inherited();
}

const Family& start_sycl() {
  constexpr Module module{"libplimsoll_sycl.so", "build with icpx on the PATH, or with PLIMSOLL_SYCL_ROOT",
                          "it needs the DPC++ runtime that it was built for", ErrorCode::no_device};
  auto* start = reinterpret_cast<decltype(&plimsoll_sycl_start)>(load_module(module, "plimsoll_sycl_start"));
  is_sycl_inherited();  // From here on a fork counts.
  return *start(is_sycl_inherited);
}

/// Needs the process's mutex.
const Family& sycl_module() {
  static const Family& family = start_sycl();
  if (is_sycl_inherited()) refuse_inherited("SYCL");
  return family;
}

}  // namespace

void list_sycl_devices(DeviceList& list) {
  const std::lock_guard lock{process_mutex()};
  sycl_module().list(list);
}

std::shared_ptr<Driver> open_sycl_device(unsigned index, bool map_pages) {
  const std::lock_guard lock{process_mutex()};
  return sycl_module().open(index, map_pages);
}

QueueLocation locate_sycl_queue(void* queue) {
  const std::lock_guard lock{process_mutex()};
  return sycl_module().locate(queue);
}

}  // namespace plimsoll::detail
