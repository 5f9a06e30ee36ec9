// For tests in other languages, which cannot ask a SimulatedGpu themselves.

#include <cstdio>

#include "stand_in/cuda/state.hpp"

namespace plimsoll::test {

/// Takes the violations of both devices, one on each line.
// NOLINTNEXTLINE(readability-identifier-naming): it is named as the driver's functions are.
extern "C" [[gnu::visibility("default")]] cu::Result cuStandInViolations(char* text, std::size_t bytes) {
  return entry([&] {
    std::string lines;
    for (Context& context : state().contexts) {
      for (const std::string& violation : context.gpu.take_violations()) lines += violation + "\n";
    }
    lines.resize(std::min(lines.size(), lines.rfind('\n', bytes - 2) + 1));
    std::snprintf(text, bytes, "%s", lines.c_str());
  });
}

}  // namespace plimsoll::test
