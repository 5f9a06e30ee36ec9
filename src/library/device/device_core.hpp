#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <plimsoll/device.hpp>
#include <unordered_map>

#include "library/device/arena_set.hpp"
#include "library/device/debugger.hpp"
#include "library/device/pools.hpp"
#include "library/device/recorder.hpp"
#include "library/device/stream_anchor.hpp"
#include "library/driver/owned_stream.hpp"
#include "library/heap/heap.hpp"
#include "support/os/fork.hpp"

namespace plimsoll::detail {

/// Everything that the process has on one device: what a Device is a handle to. Thread-safe.
class DeviceCore final : public std::enable_shared_from_this<DeviceCore>, private Reclaimer {
 public:
  struct Settings {
    std::optional<std::size_t> budget_bytes{};
    bool debug = false;
    Recorder* recorder = nullptr;
    /// That of another context or driver on the same card. Without one the device gets its own.
    std::shared_ptr<BudgetAccount> account{};
    /// Gives the device whose budget host memory draws on. Without one, this device's own budget serves.
    std::function<std::shared_ptr<DeviceCore>()> system{};
    /// Where the driver maps pages, what the heap is made of.
    PageKind pages{};
  };

  struct FoundBlock : Heap::LiveBlock {
    MemoryKind kind = MemoryKind::device;
    bool has_overflowed = false;
  };

  static std::shared_ptr<DeviceCore> create(std::shared_ptr<Driver> driver, const Settings& settings);
  /// Every core that this process has made and not destroyed.
  static std::vector<std::shared_ptr<DeviceCore>> all();
  DeviceCore(const DeviceCore&) = delete;
  DeviceCore& operator=(const DeviceCore&) = delete;
  /// Waits for queued work and gives all memory back. The devices that users open are never destroyed.
  ~DeviceCore() override;

  Address allocate(std::size_t bytes, const StreamRef& stream, const AllocateOptions& options,
                   const Site& site) {
    if (bytes - 1 < fast_path_bytes_ && options.alignment == granule_bytes && options.label.empty() &&
        options.arena == nullptr && asks_for_device_memory(options) && !is_inherited()) [[likely]] {
      const std::size_t rounded = align_up(bytes, granule_bytes);
      const Request request{bytes, rounded, granule_bytes, 0, heap_.class_for(rounded)};
      const std::uint64_t id = fast_id(stream);
      if (const Address address = id != 0 ? heap_.try_allocate(request, id) : 0) [[likely]] {
        return address;
      }
    }
    return allocate_with_care(bytes, stream, options, site);
  }

  void* allocate_pointer(std::size_t bytes, const StreamRef& stream, const AllocateOptions& options,
                         const Site& site) {
    if (!has_pointers_ && bytes != 0) [[unlikely]] {
      refuse_pointers();
    }
    return pointer_to(allocate(bytes, stream, options, site));
  }

  /// Throws on misuse. A block whose guards were overwritten is freed all the same.
  void deallocate(Address address, const StreamRef& stream) {
    if (!is_plain() || stream.is_unordered ||
        stream.id == fenced_stream_id_.load(std::memory_order_relaxed) || arenas_.may_shadow_blocks() ||
        !try_deallocate(heap_, address, stream)) [[unlikely]] {
      deallocate_with_care(address, stream);
    }
  }

  /// Frees in the order of the caller's event.
  void deallocate_after(Address address, void* event);

  /// Frees in the order of every stream's work so far.
  void deallocate_after_all(Address address);
  /// Waits for every stream. It ruins captures, but holds up no other thread.
  void synchronize();

  /// For a BlockCache, whose blocks are labelled and aligned, and so never take the path of `allocate`.
  Address try_allocate_cached(std::size_t bytes, std::size_t alignment, LabelId label, std::uint64_t id) {
    if (bytes - 1 >= fast_path_bytes_ || is_inherited()) return 0;
    const std::size_t rounded = align_up(bytes, alignment);
    return heap_.try_allocate({bytes, rounded, alignment, label, heap_.class_for(rounded)}, id);
  }
  /// From now on each free on the default stream records its fence, as a thread in the background must not.
  void fence_default_frees() noexcept;

  /// Frees once `work` has finished.
  void deallocate_after(Address address, const Marks& work);
  /// A block that no queued work can touch.
  Address allocate_at_once(std::size_t bytes, AllocateOptions options);

  /// Host memory for a transfer, outside debug mode and the trace. Without a stream, the host may write it at
  /// once.
  Address take_staging(std::size_t bytes, const std::optional<StreamRef>& stream);
  void return_staging(Address address, const StreamRef& stream) noexcept;
  /// Device memory outside debug mode and the trace, which no queued work touches when it comes or goes.
  Address take_untraced(std::size_t bytes, std::size_t alignment, LabelId label);
  void return_untraced(Address address) noexcept;

