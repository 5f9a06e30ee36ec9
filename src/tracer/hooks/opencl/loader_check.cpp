// What kind of libOpenCL the process has. None says, so the texts that it holds must tell.

#include "support/os/loaded_binaries.hpp"
#include "tracer/hooks/opencl/layer.hpp"
#include "tracer/hooks/opencl/plain_loader.hpp"

namespace plimsoll::tracer::opencl {
namespace {

bool is_opencl_without_layers(const os::LoadedBinary& library) {
  return library.file_name().starts_with("libOpenCL") && !library.has_text("OPENCL_LAYERS");
}

/// This runs at the start for a program that links the library, as it may be killed, and at the end for one
/// that opens it.
[[gnu::constructor, gnu::destructor]] void check_opencl_loader() {
  const auto cannot_be_hooked = [](const os::LoadedBinary& library) {
    return is_opencl_without_layers(library) && !library.has_text("OpenCL/vendors");
  };
  if (!has_started() && os::any_loaded_binary(cannot_be_hooked) && is_traced()) report_unseen_opencl();
}

}  // namespace

bool is_in_plain_loader(const void* code) noexcept {
  const auto found = os::loaded_binary_at(detail::address_of(code));
  // Only the list of all binaries is sure to have their segments.
  return found && os::any_loaded_binary([&](const os::LoadedBinary& library) {
           return library.bias == found->bias && is_opencl_without_layers(library);
         });
}

void report_unseen_opencl() noexcept {
  const detail::RunSettings& settings = run_settings();
  const bool is_controlled = !settings.budget.empty() || settings.overflows || settings.max_in_flight != 0;
  notify_once(Event::Notice::blind,
              "this program's libOpenCL was built without layers, and some or all of its OpenCL calls are "
              "neither seen nor limited. Put ocl-icd 2.3 or Khronos's loader first in LD_LIBRARY_PATH",
              is_controlled);
}

}  // namespace plimsoll::tracer::opencl
