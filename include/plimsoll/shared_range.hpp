#pragma once

#include <plimsoll/export.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <plimsoll/device.hpp>
#include <string_view>
#include <vector>

namespace plimsoll {
namespace detail {
class SharedMemory;
}  // namespace detail

struct SharedRangeOptions {
  /// A GPU that gets pages of its own at the range's address, so that its kernels run at full speed. It joins
  /// whether or not it is among the devices. If it shares the host's memory, it works on the host's pages.
  /// For an OpenCL GPU, all the devices must be of one context, and they take turns with the host.
  Device own_pages{};
  /// Shown by find_pointer. It is copied.
  std::string_view label{};
};

/// A copyable handle to memory that has one address on the host and on devices of any vendor, so that
/// pointers stored inside it are valid on all of them. It starts as zeros. Host pages draw on the budget of
/// "system", and a GPU's own pages on that GPU's. Dropping the last copy waits for the devices' queued work.
class PLIMSOLL_API SharedRange {
 public:
  /// An empty handle, to be assigned later.
  SharedRange() noexcept = default;
  /// Probes each device, and throws an Error that names the first one that cannot join.
  SharedRange(std::size_t bytes, const std::vector<Device>& devices, const SharedRangeOptions& options = {});

  [[nodiscard]] void* data() const noexcept;
  [[nodiscard]] std::size_t size_bytes() const noexcept;

  /// Copy a part, by default all, from the host's pages to the GPU's own and back, in the order of a stream
  /// of any device. Where no GPU has its own pages, nothing is copied. Where OpenCL devices take turns
  /// with the host, the whole range changes sides, and the other side must leave it alone.
  void move_to_device(const Stream& stream, std::size_t offset = 0, std::size_t bytes = SIZE_MAX) const;
  void move_to_host(const Stream& stream, std::size_t offset = 0, std::size_t bytes = SIZE_MAX) const;

  explicit operator bool() const noexcept { return memory_ != nullptr; }

 private:
  std::shared_ptr<detail::SharedMemory> memory_;
};

}  // namespace plimsoll
