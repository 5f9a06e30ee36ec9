#include "support/os/library.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>

#include <array>
#include <climits>
#include <filesystem>

namespace plimsoll::detail::os {
namespace {

void* without_error(void* result) noexcept {
  if (result == nullptr) dlerror();
  return result;
}

void* handle_if_loaded(const char* name) noexcept {
  return without_error(dlopen(name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE));
}

}  // namespace

Library::Library(void* handle) noexcept : handle_{handle} {}

Library Library::load(const std::string& name, LoadFailure& failure, Binding binding) {
  const Library library{
      dlopen(name.c_str(), (binding == Binding::at_once ? RTLD_NOW : RTLD_LAZY) | RTLD_LOCAL)};
  if (library) return library;
  failure.reason = dlerror();
  // The message is translated, but it always starts with the file that failed. That is the bare name only if
  // the search found nothing.
  std::error_code ignored;
  failure.is_installed = name.find('/') != std::string::npos ? std::filesystem::exists(name, ignored)
                                                             : !failure.reason.starts_with(name + ":");
  return library;
}

Library Library::if_loaded(const char* name) noexcept { return Library{handle_if_loaded(name)}; }

std::string Library::path() const {
  const link_map* loaded = nullptr;
  const bool is_known =
      handle_ != nullptr && dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) == 0;
  return is_known ? loaded->l_name : "";
}

void* Library::find_address(const char* name) const noexcept {
  return handle_ != nullptr ? without_error(dlsym(handle_, name)) : nullptr;
}

void* find_global_symbol(const char* name) noexcept { return without_error(dlsym(RTLD_DEFAULT, name)); }

std::optional<Binary> binary_at(const void* address) {
  Dl_info found{};
  if (dladdr(address, &found) == 0) return std::nullopt;
  return Binary{found.dli_fname, address_of(found.dli_fbase)};
}

std::string own_binary_path() {
  static const char own_byte = 0;
  Dl_info symbol{};
  link_map* binary = nullptr;
  dladdr1(&own_byte, &symbol, reinterpret_cast<void**>(&binary), RTLD_DL_LINKMAP);
  if (binary == nullptr) return "/proc/self/exe";
  // If the program was named as an argument of the loader, the kernel takes the loader for the program.
  if (*binary->l_name == '\0') return getauxval(AT_BASE) == 0 ? symbol.dli_fname : "/proc/self/exe";
  void* const handle = handle_if_loaded(binary->l_name);
  std::array<char, PATH_MAX> folder{};
  if (handle == nullptr || dlinfo(handle, RTLD_DI_ORIGIN, folder.data()) != 0) return binary->l_name;
  return folder.data() / std::filesystem::path{binary->l_name}.filename();
}

}  // namespace plimsoll::detail::os
