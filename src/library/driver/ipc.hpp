#pragma once

#include "library/driver/driver.hpp"
#include "support/base/error.hpp"

namespace plimsoll::detail {

/// A driver has this interface if it can share memory with other processes. Driver's rules apply.
class Ipc {
 public:
  Ipc() = default;
  Ipc(const Ipc&) = delete;
  Ipc& operator=(const Ipc&) = delete;
  virtual ~Ipc() = default;

  /// Throws, with the reason, if other processes cannot have the chunk.
  [[nodiscard]] virtual IpcHandle export_chunk(const Chunk& chunk) = 0;
  /// Takes a handle from export_chunk or Pages::export_pages. The result points to the start of what was
  /// exported.
  [[nodiscard]] virtual std::shared_ptr<void> import_chunk(const IpcHandle& handle, std::size_t bytes) = 0;
};

[[nodiscard]] inline Ipc& require_ipc(const Driver& driver) {
  if (driver.ipc() == nullptr)
    fail(ErrorCode::unsupported, "{} cannot share memory with other processes", driver.info().name);
  return *driver.ipc();
}

}  // namespace plimsoll::detail
