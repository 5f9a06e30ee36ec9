#pragma once

#include <plimsoll/export.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <plimsoll/arena.hpp>
#include <plimsoll/call_site.hpp>
#include <plimsoll/device_info.hpp>
#include <plimsoll/error.hpp>
#include <plimsoll/memory.hpp>
#include <plimsoll/options.hpp>
#include <plimsoll/statistics.hpp>
#include <plimsoll/stream.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace plimsoll {

/// Called before a request fails, on the requesting thread and with no lock held. It may free, trim or
/// raise the budget. Return true to have the request tried again.
using PressureCallback = std::function<bool(const Shortage&)>;

/// A copyable handle to one device's heap and budget, which the whole process shares.
/// Every member is thread-safe.
class PLIMSOLL_API Device {
 public:
  /// An empty handle, to be assigned later.
  Device() noexcept = default;

  /// `name` is "auto", "host", "cuda:0", "sycl:0", "opencl:1", "hip:0", or part of a vendor or product name.
  /// "system" is the host memory that all devices' pinned and overflowed blocks draw on. Options that differ
  /// from those of a device in use are an Error with ErrorCode::budget_conflict.
  static Device open(std::string_view name = "auto", const DeviceOptions& options = {});

  /// The device of the caller's queue, in that queue's context: a `sycl::queue*` for the driver "sycl", a
  /// `cl_command_queue` for "opencl". sycl.hpp and opencl.hpp have typed forms. All contexts on one card
  /// share its budget.
  static Device open_for_queue(std::string_view driver, void* queue, const DeviceOptions& options = {});

  /// Opens no device and creates no context.
  static DeviceList list();

  [[nodiscard]] const DeviceInfo& info() const;

  /// A new stream that Plimsoll owns. On CUDA it does not synchronise with the legacy stream.
  [[nodiscard]] Stream make_stream() const;
  /// On CUDA, the legacy stream.
  [[nodiscard]] Stream default_stream() const;
  /// The caller's stream, which must outlive every copy of the result. As fast as an own stream.
  /// CUDA's per-thread stream is another one in each thread, so it is always raw.
  [[nodiscard]] Stream wrap_stream(void* native) const;
  /// The caller's stream, which need only be alive during each call. Every free records an event.
  /// On SYCL and OpenCL both calls take a reference to the queue, and are the same.
  [[nodiscard]] Stream raw_stream(void* native) const;

  /// Blocks until all streams have finished the work queued so far: on CUDA and HIP every stream of the
  /// context, elsewhere those that Plimsoll knows. It ruins any graph capture in progress on the device.
  void synchronize() const;

  /// Memory for work queued on `stream` from now on. Zero bytes give null. It waits for queued work, on the
  /// device or the host, only where it would otherwise be refused. Throws OutOfMemory or Error.
  [[nodiscard]] void* allocate(std::size_t bytes, const Stream& stream, const AllocateOptions& options = {},
                               CallSite site = CallSite::here()) const;
  /// The same, also on devices without pointers.
  [[nodiscard]] Block allocate_block(std::size_t bytes, const Stream& stream,
                                     const AllocateOptions& options = {},
                                     CallSite site = CallSite::here()) const;

  /// Rows that each start at a multiple of the alignment. Free its `block`.
  [[nodiscard]] PitchedBlock allocate_pitched(const Extent& extent, const Stream& stream,
                                              const AllocateOptions& options = {},
                                              CallSite site = CallSite::here()) const;

  /// Returns at once. The memory is reused only after the work queued so far on `stream` and on declared
  /// streams. Null does nothing. Misuse goes to the misuse handler.
  void deallocate(void* pointer, const Stream& stream) const noexcept;
  void deallocate(const Block& block, const Stream& stream) const noexcept;

  /// Frees in the order of an event, a `sycl::event*` or a `cl_event`, in place of a stream.
  void deallocate_after(void* pointer, void* event) const noexcept;
  void deallocate_after(const Block& block, void* event) const noexcept;

  /// For a block whose streams are unknown or gone: frees in the order of all the work that the device has
  /// been given so far. On CUDA and HIP such blocks are set aside until 256 MiB, or 4,096 of them, are
  /// pending. Then, for device memory from CUDA 12.5 on, one call fences the whole device, which fails a
  /// graph capture in progress. In every other case the call waits for the work.
  void deallocate_after_all(void* pointer) const noexcept;

