// What kind of libOpenCL the process has. None says, so the texts that it holds must tell.

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "tracer/hooks/opencl/layer.hpp"
#include "tracer/hooks/opencl/plain_loader.hpp"

namespace plimsoll::inject::opencl {
namespace {

bool library_holds(const dl_phdr_info& library, std::string_view text) {
  return std::ranges::any_of(std::span{library.dlpi_phdr, library.dlpi_phnum}, [&](const auto& segment) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & (PF_R | PF_W)) != PF_R) return false;
    const void* const start = detail::pointer_to(library.dlpi_addr + segment.p_vaddr);
    return memmem(start, segment.p_filesz, text.data(), text.size()) != nullptr;
  });
}

bool is_opencl_without_layers(const dl_phdr_info& library) {
  const std::string_view path = library.dlpi_name;
  return path.substr(path.rfind('/') + 1).starts_with("libOpenCL") &&
         !library_holds(library, "OPENCL_LAYERS");
}

/// At the start for a program that links the library, as it may be killed, and at the end for one that opens
/// it.
[[gnu::constructor, gnu::destructor]] void check_opencl_loader() {
  const auto is_closed_to_us = [](dl_phdr_info* library, std::size_t, void*) {
    return is_opencl_without_layers(*library) && !library_holds(*library, "OpenCL/vendors") ? 1 : 0;
  };
  if (!has_started() && dl_iterate_phdr(is_closed_to_us, nullptr) != 0 && is_traced()) report_unseen_opencl();
}

}  // namespace

bool is_in_plain_loader(const void* code) noexcept {
  Dl_info found{};
  const auto is_that_one = [](dl_phdr_info* library, std::size_t, void* data) {
    const std::string_view path = static_cast<const Dl_info*>(data)->dli_fname;
    return path == library->dlpi_name && is_opencl_without_layers(*library) ? 1 : 0;
  };
  return dladdr(code, &found) != 0 && dl_iterate_phdr(is_that_one, &found) != 0;
}

void report_unseen_opencl() noexcept {
  const detail::RunSettings& settings = run_settings();
  const bool is_controlled = !settings.budget.empty() || settings.overflows || settings.max_in_flight != 0;
  notify_once(Event::Notice::blind,
              "this program's libOpenCL was built without layers, and some or all of its OpenCL calls are "
              "neither seen nor limited. Put ocl-icd 2.3 or Khronos's loader first in LD_LIBRARY_PATH",
              is_controlled);
}

}  // namespace plimsoll::inject::opencl
