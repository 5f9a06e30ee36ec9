#include "memory.hpp"

#include <pthread.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <plimsoll/blocking.hpp>
#include <plimsoll/buffer.hpp>

namespace plimsoll::python {
namespace {

/// An object cannot be resized while it lends its bytes through the buffer protocol.
class LentBuffer {
 public:
  explicit LentBuffer(nb::handle object) {
    // Shared USM has the buffer protocol too, but that knows nothing of queued work.
    static PyObject* const usm_interface = PyUnicode_InternFromString("__sycl_usm_array_interface__");
    if (PyObject_CheckBuffer(object.ptr()) == 0) return;
    bool is_usm = false;
    call_or_sleep([&] { is_usm = PyObject_HasAttr(object.ptr(), usm_interface) != 0; });
    if (is_usm) return;
    is_lent_ = PyObject_GetBuffer(object.ptr(), &buffer_, PyBUF_FULL_RO) == 0;
    if (is_lent_) return;
    if (PyErr_ExceptionMatches(PyExc_TypeError) == 0 && PyErr_ExceptionMatches(PyExc_BufferError) == 0)
      throw nb::python_error{};
    PyErr_Clear();
  }
  LentBuffer(const LentBuffer&) = delete;
  LentBuffer& operator=(const LentBuffer&) = delete;
  ~LentBuffer() {
    if (is_lent_) call_or_sleep([this] { PyBuffer_Release(&buffer_); });
  }

  [[nodiscard]] bool is_lent() const noexcept { return is_lent_; }
  [[nodiscard]] bool is_in_c_order() const noexcept { return PyBuffer_IsContiguous(&buffer_, 'C') != 0; }
  [[nodiscard]] std::size_t bytes() const noexcept { return static_cast<std::size_t>(buffer_.len); }
  [[nodiscard]] std::unique_ptr<Memory> memory(std::shared_ptr<void> owner) const {
    return Memory::of_foreign(nb::none(), buffer_.buf, bytes(), std::move(owner));
  }

  /// Returns `memory` with the buffer's shape, format and element size, and whether it is read-only.
  [[nodiscard]] nb::tuple describe(std::unique_ptr<Memory> memory) const {
    return nb::make_tuple(std::move(memory), tuple_of(buffer_.shape, buffer_.ndim),
                          buffer_.format != nullptr ? buffer_.format : "B", buffer_.itemsize,
                          buffer_.readonly != 0);
  }

 private:
  Py_buffer buffer_{};
  bool is_lent_ = false;
};

/// Returns None if the object lends no buffer. The memory in the result is None unless that is in C order.
nb::object borrow_buffer(nb::handle object) {
  const auto lent = std::make_shared<LentBuffer>(object);
  if (!lent->is_lent()) return nb::none();
  return lent->describe(lent->is_in_c_order() ? lent->memory(lent) : nullptr);
}

/// Returns None unless the object lends a buffer in C order.
nb::object copy_of_buffer(nb::handle object, nb::object stream, const OptionRow& options) {
  const LentBuffer lent{object};
  if (!lent.is_lent() || !lent.is_in_c_order()) return nb::none();
  auto copy = Memory::allocate(std::move(stream), lent.bytes(), options_of(options));
  copy->copy_from(*lent.memory(nullptr));
  return lent.describe(std::move(copy));
}

/// Drops `owner` once the stream's work so far has finished, and does not wait for that.
void drop_after(const Stream& stream, const Block& block, std::shared_ptr<void> owner) {
  const auto drop = [kept = new std::shared_ptr<void>{std::move(owner)}] {
    if (Py_IsInitialized() == 0) return;
    const WithGil acquired;
    delete kept;
  };
  const detail::RawBuffer last_use{block.pointer, {block.bytes}, stream, drop, {}};
}

}  // namespace

Memory::Memory(nb::object stream) : stream_{std::move(stream)} {
  if (!stream_.is_none()) order_.stream = &*nb::cast<const HeldStream&>(stream_);
}

std::unique_ptr<Memory> Memory::allocate(nb::object stream, std::size_t bytes,
                                         const AllocateOptions& options) {
  auto memory = std::make_unique<Memory>(std::move(stream));
  const Stream& on = *memory->order_.stream;
  memory->block_ = without_gil([&] { return on.device().allocate_block(bytes, on, options, {}); });
  memory->is_allocated_ = true;
  return memory;
}

std::unique_ptr<Memory> Memory::of_view(nb::object stream, detail::RawView view) {
  auto memory = std::make_unique<Memory>(std::move(stream));
  memory->block_ = view.block();
  memory->view_ = std::move(view);
  memory->is_view_ = true;
  return memory;
}

std::unique_ptr<Memory> Memory::of_foreign(nb::object stream, void* pointer, std::size_t bytes,
                                           std::shared_ptr<void> owner) {
  auto memory = std::make_unique<Memory>(std::move(stream));
  memory->block_ = {.pointer = pointer, .bytes = bytes, .id = to_address(pointer)};
  memory->owner_ = std::move(owner);
  memory->order_.is_private = false;
  return memory;
}

Memory::~Memory() {
  // Another library's memory on the host needs no call of the library.
  if (order_.stream != nullptr || is_view_)
    without_gil([this] {
      try {
        if (!is_inherited()) release();
      } catch (const std::exception& error) {
        std::fprintf(stderr, "plimsoll: an array is not freed, as work may still touch it: %s\n",
                     error.what());
        static_cast<void>(new (std::nothrow) std::pair{std::move(view_), std::move(owner_)});
      }
      view_ = {};
    });
  if (!owner_) return;
  const nb::error_scope pending_exception;
  owner_.reset();
}

void Memory::release() {
  const Stream* stream = order_.stream;
  if (stream == nullptr || block_.bytes == 0) return;
  if (owner_ && stream->device().info().name.starts_with("sycl:")) {
    // dpnp drops its operands in a host task, where a wait for the queue would never end.
    order_.follow_users();
    drop_after(*stream, block_, std::move(owner_));
    return;
  }
  if (!is_allocated_) {
    owner_ ? order_.wait_for_users() : order_.follow_users();
    return;
  }
  const Device device = stream->device();
  for (const Stream* user : order_.users) device.declare_use(block_, *user);
  if (order_.has_unknown_users) {
    device.deallocate_after_all(block_.pointer);
  } else {
    device.deallocate(block_, *stream);
  }
}

void Memory::Order::follow_users() const {
  if (stream == nullptr) return;
  if (has_unknown_users) detail::wait_for_all_work(stream->device());
  for (const Stream* user : users) stream->wait_for(*user);
}

void Memory::Order::wait_for_users() const {
  bool needs_all_work = has_unknown_users;
  try {
    stream->synchronize();
    for (const Stream* user : users) user->synchronize();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_argument) throw;
    needs_all_work = true;  // A stream that captures cannot be waited for by itself.
  }
  if (needs_all_work) detail::wait_for_all_work(stream->device());
}

