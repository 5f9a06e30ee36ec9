#include "driver/sycl/sycl_loader.hpp"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <climits>
#include <filesystem>

#include "base/error.hpp"
#include "base/process.hpp"
#include "driver/lifetime.hpp"
#include "driver/sycl/sycl_module.hpp"

namespace plimsoll::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view module_name = "plimsoll/libplimsoll_sycl.so";

using Library = std::unique_ptr<void, decltype([](void* library) { dlclose(library); })>;

bool is_sycl_inherited() {
  static const Origin origin;
  return origin.is_inherited();
}

/// The library or program that this code is linked into.
fs::path own_binary() {
  Dl_info symbol{};
  link_map* binary = nullptr;
  dladdr1(module_name.data(), &symbol, reinterpret_cast<void**>(&binary), RTLD_DL_LINKMAP);
  if (binary == nullptr || *binary->l_name == '\0') return "/proc/self/exe";
  // The name may be relative to a working directory that the program has since left.
  const Library library{dlopen(binary->l_name, RTLD_LAZY | RTLD_NOLOAD)};
  std::array<char, PATH_MAX> folder{};
  if (!library || dlinfo(library.get(), RTLD_DI_ORIGIN, folder.data()) != 0) return binary->l_name;
  return folder.data() / fs::path{binary->l_name}.filename();
}

fs::path find_module() {
  std::error_code error;
  const fs::path folder = fs::canonical(own_binary(), error).parent_path();
  if (error) fail(ErrorCode::no_device, "the folder of the SYCL module is unknown: {}", error.message());
  // As seen from the library, from an installed program, and from a program in the build folder.
  for (const char* libraries : {".", PLIMSOLL_LIBRARIES_FROM_PROGRAMS, "../lib"}) {
    const fs::path path = folder / libraries / module_name;
    if (fs::exists(path, error)) return path.lexically_normal();
  }
  fail(ErrorCode::no_device,
       "{} is not among Plimsoll's libraries: build with icpx on the PATH, or with PLIMSOLL_SYCL_ROOT",
       module_name);
}

const Family& load_module() {
  const std::string path = find_module();
  // It stays mapped in any case: the runtime starts threads.
  const Library module{dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)};
  if (!module) {
    const std::string_view reason = dlerror();
    const bool is_too_old = reason.find("libstdc++") != std::string_view::npos;
    fail(ErrorCode::no_device, "the SYCL module cannot be loaded ({}): {}", reason,
         is_too_old ? "name the SYCL runtime's own libstdc++.so.6 in LD_PRELOAD"
                    : "it needs the DPC++ runtime that it was built for");
  }
  auto* version =
      reinterpret_cast<decltype(&plimsoll_sycl_version)>(dlsym(module.get(), "plimsoll_sycl_version"));
  auto* start = reinterpret_cast<decltype(&plimsoll_sycl_start)>(dlsym(module.get(), "plimsoll_sycl_start"));
  if (version == nullptr || start == nullptr || std::string_view{version()} != PLIMSOLL_VERSION) {
    fail(ErrorCode::no_device, "{} is of version {}, and Plimsoll of {}: install both from one build", path,
         version != nullptr ? version() : "unknown", PLIMSOLL_VERSION);
  }
  is_sycl_inherited();  // From here on a fork counts.
  return *start(is_sycl_inherited);
}

/// Needs the process's mutex.
const Family& sycl_module() {
  static const Family& family = load_module();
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

QueueHome home_of_sycl_queue(void* queue) {
  const std::lock_guard lock{process_mutex()};
  return sycl_module().home_of(queue);
}

}  // namespace plimsoll::detail
