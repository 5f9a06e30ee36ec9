#pragma once

// The extension is a thin layer over libplimsoll.so. What users see is the Python code beside it.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <functional>
#include <plimsoll/device.hpp>
#include <string_view>

#include "gil.hpp"

namespace plimsoll::python {

namespace nb = nanobind;
using nb::literals::operator""_a;
using Unlocked = nb::call_guard<WithoutGil>;
using HeldStream = Held<Stream>;
using HeldArena = Held<Arena>;
/// The members of AllocateOptions in their order, as plimsoll/_options.py gives them.
using OptionRow = std::tuple<std::size_t, std::string_view, std::optional<const HeldArena*>, std::int64_t,
                             bool, std::uint8_t, bool, bool, bool>;

inline void* to_pointer(std::uintptr_t address) noexcept {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}
inline std::uintptr_t to_address(const void* pointer) noexcept {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

/// Labels come from other languages too, and long ones are cut, so they need not be valid UTF-8.
nb::object to_text(std::string_view text);

/// The result is valid during the call from Python that gave the row.
AllocateOptions options_of(const OptionRow& row);

/// Throws what `call` gives to the misuse handler.
void throw_misuse_of(const std::function<void()>& call);

void bind_errors();
void bind_devices(nb::module_& module);
void bind_memory(nb::module_& module);
void bind_dlpack(nb::module_& module);
void bind_buffers(nb::module_& module);
void bind_planner(nb::module_& module);
void bind_ranks(nb::module_& module);
void bind_cupy(nb::module_& module);
void bind_frameworks(nb::module_& module);

}  // namespace plimsoll::python
