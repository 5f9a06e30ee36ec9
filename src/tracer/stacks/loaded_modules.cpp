#include "tracer/stacks/loaded_modules.hpp"

#include <dlfcn.h>
#include <sys/auxv.h>

#include <algorithm>
#include <atomic>
#include <fstream>

#include "support/base/text.hpp"
#include "support/os/build_id.hpp"

namespace plimsoll::inject {
namespace {

constinit std::atomic<std::uint64_t> loader_epochs{0};

/// The kernel's name for the file at an address, which holds wherever the working directory has moved.
std::string mapped_file_at(Address address) {
  std::ifstream maps{"/proc/self/maps"};
  for (std::string line; std::getline(maps, line);) {
    const std::string_view range = std::string_view{line}.substr(0, line.find(' '));
    if (detail::to_unsigned(range.substr(range.find('-') + 1), 16).value_or(0) <= address) continue;
    return line.substr(std::min(line.find('/'), line.size()));
  }
  return {};
}

}  // namespace

std::string LoadedModule::describe() const {
  std::string build_id;
  std::string path = *name == '/' ? name : "";
  for (const ElfW(Phdr) & segment : segments) {
    const Address start = bias + segment.p_vaddr;
    if (segment.p_type == PT_LOAD && path.empty()) path = mapped_file_at(start);
    if (segment.p_type == PT_NOTE && build_id.empty()) {
      build_id = detail::build_id_in({static_cast<const char*>(detail::pointer_to(start)), segment.p_filesz},
                                     segment.p_align);
    }
  }
  return build_id + '\t' + (path.empty() ? name : path);
}

#if __GLIBC_PREREQ(2, 35)

std::optional<LoadedModule> module_at(Address address) noexcept {
  dl_find_object found;
  if (_dl_find_object(detail::pointer_to(address), &found) != 0) return std::nullopt;
  LoadedModule module{found.dlfo_link_map->l_addr, found.dlfo_link_map->l_name, {}};
  const auto table_at = [](Address table, std::size_t count) {
    return std::span{static_cast<const ElfW(Phdr)*>(detail::pointer_to(table)), count};
  };
  // The program's mapping may have holes, and then this one need not start with its header.
  if (*module.name == '\0') {
    module.segments = table_at(getauxval(AT_PHDR), getauxval(AT_PHNUM));
    return module;
  }
  const Address start = detail::address_of(found.dlfo_map_start);
  const auto header = peek<ElfW(Ehdr)>(start);
  // patchelf may move the table to the end of the file, where offsets and addresses differ.
  constexpr std::size_t least_page_bytes = 4096;
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_phoff < least_page_bytes) {
    module.segments = table_at(start + header.e_phoff, header.e_phnum);
  }
  return module;
}

#else

std::optional<LoadedModule> module_at(Address address) noexcept {
  std::pair<Address, std::optional<LoadedModule> > search{address, std::nullopt};
  const auto visit = [](dl_phdr_info* info, std::size_t, void* state) {
    auto& [wanted, found] = *static_cast<decltype(search)*>(state);
    const LoadedModule module{info->dlpi_addr, info->dlpi_name, {info->dlpi_phdr, info->dlpi_phnum}};
    for (const ElfW(Phdr) & segment : module.segments) {
      if (segment.p_type == PT_LOAD && wanted - module.bias - segment.p_vaddr < segment.p_memsz)
        found = module;
    }
    return found ? 1 : 0;
  };
  dl_iterate_phdr(visit, &search);
  return search.second;
}

#endif

std::uint64_t loader_epoch() noexcept { return loader_epochs.load(std::memory_order_acquire); }

}  // namespace plimsoll::inject

/// Asking the loader what it has unloaded would take its lock for each stack. A thread that holds that lock
/// may be waiting for this one, as for Python's GIL in a callback of dl_iterate_phdr.
extern "C" [[gnu::visibility("default")]] int dlclose(void* handle) noexcept {
  using Close = int (*)(void*);
  // Not a guarded static: its guard and the loader's lock could be taken in either order.
  static constinit std::atomic<Close> next{nullptr};
  if (next == nullptr) next = reinterpret_cast<Close>(dlsym(RTLD_NEXT, "dlclose"));
  const int result = next.load()(handle);
  ++plimsoll::inject::loader_epochs;
  return result;
}
