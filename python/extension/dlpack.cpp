// Capsules in and out. The structs have the layout of DLPack 1, and of its unversioned predecessor.

#include <type_traits>

#include "memory.hpp"

namespace plimsoll::python {
namespace {

struct PackedTensor {
  void* data = nullptr;
  std::int32_t device_type = 0;
  std::int32_t device_id = 0;
  std::int32_t dimensions = 0;
  std::uint8_t type_code = 0;
  std::uint8_t type_bits = 0;
  std::uint16_t type_lanes = 1;
  std::int64_t* shape = nullptr;
  std::int64_t* strides = nullptr;
  std::uint64_t byte_offset = 0;
};

struct LegacyPack {
  static constexpr const char* name = "dltensor";
  static constexpr const char* used_name = "used_dltensor";
  PackedTensor tensor;
  void* context = nullptr;
  void (*deleter)(LegacyPack*) = nullptr;
};

struct VersionedPack {
  static constexpr const char* name = "dltensor_versioned";
  static constexpr const char* used_name = "used_dltensor_versioned";
  std::uint32_t major = 1;
  std::uint32_t minor = 1;
  void* context = nullptr;
  void (*deleter)(VersionedPack*) = nullptr;
  std::uint64_t flags = 0;
  PackedTensor tensor;
};

template <class Pack>
struct Export {
  Pack pack;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;
  nb::object memory;
};

using PackPlace = std::pair<std::int32_t, std::int32_t>;
using PackType = std::pair<std::uint8_t, std::uint8_t>;

/// Consumers call this on any thread, with or without the GIL, and even after the interpreter has ended.
template <class Pack>
void delete_export(Pack* pack) noexcept {
  if (Py_IsInitialized() == 0) return;
  const WithGil acquired;
  delete static_cast<Export<Pack>*>(pack->context);
}

template <class Pack>
nb::object make_capsule(nb::object memory, PackPlace place, PackType type, std::vector<std::int64_t> shape,
                        std::vector<std::int64_t> strides, std::uint64_t flags) {
  void* data = nb::cast<const Memory&>(memory).block().pointer;
  auto made = std::make_unique<Export<Pack>>(
      Export<Pack>{{}, std::move(shape), std::move(strides), std::move(memory)});
  made->pack.tensor = {.data = data,
                       .device_type = place.first,
                       .device_id = place.second,
                       .dimensions = static_cast<std::int32_t>(made->shape.size()),
                       .type_code = type.first,
                       .type_bits = type.second,
                       .shape = made->shape.data(),
                       .strides = made->strides.data()};
  made->pack.context = made.get();
  made->pack.deleter = delete_export<Pack>;
  if constexpr (std::is_same_v<Pack, VersionedPack>) made->pack.flags = flags;
  PyObject* capsule = PyCapsule_New(&made->pack, Pack::name, [](PyObject* dying) {
    // A consumer renames the capsule, and then calls the deleter itself.
    if (PyCapsule_IsValid(dying, Pack::name) != 0)
      delete_export(static_cast<Pack*>(PyCapsule_GetPointer(dying, Pack::name)));
  });
  if (capsule == nullptr) throw nb::python_error{};
  static_cast<void>(made.release());  // NOLINT(bugprone-unused-return-value): the capsule owns it.
  return nb::steal(capsule);
}

/// Gives a tensor back to its producer.
template <class Pack>
void return_pack(Pack* pack) noexcept {
  const nb::error_scope pending_exception;
  if (pack->deleter != nullptr) call_or_sleep([&] { pack->deleter(pack); });
}

template <class Pack>
nb::tuple consume(nb::handle capsule, nb::object stream) {
  auto* pack = static_cast<Pack*>(PyCapsule_GetPointer(capsule.ptr(), Pack::name));
  PyCapsule_SetName(capsule.ptr(), Pack::used_name);
  std::shared_ptr<Pack> owner{pack, return_pack<Pack>};
  std::uint64_t flags = 0;
  if constexpr (std::is_same_v<Pack, VersionedPack>) {
    if (pack->major != 1) throw nb::buffer_error("only version 1 of DLPack is known");
    flags = pack->flags;
  }
  const PackedTensor& tensor = pack->tensor;
  if (tensor.dimensions < 0 || (tensor.dimensions != 0 && tensor.shape == nullptr))
    throw nb::buffer_error("the DLPack tensor has no shape");
  // The caller refuses any shape or type for which this is wrong.
  std::size_t bytes = tensor.type_bits / 8U;
  for (int axis = 0; axis < tensor.dimensions; ++axis) bytes *= static_cast<std::size_t>(tensor.shape[axis]);
  return nb::make_tuple(
      Memory::of_foreign(std::move(stream), to_pointer(to_address(tensor.data) + tensor.byte_offset), bytes,
                         std::move(owner)),
      tuple_of(tensor.shape, tensor.dimensions), tuple_of(tensor.strides, tensor.dimensions),
      nb::make_tuple(tensor.type_code, tensor.type_bits, tensor.type_lanes),
      nb::make_tuple(tensor.device_type, tensor.device_id), flags);
}

nb::tuple consume_capsule(nb::handle capsule, nb::object stream) {
  if (PyCapsule_IsValid(capsule.ptr(), VersionedPack::name) != 0)
    return consume<VersionedPack>(capsule, std::move(stream));
  if (PyCapsule_IsValid(capsule.ptr(), LegacyPack::name) != 0)
    return consume<LegacyPack>(capsule, std::move(stream));
  throw nb::buffer_error("__dlpack__ did not return an unused DLPack capsule");
}

}  // namespace

void bind_dlpack(nb::module_& module) {
  module.def("legacy_capsule", make_capsule<LegacyPack>, "memory"_a, "place"_a, "dtype"_a, "shape"_a,
             "strides"_a, "flags"_a);
  module.def("versioned_capsule", make_capsule<VersionedPack>, "memory"_a, "place"_a, "dtype"_a, "shape"_a,
             "strides"_a, "flags"_a);
  module.def("consume_capsule", consume_capsule, "capsule"_a, "stream"_a.none());
}

}  // namespace plimsoll::python
