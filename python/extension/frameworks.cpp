// The blocks of CuPy and Numba. plimsoll/cupy.py and plimsoll/numba.py hand them to the frameworks.

#include <memory>
#include <thread>
#include <vector>

#include "binding.hpp"

namespace plimsoll::python {
namespace {

constexpr std::uintptr_t per_thread_stream = 2;

/// A block that any stream may use, as one of cuMemAlloc's.
class UnorderedBlock {
 public:
  /// `waiter` is never given work. Near its peak the heap makes it wait for earlier frees, and does not grow.
  UnorderedBlock(Device device, const HeldStream& waiter, std::size_t bytes, std::string_view label,
                 bool overflow)
      : device_{std::move(device)} {
    const WithoutGil released;
    pointer_ = device_.allocate(bytes, *waiter, {.label = label, .overflow = overflow}, {});
    try {
      waiter->synchronize();
    } catch (const Error&) {
      device_.deallocate(pointer_, *waiter);
      throw;
    }
  }
  UnorderedBlock(UnorderedBlock&& other) noexcept
      : device_{std::move(other.device_)}, pointer_{std::exchange(other.pointer_, nullptr)} {}
  UnorderedBlock& operator=(UnorderedBlock&&) = delete;
  ~UnorderedBlock() { free(); }

  [[nodiscard]] std::uintptr_t address() const noexcept { return to_address(pointer_); }

  void free() noexcept {
    if (void* pointer = std::exchange(pointer_, nullptr))
      without_gil([&] { device_.deallocate_after_all(pointer); });
  }

 private:
  Device device_;
  void* pointer_ = nullptr;
};

std::uintptr_t handle_of_cupy(nb::handle stream) {
  static PyObject* const name = PyUnicode_InternFromString("ptr");
  return nb::cast<std::uintptr_t>(stream.attr(nb::handle{name}));
}

/// What a MemoryPointer of CuPy's owns.
class CupyBlock {
 public:
  /// Holding `stream` keeps it alive, unless it `is_external`. `current_stream` takes the device's index.
  CupyBlock(Device device, int index, nb::object stream, bool is_external, nb::object current_stream)
      : device_{std::move(device)},
        index_{index},
        handle_{handle_of_cupy(stream)},
        is_external_{is_external},
        stream_{std::move(stream)},
        current_stream_{std::move(current_stream)} {}
  CupyBlock(const CupyBlock&) = delete;
  CupyBlock& operator=(const CupyBlock&) = delete;

  ~CupyBlock() {
    // While the interpreter ends, CuPy's modules may be gone, and so may its streams.
    if (pointer_ == nullptr || Py_IsInitialized() == 0) return;
    const std::optional<std::uintptr_t> current = current_handle();
    const WithoutGil released;
    if (!current || !free_on_streams(*current)) device_.deallocate_after_all(pointer_);
  }

  void allocate(std::size_t bytes, bool overflow) {
    const WithoutGil released;
    pointer_ = device_.allocate(bytes, raw(handle_), {.label = "cupy", .overflow = overflow}, {});
  }
  [[nodiscard]] std::uintptr_t address() const noexcept { return to_address(pointer_); }

 private:
  [[nodiscard]] Stream raw(std::uintptr_t handle) const { return device_.raw_stream(to_pointer(handle)); }

  [[nodiscard]] std::optional<std::uintptr_t> current_handle() const noexcept {
    const nb::error_scope pending_error;
    try {
      return handle_of_cupy(call_python(current_stream_, index_));
    } catch (const std::exception&) {
      return std::nullopt;
    }
  }

