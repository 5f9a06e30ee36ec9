#include "command/report/libraries.hpp"

#include <algorithm>
#include <initializer_list>

namespace plimsoll::detail::report {
namespace {

using Words = std::initializer_list<std::string_view>;

bool starts_with_any(std::string_view text, Words words) noexcept {
  return std::ranges::any_of(words, [&](std::string_view word) { return text.starts_with(word); });
}

bool contains_any(std::string_view text, Words words) noexcept {
  return std::ranges::any_of(
      words, [&](std::string_view word) { return text.find(word) != std::string_view::npos; });
}

std::string_view vendor_of(std::string_view file_name) noexcept {
  static constexpr auto vendors = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"libcublas", "cuBLAS"},     {"libcufft", "cuFFT"},         {"libcudnn", "cuDNN"},
      {"libcusparse", "cuSPARSE"}, {"libcusolver", "cuSOLVER"},   {"libcurand", "cuRAND"},
      {"libcutensor", "cuTENSOR"}, {"libcudss", "cuDSS"},         {"libnccl", "NCCL"},
      {"libnvshmem", "NVSHMEM"},   {"libnvinfer", "TensorRT"},    {"libnvjpeg", "nvJPEG"},
      {"libnpp", "NPP"},           {"libmkl", "oneMKL"},          {"libonemkl", "oneMKL"},
      {"libonemath", "oneMath"},   {"libdnnl", "oneDNN"},         {"libccl", "oneCCL"},
      {"libclFFT", "clFFT"},       {"libclBLAS", "clBLAS"},       {"libclblast", "CLBlast"},
      {"librocblas", "rocBLAS"},   {"libhipblas", "hipBLAS"},     {"librocfft", "rocFFT"},
      {"libhipfft", "hipFFT"},     {"librocsparse", "rocSPARSE"}, {"librocsolver", "rocSOLVER"},
      {"libMIOpen", "MIOpen"},     {"librccl", "RCCL"},
  });
  for (const auto& [prefix, name] : vendors) {
    if (file_name.starts_with(prefix)) return name;
  }
  return {};
}

/// The path below the folder of installed Python packages, or nothing.
std::string_view path_in_packages(std::string_view path) noexcept {
  constexpr std::string_view folder = "-packages/";
  const std::size_t place = path.rfind(folder);
  return place == std::string_view::npos ? std::string_view{} : path.substr(place + folder.size());
}

bool is_pooling_package(std::string_view path) noexcept {
  return starts_with_any(path_in_packages(path), {"torch/", "cupy", "jax", "tensorflow/", "rmm/", "paddle/"});
}

/// Without the return type, template arguments and parameters.
std::string_view qualified_name(std::string_view function) noexcept {
  const std::string_view start = function.substr(0, function.find_first_of("<("));
  const std::size_t name_end = std::min(start.find("operator"), start.size());
  return start.substr(start.substr(0, name_end).rfind(' ') + 1);
}

}  // namespace

std::string_view file_name_of(std::string_view path) noexcept { return path.substr(path.rfind('/') + 1); }

std::string_view program_of(std::string_view command) noexcept {
  const bool is_quoted = command.starts_with('\'');
  if (is_quoted) command.remove_prefix(1);
  return file_name_of(command.substr(0, command.find(is_quoted ? '\'' : ' ')));
}

Callers Callers::of_module(std::string_view path) noexcept {
  const std::string_view name = file_name_of(path);
  return {.vendor = vendor_of(name),
          .has_framework = is_pooling_package(path) ||
                           starts_with_any(name, {"libtorch", "libc10", "librmm", "libtensorflow",
                                                  "libumpire", "libonnxruntime"}),
          .has_sycl_runtime = starts_with_any(name, {"libsycl", "libur_", "libacpp"})};
}

Callers Callers::of_python_file(std::string_view path) noexcept {
  return {.has_framework = is_pooling_package(path), .has_python = true};
}

Callers Callers::calling(const Callers& inner) const noexcept {
  return {vendor.empty() ? inner.vendor : vendor, has_framework || inner.has_framework,
          has_sycl_runtime || inner.has_sycl_runtime, has_python || inner.has_python};
}

SiteRank site_rank_of_python(const Frame& frame) noexcept {
  const std::string_view in_packages = path_in_packages(frame.file);
  if (in_packages.empty()) {
    return contains_any(frame.file, {"/lib/python3", "/lib64/python3", "<frozen "})
               ? SiteRank::framework_python
               : SiteRank::users_python;
  }
  const bool is_framework =
      is_pooling_package(frame.file) ||
      starts_with_any(in_packages, {"numba", "numpy/", "pyopencl/", "pycuda/", "pytools/", "triton/", "cuda/",
                                    "dpctl/", "dpnp/", "plimsoll/"});
  return is_framework ? SiteRank::framework_python : SiteRank::package_python;
}

SiteRank site_rank_of_native(const Frame& frame) noexcept {
  const Callers callers = Callers::of_module(frame.module);
  const std::string_view name = qualified_name(frame.function);
  if (!callers.vendor.empty())
    return contains_any(name, {"+0x"}) ? SiteRank::runtime : SiteRank::library_entry;
  if (name.starts_with("torch::autograd::") && name.ends_with("::apply") &&
      contains_any(name, {"Backward"})) {
    return SiteRank::gradient;
  }
  if (starts_with_any(name, {"at::native::", "at::_ops::"}) &&
      !contains_any(name, {"empty", "resize", "zeros"})) {
    return SiteRank::framework_operator;
  }
  const bool is_in_runtime_module =
      callers.has_framework || callers.has_sycl_runtime || !path_in_packages(frame.module).empty() ||
      starts_with_any(
          file_name_of(frame.module),
          {"libcuda.",    "libcudart",  "libnvidia-", "libamdhip", "libhsa-", "libOpenCL",   "libpocl",
           "libintelocl", "libigdrcl",  "libze_",     "libxpti",   "libumf",  "libplimsoll", "libc.so",
           "libc-2",      "libpthread", "libstdc++",  "libc++",    "libgomp", "libomp",      "libiomp",
           "libffi",      "libpython",  "python",     "_ctypes",   "ld-linux"});
  const bool is_from_runtime_header =
      is_runtime_entry(frame) ||
      starts_with_any(name, {"std::", "__gnu_cxx::", "cl::", "sycl::", "thrust::", "cub::", "cuda::", "rmm::",
                             "Kokkos::", "boost::compute::", "plimsoll::", "c10::", "at::", "cudart::",
                             "__cuda", "libcudart_static", "__device_stub", "__wrapper__device_stub"}) ||
      frame.function == "_start" ||
      contains_any(frame.file, {"/usr/include/", "/include/c++/", "/include/sycl/", "/include/CL/",
                                "/include/plimsoll/", "/cuda_runtime.h"});
  return is_in_runtime_module || is_from_runtime_header ? SiteRank::runtime : SiteRank::users;
}

bool is_runtime_entry(const Frame& frame) noexcept {
  return starts_with_any(qualified_name(frame.function),
                         {"cudaMalloc", "cudaFree", "cudaHost", "cudaMem", "cudaLaunch", "__cudaLaunch",
                          "cudaEvent", "cudaStream", "cudaDevice", "cudaGraph"});
}

}  // namespace plimsoll::detail::report
