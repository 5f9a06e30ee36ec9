// Which of the vendors' libraries the process has loaded.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <filesystem>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "support/abi/libsycl.hpp"
#include "support/base/error.hpp"
#include "support/os/loaded_binaries.hpp"
#include "tracer/record/sampler.hpp"

namespace plimsoll::tracer {
namespace {

constexpr std::array runtime_names{"libcuda.",     "libOpenCL.",    "libsycl.",      "libsycl-preview.",
                                   "libamdhip64.", "libze_loader.", "libhsa-runtime"};
constexpr std::array vendor_library_names{
    "libcudart",  "libcublas", "libcufft",         "libcusparse", "libcusolver", "libcudnn.",
    "libcurand",  "libnccl",   "libnvidia-opencl", "libpocl",     "libintelocl", "libigdrcl",
    "libRusticl", "libamdocl", "libur_adapter",    "libmkl_sycl", "libclFFT",    "libclblast",
    "librocblas", "librocfft", "libplimsoll."};

bool is_named(const os::LoadedBinary& binary, const auto& names) {
  return std::ranges::any_of(names,
                             [&](std::string_view name) { return binary.file_name().starts_with(name); });
}

}  // namespace

void record_new_libraries() {
  static std::mutex mutex;
  static std::uint64_t load_count = 0;
  static auto* const recorded = new std::set<std::string>;
  const std::lock_guard lock{mutex};
  if (const std::uint64_t now = os::load_count(); std::exchange(load_count, now) == now) return;
  // The loader's lock is held during the search, so that only copies.
  std::vector<std::string> paths;
  os::any_loaded_binary([&](const os::LoadedBinary& binary) {
    if (is_named(binary, runtime_names) || is_named(binary, vendor_library_names))
      detail::attempt([&] { paths.emplace_back(binary.name); });
    return false;
  });
  for (const std::string& path : paths) {
    if (!recorded->insert(path).second) continue;
    // The file behind the links has the full version in its name.
    std::error_code error;
    const std::string real = std::filesystem::canonical(path, error);
    record_fact("library", error ? path : real);
  }
  notice_unknown_libsycl();
}

void notice_unseen_sycl(std::string_view reason) {
  // Another notice of this kind must not take its place.
  if (static std::atomic_flag is_given; is_given.test_and_set()) return;
  const std::string text = fmt::format(
      "SYCL's calls cannot be traced or limited, because {}. Plimsoll supports {}. The run sees only what "
      "SYCL asks of Level Zero, OpenCL, CUDA or HIP",
      reason, detail::supported_oneapi);
  record({.kind = Event::Kind::notice, .memory = number_of(Event::Notice::blind), .text = text});
  tell_user(text);
}

bool notice_unknown_libsycl() {
  const auto libsycl = detail::loaded_libsycl();
  if (!libsycl || libsycl->can_be_traced()) return false;
  notice_unseen_sycl("the program has loaded " + libsycl->description());
  return true;
}

bool has_gpu_runtime() noexcept {
  return os::any_loaded_binary(
      [](const os::LoadedBinary& binary) { return is_named(binary, runtime_names); });
}

}  // namespace plimsoll::tracer
