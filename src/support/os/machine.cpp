#include "support/os/machine.hpp"

#include <gnu/libc-version.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <fstream>
#include <plimsoll/error.hpp>

#include "support/base/text.hpp"

namespace plimsoll::detail::os {
namespace {

/// Returns what follows `name` and `sign` on a line of a system file, without quotes.
std::string system_value(const char* path, std::string_view name, char sign) {
  std::ifstream file{path};
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(name)) continue;
    std::erase(line, '"');
    return std::string{trimmed(std::string_view{line}.substr(line.find(sign) + 1))};
  }
  return "unknown";
}

utsname system_names() noexcept {
  utsname names{};
  uname(&names);
  return names;
}

std::size_t configured(int name) noexcept { return static_cast<std::size_t>(sysconf(name)); }

}  // namespace

std::size_t page_bytes() noexcept { return configured(_SC_PAGESIZE); }
std::size_t total_memory_bytes() noexcept { return configured(_SC_PHYS_PAGES) * page_bytes(); }
std::size_t free_memory_bytes() noexcept { return configured(_SC_AVPHYS_PAGES) * page_bytes(); }

std::size_t available_memory_bytes() {
  const std::string value = system_value("/proc/meminfo", "MemAvailable", ':');
  if (const auto kib = to_unsigned(value.substr(0, value.find(' ')))) return *kib * 1024;
  throw Error{ErrorCode::driver_failure, "/proc/meminfo does not give MemAvailable"};
}

std::string host_name() { return system_names().nodename; }

std::string machine_id() {
  std::string boot;
  return std::ifstream{"/proc/sys/kernel/random/boot_id"} >> boot ? boot : host_name();
}

std::string describe_system() {
  const utsname names = system_names();
  return system_value("/etc/os-release", "PRETTY_NAME", '=') + ", " + names.sysname + " " + names.release +
         " " + names.machine + ", glibc " + gnu_get_libc_version();
}

std::string describe_processor() {
  return system_value("/proc/cpuinfo", "model name", ':') + ", " +
         std::to_string(configured(_SC_NPROCESSORS_ONLN)) + " threads";
}

}  // namespace plimsoll::detail::os
