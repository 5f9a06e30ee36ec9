#include "support/os/module.hpp"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <climits>
#include <filesystem>
#include <memory>

#include "support/base/error.hpp"

namespace plimsoll::detail {
namespace {

namespace fs = std::filesystem;

using Library = std::unique_ptr<void, decltype([](void* library) { dlclose(library); })>;

/// The library or program that this code is linked into.
fs::path own_binary() {
  static const char landmark = 0;
  Dl_info symbol{};
  link_map* binary = nullptr;
  dladdr1(&landmark, &symbol, reinterpret_cast<void**>(&binary), RTLD_DL_LINKMAP);
  if (binary == nullptr || *binary->l_name == '\0') return "/proc/self/exe";
  // The name may be relative to a working directory that the program has since left.
  const Library library{dlopen(binary->l_name, RTLD_LAZY | RTLD_NOLOAD)};
  std::array<char, PATH_MAX> folder{};
  if (!library || dlinfo(library.get(), RTLD_DI_ORIGIN, folder.data()) != 0) return binary->l_name;
  return folder.data() / fs::path{binary->l_name}.filename();
}

}  // namespace

std::string find_module(const Module& module) {
  std::error_code error;
  const fs::path folder = fs::canonical(own_binary(), error).parent_path();
  if (error) fail(module.failure, "the folder of {} is unknown: {}", module.file, error.message());
  // As seen from the library, from an installed program, and from a program in the build folder.
  for (const char* libraries : {".", PLIMSOLL_LIBRARIES_FROM_PROGRAMS, "../lib"}) {
    const fs::path path = folder / libraries / "plimsoll" / module.file;
    if (fs::exists(path, error)) return path.lexically_normal();
  }
  fail(module.failure, "plimsoll/{} is not among Plimsoll's libraries: {}", module.file, module.how_to_build);
}

void* load_module(const Module& module, const char* function) {
  const std::string path = find_module(module);
  // It stays mapped in any case: vendors' runtimes start threads.
  const Library library{dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)};
  if (!library) {
    const std::string_view reason = dlerror();
    const bool is_too_old = reason.find("libstdc++") != std::string_view::npos;
    fail(module.failure, "{} cannot be loaded ({}): {}", module.file, reason,
         is_too_old ? "name its runtime's own libstdc++.so.6 in LD_PRELOAD" : module.what_it_needs);
  }
  auto* version =
      reinterpret_cast<decltype(&plimsoll_module_version)>(dlsym(library.get(), "plimsoll_module_version"));
  void* found = dlsym(library.get(), function);
  if (version == nullptr || found == nullptr || std::string_view{version()} != PLIMSOLL_VERSION) {
    fail(module.failure, "{} is of version {}, and Plimsoll of {}: install both from one build", path,
         version != nullptr ? version() : "unknown", PLIMSOLL_VERSION);
  }
  return found;
}

}  // namespace plimsoll::detail
