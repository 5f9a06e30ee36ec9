// A loader that was built without layers ignores the variable that names this one, and says nothing.

#include <link.h>

#include <cstring>
#include <span>

#include "inject/opencl/layer.hpp"

namespace plimsoll::inject::opencl {
namespace {

int is_loader_without_layers(dl_phdr_info* library, std::size_t /*size*/, void* /*data*/) {
  const std::string_view path = library->dlpi_name;
  if (!path.substr(path.rfind('/') + 1).starts_with("libOpenCL")) return 0;
  constexpr std::string_view variable = "OPENCL_LAYERS";
  for (const auto& segment : std::span{library->dlpi_phdr, library->dlpi_phnum}) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & (PF_R | PF_W)) != PF_R) continue;
    const void* const start = detail::pointer_to(library->dlpi_addr + segment.p_vaddr);
    if (memmem(start, segment.p_filesz, variable.data(), variable.size()) != nullptr) return 0;
  }
  return 1;
}

/// At the start for a program that links the loader, as it may be killed, and at the end for one that opens
/// it.
[[gnu::constructor, gnu::destructor]] void check_opencl_loader() {
  if (has_started() || dl_iterate_phdr(is_loader_without_layers, nullptr) == 0 || !is_traced()) return;
  const detail::RunSettings& settings = run_settings();
  const bool is_controlled = !settings.budget.empty() || settings.overflows || settings.max_in_flight != 0;
  notify_once(
      Event::Notice::blind,
      "this program's libOpenCL was built without layers, so its OpenCL calls are neither seen nor limited. "
      "Put ocl-icd 2.3 or Khronos's loader first in LD_LIBRARY_PATH",
      is_controlled);
}

}  // namespace
}  // namespace plimsoll::inject::opencl
