#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <plimsoll/buffer.hpp>

#include "library/buffer/advisor.hpp"
#include "library/buffer/open_views.hpp"
#include "library/buffer/ordering.hpp"
#include "library/buffer/replica.hpp"
#include "library/transfer/shared_memory.hpp"

namespace plimsoll::detail {

/// A Buffer, a Region or a view is a handle to one of these. docs/architecture.md walks through it.
///
/// It is thread-safe. Its lock comes before all others. It is not held while the host waits for a view, nor
/// while device memory is allocated, which may spill other buffers.
class BufferCore : public std::enable_shared_from_this<BufferCore> {
 public:
  /// The last copy of the result ends it.
  static std::shared_ptr<BufferCore> create(RawBuffer::Shape shape, const BufferOptions& options);

  // One of these gives it its first memory, before it is shared.
  void start_on_host(Address address, HostData how, std::shared_ptr<void> owner);
  void start_uninitialized(const DeviceStream& stream, const Site& site);
  /// Without `release`, the address is a block of the stream's device.
  void start_on_device(const DeviceStream& stream, Address address, std::function<void()> release);
  void start_in(std::shared_ptr<SharedMemory> memory);

  [[nodiscard]] std::size_t count() const noexcept { return shape_.count; }
  [[nodiscard]] std::size_t bytes() const noexcept { return shape_.count * shape_.element_bytes; }
  [[nodiscard]] std::uint64_t version() const noexcept { return version_.load(std::memory_order_relaxed); }

  struct Opened {
    /// Zero for an empty view, which need not be closed.
    std::uint64_t ticket = 0;
    Block block{};
  };
  /// A null stream is the host. `contents` are copied in before the other replicas count as stale.
  Opened open(const DeviceStream* stream, Intent intent, Part part, const Site& site,
              const Source* contents = nullptr);
  void close(std::uint64_t ticket, const DeviceStream* stream) noexcept;
  void prefetch(const DeviceStream* stream, Part part, const Site& site);
  void evict(const DeviceCore& device);
  void settle();

  void set_pinned(bool is_pinned);
  void set_priority(int priority);
  [[nodiscard]] BufferStatistics statistics();

  // BufferEvictor calls these.
  /// Gives the replica its present rank in its queue, or takes it out if it cannot be spilled.
  void rank(Replica& replica, std::uint64_t now);
  bool spill(Replica& replica);
  void write_back(Replica& replica);

 private:
  using Lock = std::unique_lock<std::mutex>;

  BufferCore(RawBuffer::Shape shape, const BufferOptions& options);
  /// Throws after fork.
  [[nodiscard]] Lock lock();
  [[nodiscard]] std::string name() const;
  [[nodiscard]] ByteInterval whole() const noexcept { return {0, bytes()}; }

  // These are in buffer_views.cpp.
  [[nodiscard]] ByteInterval interval_of(Part part) const;
  [[nodiscard]] Replica& replica_for(const DeviceStream* stream, Intent intent, ByteInterval interval);
  [[nodiscard]] Replica& replica_on(DeviceCore& device);
  /// Throws on a conflict. The caller removes the view again with remove_view.
  std::uint64_t add_view(const OpenView& view);
  OpenView remove_view(std::uint64_t ticket) noexcept;
  void refuse_implicit_move(const Replica& replica, ByteInterval interval, const Site& site) const;
  void make_others_stale(const Replica& replica, ByteInterval interval);
  /// Waits, without the lock, for the work that a use with this intent must follow.
  static void await_on_host(Replica& replica, ByteInterval interval, Intent intent, Lock& lock);
  [[nodiscard]] static bool is_viewed(const Replica& replica) noexcept { return replica.open_views != 0; }
  [[nodiscard]] Block block_of(const Replica& replica, ByteInterval interval) const;

  // These are in buffer_moves.cpp.
  /// Returns what another replica has of `interval`, and this one lacks.
  [[nodiscard]] ByteIntervals stale_in(const Replica& replica, ByteInterval interval) const;
  /// Returns what no other replica has.
  [[nodiscard]] ByteIntervals only_in(const Replica& replica) const;
  // These two may unlock for a while. `user` is the stream that wants the memory.
  void give_memory(Replica& replica, MoveStreams& move_streams, const DeviceStream* user, const Site& site,
                   Lock& lock);
  void give_device_memory(Replica& replica, const DeviceStream& stream, const DeviceStream& user,
                          const Site& site, Lock& lock);
  void give_host_memory();
  /// With a `site`, a view has caused the moves, and they may lead to advice.
  std::optional<Advice> update(Replica& to, ByteIntervals wanted, MoveStreams& move_streams,
                               const Site* site);
  void move(Replica& to, Replica& from, const ByteIntervals& intervals, MoveStreams& move_streams);
  void prepare_to_save(const Replica& replica);
  void save(Replica& replica);
  static void free_memory(Replica& replica, const SyncPoints& work);
  /// Frees the memory for any stream, which then waits for its uses and for no later work.
  static void free_after_uses(Replica& replica);
  /// Call it after anything that can change the replicas' ranks, other than time.
  void note_change() noexcept;
  [[nodiscard]] bool is_idle(const Replica& replica) const noexcept;
  [[nodiscard]] bool can_spill(const Replica& replica) const noexcept;
  void record(Event event, const Replica& replica) const;

  // This is in buffer_core.cpp.
  void finish() noexcept;

  Origin origin_;
  RawBuffer::Shape shape_;
  LabelId label_;
  bool is_strict_;
  std::atomic<std::uint64_t> version_;
  HostData host_data_ = HostData::owned;
  /// It keeps the memory that the buffer started with.
  std::shared_ptr<void> owner_;
  /// Only a Region has this.
  std::shared_ptr<SharedMemory> shared_;

  std::mutex mutex_;
  /// The first is the host's writable replica, the second any borrowed read-only one. None is removed.
  std::deque<Replica> replicas_{1};
  OpenViews views_;
  bool is_pinned_ = false;
  int priority_ = 0;
  BufferStatistics statistics_;
  Advisor advisor_;
};

}  // namespace plimsoll::detail
