#pragma once

// For code that is written with sycl::buffer and accessors. It needs a SYCL compiler.

#include <memory>
#include <plimsoll/sycl.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace plimsoll {
namespace detail {

template <int Dimensions>
void check_shape(const sycl::range<Dimensions>& shape, std::size_t count) {
  if (shape.size() != count) {
    throw Error{ErrorCode::invalid_argument, "the range has " + std::to_string(shape.size()) +
                                                 " elements, and the data " + std::to_string(count)};
  }
}

}  // namespace detail

/// A sycl::buffer that owns the vector, is on its way to the queue's device, and counts against that device's
/// budget for as long as it lives. It writes nothing back. If it does not fit, the vector is left as it was.
/// The label names it in errors and among the holders.
template <class T, int Dimensions>
sycl::buffer<T, Dimensions> make_sycl_buffer(std::vector<T>&& values, sycl::queue queue,
                                             sycl::range<Dimensions> shape, std::string_view label = {}) {
  detail::check_shape(shape, values.size());
  if (values.empty()) return sycl::buffer<T, Dimensions>{shape};
  struct Owned {
    std::shared_ptr<void> charge;
    std::vector<T> values;
  };
  const auto owned = std::make_shared<Owned>();
  owned->charge = open_device(queue).charge(values.size() * sizeof(T), label);
  owned->values.swap(values);
  sycl::buffer<T, Dimensions> buffer{std::shared_ptr<T>{owned, owned->values.data()}, shape};
  buffer.set_final_data(nullptr);
  queue.submit([&](sycl::handler& group) {
    const sycl::accessor data{buffer, group, sycl::read_only};
    group.single_task([=] { static_cast<void>(data); });
  });
  return buffer;
}

template <class T>
sycl::buffer<T> make_sycl_buffer(std::vector<T>&& values, sycl::queue queue, std::string_view label = {}) {
  const sycl::range<1> shape{values.size()};
  return make_sycl_buffer(std::move(values), std::move(queue), shape, label);
}

/// Lends a Buffer, by way of the host, until the last copy of the result is gone. That counts as an open view
/// which reads and writes.
template <class T, int Dimensions>
sycl::buffer<T, Dimensions> lend_as_sycl_buffer(Buffer<T>& lender, sycl::range<Dimensions> shape,
                                                CallSite site = CallSite::here()) {
  detail::check_shape(shape, lender.size());
  if (lender.size() == 0) return sycl::buffer<T, Dimensions>{shape};
  const auto view = std::make_shared<View<T>>(lender.read_write_host({}, site));
  sycl::buffer<T, Dimensions> buffer{std::shared_ptr<T>{view, view->data()}, shape};
  buffer.set_final_data(view->data());
  return buffer;
}

template <class T>
sycl::buffer<T> lend_as_sycl_buffer(Buffer<T>& lender, CallSite site = CallSite::here()) {
  return lend_as_sycl_buffer(lender, sycl::range<1>{lender.size()}, site);
}

/// Borrows a sycl::buffer, by way of the host, and writes back. Its accessors wait until the result is gone.
template <class T, int Dimensions, class Allocator>
Buffer<T> borrow_sycl_buffer(const sycl::buffer<T, Dimensions, Allocator>& lender,
                             const BufferOptions& options = {}) {
  struct Loan {
    explicit Loan(const sycl::buffer<T, Dimensions, Allocator>& lent) : buffer{lent} {}
    sycl::buffer<T, Dimensions, Allocator> buffer;
    sycl::host_accessor<T, Dimensions> data{buffer};
  };
  const auto loan = std::make_shared<Loan>(lender);
  return Buffer<T>::borrow_with_write_back(loan->data.get_pointer(), lender.size(), options, loan);
}

}  // namespace plimsoll
