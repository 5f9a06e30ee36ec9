#include "support/os/module.hpp"

#include <filesystem>

#include "support/base/error.hpp"
#include "support/os/library.hpp"

namespace plimsoll::detail {

std::string find_module(const Module& module) {
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::canonical(os::own_binary_path(), error).parent_path();
  if (error) fail(module.failure, "the folder of {} is unknown: {}", module.file, error.message());
  // These lead there from the library, from an installed program, and from a program in the build folder.
  for (const char* libraries : {".", PLIMSOLL_LIBRARIES_FROM_PROGRAMS, "../lib"}) {
    const std::filesystem::path path = folder / libraries / "plimsoll" / module.file;
    if (std::filesystem::exists(path, error)) return path.lexically_normal();
  }
  fail(module.failure, "plimsoll/{} is not among Plimsoll's libraries: {}", module.file, module.how_to_build);
}

void* load_module(const Module& module, const char* function) {
  const std::string path = find_module(module);
  os::LoadFailure failure;
  const auto library = os::Library::load(path, failure);
  if (!library) {
    const bool is_too_old = failure.reason.find("libstdc++") != std::string::npos;
    fail(module.failure, "{} cannot be loaded ({}): {}", module.file, failure.reason,
         is_too_old ? "name its runtime's own libstdc++.so.6 in LD_PRELOAD" : module.what_it_needs);
  }
  auto* version = library.find<decltype(plimsoll_module_version)>("plimsoll_module_version");
  void* found = library.find(function);
  if (version == nullptr || found == nullptr || std::string_view{version()} != PLIMSOLL_VERSION) {
    fail(module.failure, "{} is of version {}, and Plimsoll of {}: install both from one build", path,
         version != nullptr ? version() : "unknown", PLIMSOLL_VERSION);
  }
  return found;
}

}  // namespace plimsoll::detail
