#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <plimsoll/buffer.hpp>

#include "library/buffer/advisor.hpp"
#include "library/buffer/ordering.hpp"
#include "library/buffer/replica.hpp"
#include "library/transfer/shared_memory.hpp"

namespace plimsoll::detail {

/// What a Buffer or a Region and their views are handles to. docs/architecture.md walks through it.
///
/// Thread-safe. Its lock comes before all others. It is not held while the host waits for a view, nor while
/// device memory is allocated, which may spill other buffers.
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

  // For BufferEvictor. A replica that cannot leave now has no state, and the other two leave it alone.
  struct EvictionState {
    int priority = 0;
    std::uint64_t time_to_next_use = 0;
    bool is_clean = false;
    /// To take its memory would make the request wait for another stream.
    bool is_busy_elsewhere = false;
    /// The plain allocation that it lies in. Empty on mapped pages, and once it has been spilled.
    Range first_chunk{};
  };
  [[nodiscard]] std::optional<EvictionState> eviction_state_of(const Replica& replica, std::uint64_t now);
  bool spill(Replica& replica);
  void write_back(Replica& replica);

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct OpenView {
    std::uint64_t ticket = 0;
    Replica* replica = nullptr;
    Stretch stretch;
    Intent intent = Intent::read;
    Site site;
  };

  BufferCore(RawBuffer::Shape shape, const BufferOptions& options);
  /// Throws after fork.
  [[nodiscard]] Lock lock();
  [[nodiscard]] std::string name() const;
  [[nodiscard]] Stretch whole() const noexcept { return {0, bytes()}; }

  // buffer_views.cpp
  [[nodiscard]] Stretch stretch_of(Part part) const;
  [[nodiscard]] Replica& replica_for(const DeviceStream* stream, Intent intent, Stretch stretch);
  [[nodiscard]] Replica& replica_on(DeviceCore& device);
  /// Throws on a conflict. The caller removes the view again with `leave`.
  std::uint64_t enter(OpenView view);
  OpenView leave(std::uint64_t ticket) noexcept;
  void refuse_implicit_move(const Replica& replica, Stretch stretch, const Site& site) const;
  void make_others_stale(const Replica& replica, Stretch stretch);
  /// Waits, unlocked, until no work is left that the intent must follow.
  static void await_on_host(Replica& replica, Stretch stretch, Intent intent, Lock& lock);
  [[nodiscard]] bool is_viewed(const Replica& replica) const noexcept;
  [[nodiscard]] Block block_of(const Replica& replica, Stretch stretch) const;

  // buffer_moves.cpp
  /// What another replica has of `stretch`, and this one lacks.
  [[nodiscard]] Stretches stale_in(const Replica& replica, Stretch stretch) const;
  /// What no other replica has.
  [[nodiscard]] Stretches only_in(const Replica& replica) const;
  // These two may unlock for a while. `user` is the stream that wants the memory.
  void give_memory(Replica& replica, MoveStreams& move_streams, const DeviceStream* user, const Site& site,
                   Lock& lock);
  void give_device_memory(Replica& replica, const DeviceStream& stream, const DeviceStream& user,
                          const Site& site, Lock& lock);
  void give_host_memory();
  /// With a `site`, the moves are a view's doing, and may earn advice.
  std::optional<Advice> bring(Replica& to, Stretches wanted, MoveStreams& move_streams, const Site* site);
  void move(Replica& to, Replica& from, const Stretches& stretches, MoveStreams& move_streams);
  void save(Replica& replica);
  static void free_memory(Replica& replica, const SyncPoints& work);
  /// Frees the memory for any stream, which then waits for its uses and for no later work.
  static void vacate(Replica& replica);
  [[nodiscard]] bool can_leave(const Replica& replica) const noexcept;
  void record(Event event, const Replica& replica) const;

  // buffer_core.cpp
  void finish() noexcept;

  Origin origin_;
  RawBuffer::Shape shape_;
  LabelId label_;
  bool is_strict_;
  std::atomic<std::uint64_t> version_;
  HostData host_data_ = HostData::owned;
  /// Keeps the memory that the buffer started with.
  std::shared_ptr<void> owner_;
  /// Of a region.
  std::shared_ptr<SharedMemory> shared_;

  std::mutex mutex_;
  /// The first is the host's that can be written. Borrowed memory that may only be read is the second. None
  /// is ever removed.
  std::deque<Replica> replicas_{1};
  std::vector<OpenView> views_;
  std::uint64_t last_ticket_ = 0;
  bool is_pinned_ = false;
  int priority_ = 0;
  BufferStatistics statistics_;
  Advisor advisor_;
};

}  // namespace plimsoll::detail