  /// An array that is dropped under another stream has most likely been used there, so both count. False if
  /// the block's own stream cannot be named any more.
  bool free_on_streams(std::uintptr_t current) noexcept {
    if (handle_ == per_thread_stream ? thread_ != std::this_thread::get_id()
                                     : is_external_ && current != handle_) {
      return false;
    }
    try {
      if (current != handle_) device_.declare_use(pointer_, raw(current));
      device_.deallocate(pointer_, raw(handle_));
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  Device device_;
  int index_;
  std::uintptr_t handle_;
  bool is_external_;
  std::thread::id thread_ = std::this_thread::get_id();
  Keepsake stream_;
  nb::object current_stream_;
  void* pointer_ = nullptr;
};

/// What cupy.cuda.set_allocator takes.
class CupyAllocator {
 public:
  /// `cuda` is the module cupy.cuda. `open` gives the device of an index, and `refuse` raises CuPy's error.
  CupyAllocator(nb::handle cuda, nb::object open, nb::object refuse, bool overflow)
      : current_device_{cuda.attr("runtime").attr("getDevice")},
        current_stream_{cuda.attr("get_current_stream")},
        own_stream_type_{cuda.attr("Stream")},
        memory_type_{cuda.attr("UnownedMemory")},
        pointer_type_{cuda.attr("MemoryPointer")},
        open_{std::move(open)},
        refuse_{std::move(refuse)},
        overflow_{overflow},
        devices_(nb::cast<std::size_t>(cuda.attr("runtime").attr("getDeviceCount")())) {}

  nb::object allocate(std::size_t bytes) {
    const int index = devices_.size() == 1 ? 0 : nb::cast<int>(call_python(current_device_));
    const nb::object stream = call_python(current_stream_, index);
    auto block = std::make_unique<CupyBlock>(device_at(index), index, stream,
                                             !nb::isinstance(stream, own_stream_type_), current_stream_);
    fill(*block, bytes);
    const std::uintptr_t address = block->address();
    // A capsule costs less than an object of a bound class, which nanobind enters in a table.
    const nb::capsule owner{block.release(),
                            [](void* owned) noexcept { delete static_cast<CupyBlock*>(owned); }};
    return pointer_type_(memory_type_(address, bytes, owner, index), 0);
  }

 private:
  const Device& device_at(int index) {
    Device& device = devices_.at(static_cast<std::size_t>(index));
    if (!device) device = nb::cast<Device>(call_python(open_, index));
    return device;
  }

  void fill(CupyBlock& block, std::size_t bytes) const {
    for (const bool is_last_try : {false, true}) {
      try {
        block.allocate(bytes, overflow_);
        return;
      } catch (const OutOfMemory& error) {
        if (is_last_try) call_python(refuse_, to_text(error.what()), bytes, error.shortage().budget_bytes);
      }
      call_python(nb::module_::import_("gc").attr("collect"));  // Arrays in cycles hold memory too.
    }
  }

  nb::object current_device_;
  nb::object current_stream_;
  nb::object own_stream_type_;
  nb::object memory_type_;
  nb::object pointer_type_;
  nb::object open_;
  nb::object refuse_;
  bool overflow_;
  /// By CuPy's index, and empty until first used. The GIL guards them.
  std::vector<Device> devices_;
};

}  // namespace

void bind_frameworks(nb::module_& module) {
  nb::class_<UnorderedBlock>{module, "UnorderedBlock"}
      .def("address", &UnorderedBlock::address)
      .def("free", &UnorderedBlock::free);
  module.def(
      "unordered_block",
      [](const Device& device, const HeldStream& waiter, std::size_t bytes, std::string_view label,
         bool overflow) { return UnorderedBlock{device, waiter, bytes, label, overflow}; },
      "device"_a, "waiter"_a, "size_bytes"_a, "label"_a, "overflow"_a);

  // Without a name for the argument, nanobind takes its short path.
  nb::class_<CupyAllocator>{module, "CupyAllocator"}.def("allocate", &CupyAllocator::allocate);
  module.def(
      "cupy_allocator",
      [](nb::handle cuda, nb::object open, nb::object refuse, bool overflow) {
        return CupyAllocator{cuda, std::move(open), std::move(refuse), overflow};
      },
      "cuda"_a, "open"_a, "refuse"_a, "overflow"_a);

  module.def("check_budget", [](std::string_view text) { static_cast<void>(Budget::parse(text)); }, "text"_a);
}

}  // namespace plimsoll::python
