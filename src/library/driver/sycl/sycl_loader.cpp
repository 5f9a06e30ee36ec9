#include <fmt/format.h>
#include <fmt/ranges.h>

#include <vector>

#include "library/driver/exit_watch.hpp"
#include "library/driver/family.hpp"
#include "library/driver/sycl/sycl_module.hpp"
#include "support/abi/libsycl.hpp"
#include "support/base/error.hpp"
#include "support/os/fork.hpp"

namespace plimsoll::detail {
namespace {

bool is_sycl_inherited() {
  static const Origin origin;
  return origin.is_inherited();
}

/// The driver's module for one ABI of libsycl.
struct SyclModule {
  unsigned abi;
  const Family& family;
};

SyclModule load_sycl(unsigned abi, std::string_view how_to_build, std::string_view what_it_needs,
                     ErrorCode failure) {
  const std::string file = fmt::format("libplimsoll_sycl{}.so", abi);
  auto* start = reinterpret_cast<decltype(&plimsoll_sycl_start)>(
      load_module({file, how_to_build, what_it_needs, failure}, "plimsoll_sycl_start"));
  is_sycl_inherited();  // From here on a fork counts.
  return {abi, *start(is_sycl_inherited)};
}

/// A module of another ABI would call the program's libsycl with objects of the wrong layout.
SyclModule load_sycl_for(const Libsycl& loaded, ErrorCode failure) {
  const std::string cause = "the program has loaded " + loaded.description();
  if (loaded.abi() == 0) fail(failure, "{}, but Plimsoll supports only {}", cause, supported_oneapi);
  return load_sycl(loaded.abi(), cause + ", so build with that release in PLIMSOLL_SYCL_ROOT",
                   cause + ", which must be no older than the release that the module was built with",
                   failure);
}

SyclModule start_sycl() {
  const std::vector<unsigned> built_abis{PLIMSOLL_SYCL_ABIS};
  // Where both the program and this build have SYCL, "auto" must not pass on to the host without a word.
  if (const auto loaded = loaded_libsycl())
    return load_sycl_for(*loaded, built_abis.empty() ? ErrorCode::no_device : ErrorCode::driver_failure);

  constexpr std::string_view how_to_build = "build with icpx on the PATH, or with PLIMSOLL_SYCL_ROOT";
  std::vector<std::string> reasons;
  for (const unsigned abi : built_abis) {
    try {
      return load_sycl(abi, how_to_build, "it needs the DPC++ runtime that it was built for",
                       ErrorCode::no_device);
    } catch (const Error& error) {
      reasons.emplace_back(error.what());
    }
  }
  if (reasons.empty()) fail(ErrorCode::no_device, "this build has no module for SYCL: {}", how_to_build);
  fail(ErrorCode::no_device, "{}", fmt::join(reasons, "; "));
}

/// Needs the process's mutex.
const SyclModule& sycl_module() {
  static const SyclModule module = start_sycl();
  if (is_sycl_inherited()) refuse_inherited("SYCL");
  return module;
}

}  // namespace

unsigned sycl_abi_in_use() {
  const std::lock_guard lock{process_mutex()};
  return sycl_module().abi;
}

void list_sycl_devices(DeviceList& list) {
  const std::lock_guard lock{process_mutex()};
  sycl_module().family.list(list);
}

std::shared_ptr<Driver> open_sycl_device(unsigned index, bool map_pages) {
  const std::lock_guard lock{process_mutex()};
  return sycl_module().family.open(index, map_pages);
}

QueueLocation locate_sycl_queue(void* queue) {
  const std::lock_guard lock{process_mutex()};
  return sycl_module().family.locate(queue);
}

}  // namespace plimsoll::detail