  /// Frees on the stream that allocated, or after all work if that stream is not known to be alive.
  /// False if the block is not this device's.
  bool deallocate_anywhere(Address address);
  /// Why `address` cannot be freed.
  [[nodiscard]] Error describe_misuse(Address address);

  /// The live block that holds an address.
  [[nodiscard]] std::optional<FoundBlock> find_block(Address address);

  /// `stream` comes from the activate_for_use of any device.
  void declare_use(Address address, const ActiveStream& stream);
  [[nodiscard]] Block describe_block(Address address, std::size_t bytes) const;
  [[nodiscard]] bool would_fit(std::size_t bytes, const AllocateOptions& options);

  std::shared_ptr<StreamAnchor> make_stream();
  /// Null if `theirs` turns out to be the default stream.
  std::shared_ptr<StreamAnchor> wrap_stream(void* theirs);
  void release_stream(std::uint64_t id) noexcept;
  [[nodiscard]] StreamRef default_stream() const noexcept { return default_stream_; }
  [[nodiscard]] Backlog& default_backlog() noexcept { return default_backlog_; }
  [[nodiscard]] ActiveStream activate(const StreamRef& stream) {
    refuse_after_fork();
    return streams_.activate(stream);
  }

  std::shared_ptr<ArenaHeap> reserve(std::size_t bytes);
  void close_arena(std::shared_ptr<ArenaHeap> arena) noexcept;
  /// The result must not outlive the device.
  [[nodiscard]] std::shared_ptr<void> charge(std::size_t bytes, std::string_view label);

  [[nodiscard]] std::size_t resolve(Budget budget);
  void set_budget(std::size_t bytes);
  /// Under `plimsoll run`: makes the run's budget the most that can be set, and lets the tracer sample the
  /// heap.
  void join_run();

  std::size_t trim(const TrimOptions& options);
  void set_pressure_callback(PressureCallback callback);
  /// Of this thread, and of any device.
  [[nodiscard]] static bool is_in_pressure_callback() noexcept { return callback_depth != 0; }
  [[nodiscard]] Statistics statistics();
  [[nodiscard]] std::vector<Holder> holders();

  /// Adds an event of this device to the trace, if there is one.
  void record(Event event) const noexcept;
  void count_transfers(Route route, TransferCount count) noexcept;
  [[nodiscard]] TransferCount transfers(Route route) const;

  void refuse_after_fork() const;
  [[nodiscard]] bool is_inherited() const noexcept { return origin_.is_inherited(); }

  [[nodiscard]] Driver& driver() const noexcept { return *driver_; }
  [[nodiscard]] Heap& heap() noexcept { return heap_; }
  [[nodiscard]] Pools& pools() noexcept { return pools_; }
  [[nodiscard]] const std::shared_ptr<BudgetAccount>& account() const noexcept { return account_; }
  /// The device whose budget host memory draws on.
  [[nodiscard]] std::shared_ptr<DeviceCore> system() { return system_ ? system_() : shared_from_this(); }
  [[nodiscard]] ArenaSet& arenas() noexcept { return arenas_; }
  [[nodiscard]] StreamTable& streams() noexcept { return streams_; }
  [[nodiscard]] std::size_t budget_bytes() const { return account_->balance().budget_bytes; }
  /// What the math layer keeps for the device, under the process's mutex.
  [[nodiscard]] std::shared_ptr<void>& math() noexcept { return math_; }
  /// Null outside debug mode.
  [[nodiscard]] const Debugger* debugger() const noexcept { return debugger_.get(); }

 private:
  DeviceCore(std::shared_ptr<Driver> driver, const Settings& settings);

  static bool asks_for_device_memory(const AllocateOptions& options) noexcept {
    return options.kind == MemoryKind::device && options.affinity == Affinity::device &&
           !options.read_mostly && !options.overflow;
  }
  [[nodiscard]] bool is_plain() const noexcept { return !is_instrumented_ && !origin_.is_inherited(); }

  /// Of a stream that is not capturing. Zero if it cannot be recognised again.
  std::uint64_t id_of(const StreamRef& stream) const {
    return stream.id != 0 ? stream.id : driver_->stream_id(stream.handle);
  }

  /// The id under which a stream's lane may serve it now, or zero.
  std::uint64_t fast_id(const StreamRef& stream) const {
    return stream.can_capture && driver_->is_capturing(stream.handle) ? 0 : id_of(stream);
  }

  bool try_deallocate(Heap& heap, Address address, const StreamRef& stream) {
    // Destructors free after a device reset too.
    if (stream.can_capture && driver_->is_gone_or_capturing(stream.handle)) return false;
    const std::uint64_t id = id_of(stream);
    return id != 0 && heap.try_deallocate(address, id, stream.id != 0 ? nullptr : stream.handle);
  }

