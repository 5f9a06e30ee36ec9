// Which of the vendors' libraries the process has loaded.

#include <link.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "support/base/error.hpp"
#include "tracer/sampler.hpp"
#include "tracer/tracer.hpp"

namespace plimsoll::inject {
namespace {

constexpr std::array runtime_names{"libcuda.",     "libOpenCL.",    "libsycl.",
                                   "libamdhip64.", "libze_loader.", "libhsa-runtime"};
constexpr std::array vendor_library_names{
    "libcudart",  "libcublas", "libcufft",         "libcusparse", "libcusolver", "libcudnn.",
    "libcurand",  "libnccl",   "libnvidia-opencl", "libpocl",     "libintelocl", "libigdrcl",
    "libRusticl", "libamdocl", "libur_adapter",    "libmkl_sycl", "libclFFT",    "libclblast",
    "librocblas", "librocfft", "libplimsoll."};

bool is_named(std::string_view path, const auto& names) {
  const std::string_view file = path.substr(path.rfind('/') + 1);
  return std::ranges::any_of(names, [&](std::string_view name) { return file.starts_with(name); });
}

/// Nothing if no library was loaded since `loads` was set. The loader's lock is held meanwhile, so this only
/// copies.
std::vector<std::string> loaded_paths(unsigned long long& loads) {
  struct Search {
    unsigned long long& loads;
    std::vector<std::string> paths{};
  } search{loads};
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t, void* data) {
        auto& [known_loads, paths] = *static_cast<Search*>(data);
        if (paths.empty() && std::exchange(known_loads, library->dlpi_adds) == library->dlpi_adds) return 1;
        return detail::attempt([&, &found = paths] { found.emplace_back(library->dlpi_name); }) ? 0 : 1;
      },
      &search);
  return std::move(search.paths);
}

}  // namespace

void record_new_libraries() {
  static std::mutex mutex;
  static unsigned long long loads = 0;
  static auto* const recorded = new std::set<std::string>;
  const std::lock_guard lock{mutex};
  for (const std::string& path : loaded_paths(loads)) {
    const bool is_of_interest = is_named(path, runtime_names) || is_named(path, vendor_library_names);
    if (!is_of_interest || !recorded->insert(path).second) continue;
    // The file behind the links has the full version in its name.
    std::array<char, PATH_MAX> real{};
    record_fact("library", realpath(path.c_str(), real.data()) != nullptr ? real.data() : path);
  }
}

bool has_gpu_runtime() noexcept {
  const auto is_runtime = [](dl_phdr_info* library, std::size_t, void*) {
    return is_named(library->dlpi_name, runtime_names) ? 1 : 0;
  };
  return dl_iterate_phdr(is_runtime, nullptr) != 0;
}

}  // namespace plimsoll::inject
