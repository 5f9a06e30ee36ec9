#pragma once

/// A loader that was built without layers, as the CUDA toolkit's is, ignores the variable that names this
/// one.
namespace plimsoll::tracer::opencl {

/// Whether `code` belongs to such a loader.
bool is_in_plain_loader(const void* code) noexcept;
/// Says that the process makes OpenCL calls that do not reach the layer.
void report_unseen_opencl() noexcept;

/// A loader asks each vendor's library for this function as it starts, before it makes any call for the
/// program.
constexpr const char* vendor_entry_name = "clGetExtensionFunctionAddress";
/// If `caller` is such a loader, puts the layer between it and the vendor whose entry it is asking for.
void hook_vendor(void* vendor_entry, const void* caller) noexcept;

}  // namespace plimsoll::tracer::opencl
