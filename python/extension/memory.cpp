#include "memory.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <plimsoll/blocking.hpp>
#include <plimsoll/buffer.hpp>

namespace plimsoll::python {
namespace {

/// The bytes of an object with the buffer protocol, which cannot be resized meanwhile.
std::unique_ptr<Memory> memory_of_object(nb::handle object) {
  auto buffer = std::make_unique<Py_buffer>();
  if (PyObject_GetBuffer(object.ptr(), buffer.get(), PyBUF_C_CONTIGUOUS) != 0) throw nb::python_error{};
  const std::shared_ptr<Py_buffer> owner{buffer.release(), [](Py_buffer* exported) {
                                           call_or_sleep([&] { PyBuffer_Release(exported); });
                                           delete exported;
                                         }};
  return Memory::of_foreign(nb::none(), owner->buf, static_cast<std::size_t>(owner->len), owner);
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

Memory::Memory(nb::object stream) {
  if (stream.is_none()) return;
  order_.stream = &*nb::cast<const HeldStream&>(stream);
  streams_.push_back(std::move(stream));
}

std::unique_ptr<Memory> Memory::allocate(nb::object stream, std::size_t bytes,
                                         const AllocateOptions& options) {
  const Stream& on = *nb::cast<const HeldStream&>(stream);
  auto memory = std::make_unique<Memory>(std::move(stream));
  memory->block_ = without_gil([&] { return on.device().allocate_block(bytes, on, options, {}); });
  memory->is_allocated_ = true;
  return memory;
}

std::unique_ptr<Memory> Memory::of_view(nb::object stream, detail::RawView view) {
  auto memory = std::make_unique<Memory>(std::move(stream));
  memory->block_ = view.block();
  memory->view_ = std::move(view);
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
  without_gil([this] {
    try {
      if (process_ == getpid()) release();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "plimsoll: an array is not freed, as work may still touch it: %s\n", error.what());
      static_cast<void>(new (std::nothrow) std::pair{std::move(view_), std::move(owner_)});
    }
    view_ = {};
  });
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
  if (process_ != getpid()) {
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
  streams_.push_back(std::move(user));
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
  nb::class_<Memory>{module, "Memory"}
      .def("pointer", [](const Memory& memory) { return to_address(memory.block().pointer); })
      .def("add_user", &Memory::add_user, "user"_a.none())
      .def("add_host_user", &Memory::add_host_user)
      .def("copy_from", &Memory::copy_from, "source"_a);
  module.def(
      "allocate_memory",
      [](nb::object stream, std::size_t bytes, const OptionRow& options) {
        return Memory::allocate(std::move(stream), bytes, options_of(options));
      },
      "stream"_a, "size_bytes"_a, "options"_a);
  module.def("memory_of_object", memory_of_object, "data"_a);
  module.def(
      "memory_at",
      [](nb::object stream, std::uintptr_t pointer, std::size_t bytes, nb::object owner) {
        return Memory::of_foreign(std::move(stream), to_pointer(pointer), bytes,
                                  std::make_shared<Keepsake>(std::move(owner)));
      },
      "stream"_a.none(), "pointer"_a, "size_bytes"_a, "owner"_a);
}

}  // namespace plimsoll::python
