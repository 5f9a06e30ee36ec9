#pragma once

#include <plimsoll/export.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <plimsoll/device.hpp>

// Where oneMKL's SYCL libraries get the memory that they allocate for themselves. The program's own
// allocations are never touched. oneMKL must be loaded, as shared libraries, and the device must be a SYCL
// device: anything else is an Error. See docs/onemkl.md.

namespace plimsoll {
namespace detail {
class OnemklLoan;
}  // namespace detail

namespace onemkl {

/// From now on oneMKL takes its device and shared USM from Plimsoll's heaps, on every thread and every SYCL
/// device. At the budget it finds a full device. Its sycl::buffers belong to no device, so they are charged
/// to the one that their thread has last named here, or else to the first that any thread has named.
PLIMSOLL_API void use_heap(const Device& device);

/// What oneMKL asked for during some calls.
struct Need {
  /// A Workspace of this size serves the same calls.
  std::size_t workspace_bytes = 0;
  /// What oneMKL keeps in the heap until the process ends. Only the first call that wants it shows it.
  std::size_t lasting_bytes = 0;
  /// The sums of its requests for shared USM and for sycl::buffers, which cannot lie in a workspace.
  std::size_t shared_bytes = 0;
  std::size_t buffer_bytes = 0;
};

/// Runs `calls`, in which oneMKL takes its memory from the heap, and returns what it asked for. The calls
/// must be made on this thread, with the stream's device and context.
[[nodiscard]] PLIMSOLL_API Need measure(const Stream& stream, const std::function<void()>& calls);

/// Device memory of the caller's, lent to oneMKL. Every member but assignment is thread-safe.
class PLIMSOLL_API Workspace {
 public:
  /// An empty handle, to be assigned later.
  Workspace() noexcept = default;
  /// The memory must be aligned to 256 bytes. Work that is queued on the stream may still be using it.
  Workspace(const Stream& stream, void* memory, std::size_t bytes);
  Workspace(Workspace&& other) noexcept = default;
  Workspace& operator=(Workspace&& other) noexcept;
  /// It calls `end`, whose error goes to the misuse handler.
  ~Workspace();

  /// Runs `calls`, whose oneMKL calls go to the stream's queue, from this thread. Before oneMKL gets a part
  /// of the memory that earlier work may have used, the thread waits for the stream. If the workspace was too
  /// small, this throws OutOfMemory afterwards, whatever oneMKL made of the refusal.
  void run(const std::function<void()>& calls);

  /// What oneMKL has not freed yet. A sparse handle or a DFT descriptor keeps memory until it is released.
  [[nodiscard]] std::size_t live_bytes() const;

  /// Gives the memory back to the caller, for work on the stream. If oneMKL has blocks in it, this waits for
  /// the stream. If it then still has some, this is an Error, and the memory stays lent.
  void end();

  explicit operator bool() const noexcept { return loan_ != nullptr; }

 private:
  std::shared_ptr<detail::OnemklLoan> loan_;
};

}  // namespace onemkl
}  // namespace plimsoll
