#pragma once

#include <plimsoll/export.h>

#include <cstddef>
#include <memory>
#include <plimsoll/statistics.hpp>

namespace plimsoll {
namespace detail {
class ArenaHandle;
struct Access;
}  // namespace detail

/// A copyable handle to memory that serves only the requests that name it in AllocateOptions::arena.
/// Device::reserve and Device::wrap_memory make them. Its blocks are freed with Device::deallocate.
///
/// A reservation goes back to the device once its last handle and block are gone and their queued work
/// has finished. Dropping the last handle to wrapped memory waits for that work, so that the owner can
/// free the memory afterwards.
class PLIMSOLL_API Arena {
 public:
  /// An empty handle, to be assigned later.
  Arena() noexcept = default;

  [[nodiscard]] std::size_t capacity_bytes() const;
  [[nodiscard]] Statistics statistics() const;

  explicit operator bool() const noexcept { return handle_ != nullptr; }

 private:
  friend struct detail::Access;
  std::shared_ptr<detail::ArenaHandle> handle_;
};

}  // namespace plimsoll