const Block& Memory::block() const {
  if (is_inherited()) {
    throw Error{ErrorCode::forked, "the array was made before fork, and the child cannot use it"};
  }
  return block_;
}

void Memory::add_user(nb::object user) {
  add_host_user();
  if (user.is_none()) {
    order_.has_unknown_users = true;
    return;
  }
  const Stream* stream = &*nb::cast<const HeldStream&>(user);
  const auto is_same = [&](const Stream* each) {
    return each->native() == stream->native() && each->device() == stream->device();
  };
  if (std::ranges::any_of(order_.users, is_same)) return;
  users_.push_back(std::move(user));
  order_.users.push_back(stream);
}

void Memory::add_host_user() {
  static_cast<void>(block());
  order_.is_private = false;
}

void Memory::copy_from(const Memory& source) const {
  const Block to = block();
  const Block from = source.block();
  const Order ours = order_;
  const Order theirs = source.order_;
  if (to.bytes == 0) return;
  const WithoutGil released;
  const Stream* stream = ours.stream != nullptr ? ours.stream : theirs.stream;
  if (stream == nullptr) {
    std::memmove(to.pointer, from.pointer, to.bytes);
    return;
  }
  ours.follow_users();
  theirs.follow_users();
  if (theirs.stream != nullptr) stream->wait_for(*theirs.stream);
  try {
    stream->copy(to, from, to.bytes);
  } catch (const std::exception&) {
    stream->synchronize();  // A part of it may have been queued.
    throw;
  }
  if (ours.stream != nullptr && theirs.stream != nullptr && ours.is_private && theirs.is_private) {
    theirs.stream->wait_for(*stream);
  } else {
    stream->synchronize();
  }
}

void bind_memory(nb::module_& module) {
  if (pthread_atfork(nullptr, nullptr, [] { ++Memory::forks; }) != 0) throw std::bad_alloc{};
  // The calls that make every array have no names for their arguments, so that nanobind takes its short path.
  nb::class_<Memory>{module, "Memory"}
      .def("pointer", [](const Memory& memory) { return to_address(memory.block().pointer); })
      .def("add_user", &Memory::add_user, "user"_a.none())
      .def("add_host_user", &Memory::add_host_user)
      .def("copy_from", &Memory::copy_from);
  module.def("allocate_memory", [](nb::object stream, std::size_t bytes, const OptionRow& options) {
    return Memory::allocate(std::move(stream), bytes, options_of(options));
  });
  module.def("borrow_buffer", borrow_buffer);
  module.def("copy_of_buffer", copy_of_buffer);
  module.def(
      "memory_at",
      [](nb::object stream, std::uintptr_t pointer, std::size_t bytes, nb::object owner) {
        return Memory::of_foreign(std::move(stream), to_pointer(pointer), bytes,
                                  std::make_shared<Keepsake>(std::move(owner)));
      },
      "stream"_a.none(), "pointer"_a, "size_bytes"_a, "owner"_a);
}

}  // namespace plimsoll::python
