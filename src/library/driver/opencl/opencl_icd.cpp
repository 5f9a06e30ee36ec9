#include "library/driver/opencl/opencl_icd.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>

#include "library/driver/opencl/opencl_api.hpp"
#include "support/base/text.hpp"
#include "support/os/library.hpp"

namespace plimsoll::detail::ocl {
namespace {

namespace fs = std::filesystem;

fs::path path_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

fs::path default_vendor_folder() {
  if (fs::path chosen = path_in("OPENCL_VENDOR_PATH"); !chosen.empty()) return chosen;
  // A loader in a prefix of its own, such as conda's, looks there and not in the system's folder.
  if (const auto loader = os::binary_at(reinterpret_cast<void*>(api().clGetPlatformIDs.call))) {
    fs::path beside = fs::path{loader->path}.parent_path() / "../etc/OpenCL/vendors";
    if (std::error_code ignored; fs::is_directory(beside, ignored)) return beside;
  }
  return "/etc/OpenCL/vendors";
}

/// A library that does not load cannot be asked, so its name must tell.
bool is_for_gpus(const std::string& name) {
  const std::string file = lowered(fs::path{name}.filename().string());
  return std::ranges::any_of(std::array{"nvidia", "amdocl", "igdrcl"},
                             [&](const char* word) { return file.find(word) != std::string::npos; });
}

std::optional<BrokenRuntime> problem_of_library(const std::string& name) {
  os::LoadFailure failure;
  const auto library = os::Library::load(name, failure, os::Library::Binding::on_first_call);
  if (!library) {
    // Images of containers name NVIDIA's runtime also where they run without it.
    return {{fmt::format("does not load ({})", failure.reason), is_for_gpus(name) && failure.is_installed}};
  }
  if (library.find("clGetExtensionFunctionAddress") == nullptr) return {{"is not an OpenCL runtime"}};
  return std::nullopt;
}

std::optional<BrokenRuntime> problem_of_file(const fs::path& file) {
  std::string line;
  std::getline(std::ifstream{file}, line);
  const std::string name{trimmed(line)};
  if (name.empty()) return {{fmt::format("{} cannot be read or names no library", file.string())}};
  auto problem = problem_of_library(name);
  if (problem)
    problem->reason = fmt::format("{} names {}, which {}", file.string(), in_quotes(name), problem->reason);
  return problem;
}

}  // namespace

std::vector<BrokenRuntime> broken_runtimes() {
  // The variable holds a folder, one .icd file or a library.
  fs::path vendors = path_in("OCL_ICD_VENDORS");
  const bool is_chosen = !vendors.empty();
  if (!is_chosen) vendors = default_vendor_folder();

  std::vector<BrokenRuntime> problems;
  const auto examine_file = [&](const fs::path& file) {
    if (auto problem = problem_of_file(file)) problems.push_back(std::move(*problem));
  };
  std::error_code error;
  if (fs::is_directory(vendors, error)) {
    for (fs::directory_iterator entry{vendors, error}, end; entry != end; entry.increment(error)) {
      if (entry->path().extension() == ".icd") examine_file(entry->path());
    }
  } else if (vendors.extension() == ".icd") {
    const fs::path installed = default_vendor_folder() / vendors;
    examine_file(!vendors.has_parent_path() && fs::exists(installed, error) ? installed : vendors);
  } else if (const auto problem = is_chosen ? problem_of_library(vendors) : std::nullopt) {
    problems.push_back(
        {fmt::format("OCL_ICD_VENDORS names no folder, and as a library it {}", problem->reason),
         problem->is_gpu_fault});
  }
  return problems;
}

}  // namespace plimsoll::detail::ocl
