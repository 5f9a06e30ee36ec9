#pragma once

#include <chrono>
#include <cstdint>
#include <span>

#include "support/base/range.hpp"

/// How the library's pagers and the tracer's gate find each other. The two have separate C++ runtimes, so no
/// exception and no ownership passes between them.
namespace plimsoll::detail {

/// Describes one command that the program is about to give to a device.
struct Submission {
  /// It is the same for each launch of one kernel or graph, and zero for a copy or a fill.
  std::uint64_t kernel = 0;
  /// These are the aligned words of the arguments. Any of them may or may not be a pointer.
  std::span<const Address> words{};
  /// A copy or a fill touches these.
  std::span<const Range> ranges{};
};

/// What the tracer tells one pager, and asks of it. It is thread-safe. The tracer calls it outside the gate,
/// with none of its own locks held, and so that the hooks see the pages that it takes.
class PagerLink {
 public:
  /// The pager may close the gate here. It returns true if it wants to learn how long the command takes.
  /// Commands that are only being captured are not shown.
  virtual bool before_submission(const Submission& submission) noexcept = 0;
  /// Reports the duration of the last command of that kernel for which it was wanted.
  virtual void note_duration(std::uint64_t kernel, std::chrono::nanoseconds duration) noexcept = 0;
  /// Returns the live block around an address, or an empty range. It never waits for the gate.
  virtual Range block_around(Address address) noexcept = 0;
  /// Something other than this process's commands may reach the block around `address`. So its pages come to
  /// the device if they can, and then stay where they are until it is freed.
  virtual void pin(Address address) noexcept = 0;
  /// Gives up to `bytes` of the device's memory back to the driver, and returns how many it did. It sends
  /// live data to the host only with `may_evict`.
  virtual std::size_t give_back(std::size_t bytes, bool may_evict) noexcept = 0;
  /// Does the same for another pager, with pages that are not needed for the next `submissions`. The other
  /// holds its own lock, so this one gives nothing while it is busy.
  virtual std::size_t lend(std::size_t bytes, std::uint64_t submissions) noexcept = 0;

 protected:
  PagerLink() = default;
  ~PagerLink() = default;
};

/// Says what a pager did while the gate was closed once.
struct PagingRecord {
  std::size_t loaded_bytes = 0;
  std::size_t evicted_bytes = 0;
  /// So many bytes of live pages are on the host now.
  std::size_t on_host_bytes = 0;
  /// The live pages of both sides together have never taken more than this.
  std::size_t peak_live_page_bytes = 0;
  /// The device stood idle for this long, and the link was busy for `copying` of it.
  std::chrono::nanoseconds lost{};
  std::chrono::nanoseconds copying{};
  /// A device may have several pagers, and each record is about one.
  const PagerLink* pager = nullptr;
};

/// Holds back all work of the process on one family of devices, so that pages can change sides. It is
/// thread-safe.
class Gate {
 public:
  /// `device` is a name such as "cuda:0". The pager is used until it is removed, or its context ends.
  virtual void add_pager(const char* device, PagerLink& pager) noexcept = 0;
  virtual void remove_pager(PagerLink& pager) noexcept = 0;

  /// Holds other threads' submissions, and waits for all queued work in every context. It fails, and holds
  /// nothing, during a capture, if some way to submit is not hooked, or once `patience` has run out. One
  /// thread at a time has the gate. Until `open`, that thread's own commands pass and are not recorded.
  [[nodiscard]] virtual bool close(std::chrono::nanoseconds patience) noexcept = 0;
  virtual void open() noexcept = 0;

  /// Returns how much more of the device a pager may take, within the run's budget and the card. It is cheap.
  virtual std::size_t room_bytes(const char* device) noexcept = 0;
  /// Returns what is left of the run's host limit. It is cheap.
  virtual std::size_t host_room_bytes() noexcept = 0;
  /// Has the run's own heap and the driver's pools give back what they do not use, on both sides. It waits
  /// for no work, and does nothing for the pager of that heap. The gate must be open.
  virtual void trim_others(const char* device) noexcept = 0;
  /// Has the device's other pagers `lend`, and returns the bytes that they did. The gate must be open.
  virtual std::size_t borrow(const char* device, const PagerLink& borrower, std::size_t bytes,
                             std::uint64_t submissions) noexcept = 0;
  /// The first record also tells the user that paging has begun.
  virtual void record(const char* device, const PagingRecord& record) noexcept = 0;

 protected:
  Gate() = default;
  ~Gate() = default;
};

}  // namespace plimsoll::detail
