#include <plimsoll/recording.hpp>

#include "binding.hpp"

NB_MODULE(_core, module) {
  using namespace plimsoll::python;
  // Frameworks keep handles in their globals until the process ends.
  nb::set_leak_warnings(false);
  bind_errors();
  bind_devices(module);
  bind_memory(module);
  bind_dlpack(module);
  bind_buffers(module);
  bind_planner(module);
  bind_ranks(module);
  bind_frameworks(module);
  module.def(
      "start_recording",
      [](const nb::bytes& path) {
        without_gil([name = std::string{path.c_str(), path.size()}] { plimsoll::start_recording(name); });
      },
      "path"_a);
  module.def("stop_recording", &plimsoll::stop_recording, Unlocked{});
  module.def("version", &plimsoll::version);
  module.def("parse_size", &plimsoll::parse_size, "text"_a);
  module.def("format_size", &plimsoll::format_size, "size_bytes"_a);
}
