#include "binding.hpp"

NB_MODULE(_core, module) {
  using namespace plimsoll::python;
  // Frameworks keep handles in their globals until the process ends.
  nb::set_leak_warnings(false);
  bind_errors();
  bind_devices(module);
  module.def("version", &plimsoll::version);
  module.def("parse_size", &plimsoll::parse_size, "text"_a);
  module.def("format_size", &plimsoll::format_size, "size_bytes"_a);
}
