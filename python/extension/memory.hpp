#pragma once

#include <atomic>
#include <memory>
#include <plimsoll/view.hpp>
#include <vector>

#include "binding.hpp"

namespace plimsoll::python {

/// Bytes that stay valid while this lives, and after that until their work has finished. Arrays and all that
/// other libraries make of them share one. It is invisible to Python's collector, so it is released only when
/// nothing at all can reach it. The GIL guards its members.
class Memory {
 public:
  /// `stream` is a HeldStream, or None for memory that only the host uses.
  static std::unique_ptr<Memory> allocate(nb::object stream, std::size_t bytes,
                                          const AllocateOptions& options);
  static std::unique_ptr<Memory> of_view(nb::object stream, detail::RawView view);
  /// `owner` is dropped with the GIL held.
  static std::unique_ptr<Memory> of_foreign(nb::object stream, void* pointer, std::size_t bytes,
                                            std::shared_ptr<void> owner);

  explicit Memory(nb::object stream);
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory();

  [[nodiscard]] const Block& block() const;

  /// Another library queues work on `user`, a HeldStream. With None its streams are unknown.
  void add_user(nb::object user);
  /// Another library reads or writes it on the host.
  void add_host_user();

  /// Blocks, unless both are on streams and no other library has seen either.
  void copy_from(const Memory& source) const;

 private:
  /// A copy of the members that can be used without the GIL.
  struct Order {
    const Stream* stream = nullptr;
    std::vector<const Stream*> users{};
    bool has_unknown_users = false;
    bool is_private = true;

    void follow_users() const;
    /// On the host, and for its own stream too.
    void wait_for_users() const;
  };

  friend void bind_memory(nb::module_& module);

  [[nodiscard]] bool is_inherited() const noexcept { return generation_ != forks; }
  void release();

  /// It counts the forks that led to this process. To ask for the process's id would take a system call.
  static inline std::atomic<unsigned> forks{0};

  Block block_;
  Order order_;
  nb::object stream_;
  std::vector<nb::object> users_;
  bool is_allocated_ = false;
  bool is_view_ = false;
  detail::RawView view_;
  std::shared_ptr<void> owner_;
  unsigned generation_ = forks;
};

/// Returns the lengths of an array's axes, or its strides. A null pointer gives an empty tuple.
template <class Number>
nb::object tuple_of(const Number* numbers, int count) {
  nb::object tuple = nb::steal(PyTuple_New(numbers != nullptr ? count : 0));
  if (!tuple.is_valid()) throw nb::python_error{};
  for (int axis = 0; numbers != nullptr && axis < count; ++axis)
    PyTuple_SET_ITEM(tuple.ptr(), axis, nb::cast(numbers[axis]).release().ptr());
  return tuple;
}

}  // namespace plimsoll::python