  /// Says that `stream` uses the block too. This covers all that the stream is given until the block is
  /// freed; for a raw or per-thread stream, only what it has been given so far.
  void declare_use(const void* pointer, const Stream& stream) const;
  void declare_use(const Block& block, const Stream& stream) const;

  /// For shareable memory, and on CUDA for device memory too. The importer can reach the block's neighbours
  /// in the same allocation or pages.
  [[nodiscard]] ExportedBlock export_block(const void* pointer) const;
  [[nodiscard]] ImportedBlock import_block(const ExportedBlock& exported) const;

  /// Lets the kernels and copies of each device reach the other's memory, from now on. False if they cannot.
  [[nodiscard]] bool enable_peer_access(const Device& peer) const;

  /// See opencl::set_argument.
  [[nodiscard]] std::shared_ptr<void> bind_argument(void* kernel, unsigned index, Source place) const;

  /// Whether such a request would be granted now, perhaps after waiting for queued work, but without
  /// spilling.
  [[nodiscard]] bool would_fit(std::size_t bytes, const AllocateOptions& options = {}) const;

  [[nodiscard]] std::size_t budget_bytes() const;
  /// Lowering may wait for queued work. Below what cannot be released it throws OutOfMemory, and the old
  /// budget stays.
  void set_budget(Budget budget) const;

  /// Gives free pages back to the driver and returns their bytes. Unless some are to be kept, this device's
  /// free pinned memory goes too.
  std::size_t trim(const TrimOptions& options = {}) const;

  /// Waits for queued work, gives the memory of the blocks back to the driver, and returns how many bytes
  /// went. The blocks keep their addresses and can be freed, but nothing may touch them until they wake. Kept
  /// contents draw on the budget of "system". If it throws, the blocks are still awake. docs/sleep.md says
  /// which memory stays.
  std::size_t sleep(const SleepOptions& options = {}) const;
  /// Gives sleeping blocks memory and their contents again, and returns once every stream may use them. If it
  /// throws, as it does OutOfMemory where they do not fit, they all stay asleep.
  void wake(const WakeOptions& options = {}) const;

  /// Maps `bytes`, rounded up to a page, now, and keeps them from other threads and processes.
  [[nodiscard]] Arena reserve(std::size_t bytes) const;
  /// An arena in memory on this device that the caller owns. It is not charged to the budget.
  [[nodiscard]] Arena wrap_memory(void* pointer, std::size_t bytes) const;

  /// Counts memory that another library takes on this device as reserved, for as long as the result lives.
  /// With a label it is among the holders.
  [[nodiscard]] std::shared_ptr<void> charge(std::size_t bytes, std::string_view label = {}) const;

  /// Lets idle buffers leave for the host when any request on this budget would fail, after the pressure
  /// callback. Until it is called: PLIMSOLL_SPILL.
  void set_spilling(bool is_on, const SpillOptions& options = {}) const;

  /// Replaces the device's callback. An empty one removes it.
  void set_pressure_callback(PressureCallback callback) const;

  [[nodiscard]] Statistics statistics() const;
  /// Live blocks and charges by label, largest first.
  [[nodiscard]] std::vector<Holder> holders() const;
  /// Of the copies that were queued on this device's streams.
  [[nodiscard]] TransferCount transfers(Route route) const;
  /// Starts the peaks again from the present values.
  void reset_peaks() const;

  explicit operator bool() const noexcept { return core_ != nullptr; }
  friend bool operator==(const Device& a, const Device& b) noexcept { return a.core_ == b.core_; }
  friend bool operator!=(const Device& a, const Device& b) noexcept { return a.core_ != b.core_; }

 private:
  friend struct detail::Access;
  std::shared_ptr<detail::DeviceCore> core_;
};

struct PointerInfo {
  Device device;
  MemoryKind kind = MemoryKind::device;
  /// The whole block, or the whole SharedRange.
  Block block;
  std::string label;
  /// Device memory was asked for, and pinned memory was given past the budget.
  bool has_overflowed = false;
};

/// The live block or SharedRange, on any device, that a pointer points into. Nothing for other memory.
PLIMSOLL_API std::optional<PointerInfo> find_pointer(const void* pointer);

/// The library's version, such as "0.1.0".
PLIMSOLL_API const char* version() noexcept;

}  // namespace plimsoll