  Address place(Heap& heap, const Request& request, const StreamRef& stream,
                std::chrono::nanoseconds timeout);
  // What the fast paths fall back on takes copies, so that their own values can stay in registers.
  Address allocate_with_care(std::size_t bytes, StreamRef stream, const AllocateOptions& options, Site site);
  /// Turns to the overflow pool if the options allow it and the heap has no room. `heap` is where it ended.
  Address place_or_overflow(Heap*& heap, Request request, const StreamRef& stream,
                            const AllocateOptions& options);
  /// With `active`, `stream` only stands for it in the trace.
  void deallocate_with_care(Address address, StreamRef stream,
                            const std::optional<ActiveStream>& active = {});
  bool free_in_any_heap(Address address, const StreamRef& stream, std::optional<ActiveStream> active);

  /// Visits the arenas, the ordinary heap and the pools, until `visit` is true.
  template <class Visit>
  bool any_heap(Visit visit) {
    return arenas_.any_of([&](ArenaHeap& arena) { return visit(arena.heap); }) || visit(heap_) ||
           pools_.find([&](Pools::Pool& pool) { return visit(pool.heap); }) != nullptr;
  }
  [[nodiscard]] std::optional<FoundBlock> find_in_heaps(Address address);
  /// A stream that is never given work, so that what is allocated on it without waits is ready at once.
  [[nodiscard]] StreamRef idle_stream();

  [[noreturn]] void refuse_pointers() const;
  [[noreturn]] void refuse_past_cap(const Request& request) const;
  Heap& heap_for(const AllocateOptions& options);
  [[nodiscard]] Request request_for(std::size_t bytes, const AllocateOptions& options,
                                    const Heap& heap) const;
  /// Nothing while the stream captures or the driver is gone.
  [[nodiscard]] std::optional<NativeStream> if_usable(const StreamRef& stream) const;
  /// The stream on which debug mode fills and checks a block of `stream`.
  [[nodiscard]] std::optional<NativeStream> stream_for_checks(const StreamRef& stream);
  [[nodiscard]] Event event(Event::Kind kind, Address address, const StreamRef& stream) const;

  bool collect() override { return arenas_.reap(true) != 0; }
  bool reclaim(const Shortage& shortage) override;

  static inline thread_local unsigned callback_depth = 0;

  Origin origin_;
  bool is_instrumented_;
  bool has_pointers_;
  /// The device's cap on one allocation. Kernels cannot address more, whatever memory is behind a block.
  std::size_t cap_bytes_;
  /// The largest block that may take the fast path. Zero if there is none.
  std::size_t fast_path_bytes_;
  /// No stream's id, until fence_default_frees.
  std::atomic<std::uint64_t> fenced_stream_id_{UINT64_MAX};
  std::shared_ptr<Driver> driver_;
  std::shared_ptr<BudgetAccount> account_;
  std::function<std::shared_ptr<DeviceCore>()> system_;
  StreamTable streams_;
  Heap heap_;
  ArenaSet arenas_;
  Pools pools_;
  std::unique_ptr<Debugger> debugger_;
  Recorder* recorder_;
  std::uint64_t trace_number_ = 0;
  std::size_t ceiling_bytes_ = SIZE_MAX;
  StreamRef default_stream_;
  std::shared_ptr<Timeline> default_timeline_;

  /// Holds the blocks of deallocate_after_all until the next wait for the whole device.
  std::pair<StreamRef, std::shared_ptr<Timeline>> deferred_;
  std::atomic<std::size_t> deferred_bytes_{0};

  Backlog default_backlog_;
  std::optional<OwnedStream> idle_stream_;
  StreamRef idle_ref_;
  std::shared_ptr<Timeline> idle_timeline_;

  std::atomic<std::uint64_t> overflows_{0};
  struct Tally {
    std::atomic<std::uint64_t> transfers{0};
    std::atomic<std::uint64_t> bytes{0};
  };
  std::array<Tally, static_cast<std::size_t>(Route::relayed) + 1> tallies_;
  std::mutex mutex_;
  std::unordered_map<std::uint64_t, std::weak_ptr<StreamAnchor>> anchors_;
  PressureCallback pressure_callback_;
  std::shared_ptr<void> math_;
};

/// Shared by the copies of an Arena.
class ArenaHandle {
 public:
  ArenaHandle(std::shared_ptr<DeviceCore> device, std::shared_ptr<ArenaHeap> arena) noexcept
      : device_{std::move(device)}, arena_{std::move(arena)} {}
  ArenaHandle(const ArenaHandle&) = delete;
  ArenaHandle& operator=(const ArenaHandle&) = delete;
  ~ArenaHandle() { device_->close_arena(std::move(arena_)); }

  [[nodiscard]] DeviceCore& device() const noexcept { return *device_; }
  [[nodiscard]] ArenaHeap& arena() const noexcept { return *arena_; }

 private:
  std::shared_ptr<DeviceCore> device_;
  std::shared_ptr<ArenaHeap> arena_;
};

}  // namespace plimsoll::detail
