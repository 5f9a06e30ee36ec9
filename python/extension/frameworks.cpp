// What the adapters of the frameworks need beyond the package's own classes.

#include <cstring>
#include <plimsoll/block_cache.hpp>

#include "binding.hpp"

namespace plimsoll::python {
namespace {

using HeldCache = Held<BlockCache>;

/// Another process's block, until it is closed.
class Import {
 public:
  explicit Import(ImportedBlock block) : block_{std::move(block)} {}
  Import(Import&&) noexcept = default;
  Import& operator=(Import&&) = delete;
  ~Import() { close(); }

  [[nodiscard]] std::uintptr_t address() const noexcept { return to_address(block_.data()); }
  void close() noexcept {
    ImportedBlock closed = std::exchange(block_, {});
    without_gil([&] { closed = {}; });
  }

 private:
  ImportedBlock block_;
};

nb::bytes export_block(const Device& device, std::uintptr_t pointer) {
  const ExportedBlock exported = without_gil([&] { return device.export_block(to_pointer(pointer)); });
  return nb::bytes{exported.bytes.data(), exported.bytes.size()};
}

Import import_block(const Device& device, const nb::bytes& bytes) {
  ExportedBlock exported;  // Bytes of another length fail its checksum.
  std::memcpy(exported.bytes.data(), bytes.data(), std::min(bytes.size(), exported.bytes.size()));
  return Import{without_gil([&] { return device.import_block(exported); })};
}

/// setattr refuses the classes of an extension module.
void replace_member(const nb::type_object& owner, const char* name, nb::handle value) {
  auto* type = reinterpret_cast<PyTypeObject*>(owner.ptr());
  if (PyDict_SetItemString(type->tp_dict, name, value.ptr()) != 0) throw nb::python_error{};
  PyType_Modified(type);
}

}  // namespace

void bind_frameworks(nb::module_& module) {
  nb::class_<HeldCache>{module, "BlockCache"}
      .def(
          "allocate",
          [](const HeldCache& cache, std::size_t bytes, bool overflow) {
            return to_address(cache->allocate(bytes, overflow));
          },
          "size_bytes"_a, "overflow"_a, Unlocked{})
      .def(
          "deallocate",
          [](const HeldCache& cache, std::uintptr_t pointer) { cache->deallocate(to_pointer(pointer)); },
          "pointer"_a, Unlocked{})
      .def("release", [](const HeldCache& cache) { cache->release(); }, Unlocked{});
  module.def(
      "shareable_cache",
      [](const Device& device, std::string_view label) {
        return HeldCache{without_gil([&] { return BlockCache{device, label, MemoryKind::shareable}; })};
      },
      "device"_a, "label"_a);

  nb::class_<Import>{module, "ImportedBlock"}.def("address", &Import::address).def("close", &Import::close);
  module.def("export_block", export_block, "device"_a, "pointer"_a);
  module.def("import_block", import_block, "device"_a, "exported"_a);

  module.def("replace_member", replace_member, "owner"_a, "name"_a, "value"_a);
  module.def("check_budget", [](std::string_view text) { static_cast<void>(Budget::parse(text)); }, "text"_a);
  bind_cupy(module);
}

}  // namespace plimsoll::python
