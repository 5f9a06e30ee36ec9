#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace plimsoll {
namespace detail {
struct Access;
}  // namespace detail

/// The values equal those of plimsoll_kind in the C interface. Later releases may add more.
enum class MemoryKind : std::uint8_t {
  /// The device's own memory.
  device = 0,
  /// Host memory that the device's kernels and copies reach directly. It draws on the budget of "system".
  pinned = 1,
  /// One pointer for host and device; the driver moves the pages.
  managed = 2,
  /// Device memory inside one physical allocation that is never remapped, for IPC and GPU-aware MPI.
  shareable = 3,
  /// Of a SharedRange. It cannot be asked of Device::allocate.
  shared_address = 4,
};

/// Where managed memory prefers to live.
enum class Affinity : std::uint8_t { device = 0, host = 1 };

/// An allocation on any device, with or without pointers. It does not own the memory.
struct Block {
  /// Null on a device without pointers.
  void* pointer = nullptr;
  /// On a device without pointers: the driver's buffer, and the block's place in it.
  void* buffer = nullptr;
  std::size_t offset = 0;
  std::size_t bytes = 0;
  /// Identifies the block to Device::deallocate. Zero for an empty block.
  std::uint64_t id = 0;
};

/// The size of a box of bytes.
struct Extent {
  std::size_t row_bytes = 0;
  std::size_t rows = 1;
  std::size_t slices = 1;
};

/// The distances from one row to the next, and from one slice to the next. Zero means without a gap.
struct Pitch {
  std::size_t row_bytes = 0;
  std::size_t slice_bytes = 0;
};

struct PitchedBlock {
  Block block;
  Pitch pitch;
};

/// Names a block to other processes on this machine. It is plain bytes, to be sent in any way.
struct ExportedBlock {
  std::array<unsigned char, 128> bytes{};
};

/// A copyable handle to another process's block, which must outlive it. Dropping the last copy waits for the
/// device's queued work.
class ImportedBlock {
 public:
  [[nodiscard]] void* data() const noexcept { return data_.get(); }
  [[nodiscard]] std::size_t size_bytes() const noexcept { return data_ ? bytes_ : 0; }

 private:
  friend struct detail::Access;
  std::shared_ptr<void> data_;
  std::size_t bytes_ = 0;
};

}  // namespace plimsoll
