#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <plimsoll/blocking.hpp>
#include <plimsoll/sycl.hpp>
#include <string>
#include <type_traits>
#include <utility>

namespace plimsoll {
namespace detail {

/// What the copies of one UsmAllocator share.
struct UsmSource {
  UsmSource(const sycl::queue& queue, sycl::property_list given_properties, std::string given_label)
      : device{open_device(queue)},
        stream{queue.is_in_order() ? wrap_queue(device, queue) : Stream{}},
        properties{std::move(given_properties)},
        label{std::move(given_label)} {}

  Device device;
  /// It is empty unless the queue is in order. On any other, a fence would hold back unrelated work.
  Stream stream;
  sycl::property_list properties;
  std::string label;
};

}  // namespace detail

/// Takes the place of sycl::usm_allocator, with memory from the heap. `Kind` is `shared`, which draws on the
/// device's budget, or `host`, which draws on that of "system". The host and every queue may use the elements
/// at once.
///
/// As for sycl::free, work on the elements must have finished before they are freed. The exception is work on
/// the allocator's own queue, if that is in order, unless host tasks both allocate and free the elements. A
/// free never waits for queued work. Every member is thread-safe, and may be called inside a host_task.
template <class T, sycl::usm::alloc Kind, std::size_t Alignment = 0>
class UsmAllocator {
  static_assert(Kind == sycl::usm::alloc::shared || Kind == sycl::usm::alloc::host,
                "a container builds its elements on the host: for device memory, use Array or Buffer");

 public:
  using value_type = T;
  using propagate_on_container_copy_assignment = std::true_type;
  using propagate_on_container_move_assignment = std::true_type;
  using propagate_on_container_swap = std::true_type;
  template <class U>
  struct rebind {  // NOLINT(readability-identifier-naming): the standard names it.
    using other = UsmAllocator<U, Kind, Alignment>;
  };

  /// The properties are kept, and change nothing.
  UsmAllocator(const sycl::queue& queue, const sycl::property_list& properties = {}, std::string label = {})
      : source_{std::make_shared<const detail::UsmSource>(queue, properties, std::move(label))} {}
  UsmAllocator(const sycl::context& context, const sycl::device& device,
               const sycl::property_list& properties = {}, std::string label = {})
      : UsmAllocator{sycl::queue{context, device}, properties, std::move(label)} {}
  template <class U>
  UsmAllocator(const UsmAllocator<U, Kind, Alignment>& other) noexcept : source_{other.source_} {}
  // There is no move, as a container that was moved from may allocate again.
  UsmAllocator(const UsmAllocator&) noexcept = default;
  UsmAllocator& operator=(const UsmAllocator&) noexcept = default;
  ~UsmAllocator() = default;

  /// A request that does not fit throws a sycl::exception with errc::memory_allocation, as SYCL's allocator
  /// does. It has the message of the OutOfMemory that is nested in it.
  [[nodiscard]] T* allocate(std::size_t count) const {
    AllocateOptions options;
    options.alignment = std::max({options.alignment, alignof(T), Alignment});
    options.label = source_->label;
    options.kind = Kind == sycl::usm::alloc::host ? MemoryKind::pinned : MemoryKind::managed;
    const std::size_t bytes = count > SIZE_MAX / sizeof(T) ? SIZE_MAX : count * sizeof(T);
    try {
      return static_cast<T*>(detail::allocate_elements(device(), bytes, options));
    } catch (const OutOfMemory& error) {
      std::throw_with_nested(
          sycl::exception{sycl::make_error_code(sycl::errc::memory_allocation), error.what()});
    }
  }

  void deallocate(T* elements, std::size_t count) const noexcept {
    detail::deallocate_elements(device(), source_->stream, elements, count * sizeof(T));
  }

  [[nodiscard]] const Device& device() const noexcept { return source_->device; }

  template <class Property>
  [[nodiscard]] bool has_property() const noexcept {
    return source_->properties.template has_property<Property>();
  }
  template <class Property>
  [[nodiscard]] Property get_property() const {
    return source_->properties.template get_property<Property>();
  }

  template <class U, sycl::usm::alloc OtherKind, std::size_t OtherAlignment>
  friend bool operator==(const UsmAllocator& a,
                         const UsmAllocator<U, OtherKind, OtherAlignment>& b) noexcept {
    return Kind == OtherKind && a.device() == b.device();
  }
  template <class U, sycl::usm::alloc OtherKind, std::size_t OtherAlignment>
  friend bool operator!=(const UsmAllocator& a,
                         const UsmAllocator<U, OtherKind, OtherAlignment>& b) noexcept {
    return !(a == b);
  }

 private:
  template <class U, sycl::usm::alloc OtherKind, std::size_t OtherAlignment>
  friend class UsmAllocator;

  std::shared_ptr<const detail::UsmSource> source_;
};

}  // namespace plimsoll
