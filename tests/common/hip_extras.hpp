#pragma once

#include <dlfcn.h>

#include "common/simulated_gpu.hpp"
#include "support/abi/hip_abi.hpp"

namespace plimsoll::test {

/// A function of whichever libamdhip64 is loaded. Null if it lacks it.
template <class Signature>
Signature* hip_function(const char* symbol) {
  for (const char* name : detail::rocm::library_names) {
    if (void* library = dlopen(name, RTLD_NOW | RTLD_NOLOAD))
      return reinterpret_cast<Signature*>(dlsym(library, symbol));
  }
  return nullptr;
}

/// The first device of the stand-in, or null with the real library.
inline SimulatedGpu* simulated_hip_gpu() {
  auto* get = hip_function<SimulatedGpu*()>("hipStandInGpu");
  return get != nullptr ? get() : nullptr;
}

}  // namespace plimsoll::test
