#pragma once

#include <memory>
#include <optional>
#include <plimsoll/device.hpp>

#include "library/device/arena_set.hpp"
#include "library/device/debugger.hpp"
#include "library/device/owned_streams.hpp"
#include "library/device/pressure_handler.hpp"
#include "library/device/recorder.hpp"
#include "library/device/transfers_in_flight.hpp"
#include "library/driver/graphs.hpp"
#include "library/residency/overflow.hpp"
#include "library/residency/sleep.hpp"
#include "support/os/fork.hpp"

namespace plimsoll::detail {

/// Holds everything that the process has on one device, and sends each request to the heap that serves it. A
/// Device is a handle to one. It is thread-safe.
class DeviceCore final : public std::enable_shared_from_this<DeviceCore> {
 public:
  struct Settings {
    std::optional<std::size_t> budget_bytes{};
    bool debug = false;
    Recorder* recorder = nullptr;
    /// This is the group of another context or driver on the same card. Without one the device gets its own.
    std::shared_ptr<HeapGroup> heap_group{};
    /// It gives the device whose budget host memory draws on. Without one, this device's own budget serves.
    std::function<std::shared_ptr<DeviceCore>()> system{};
    /// Under `plimsoll run` host memory has this limit, and overflow should look like device memory.
    std::optional<std::size_t> host_limit_bytes{};
    /// With one, blocks that may overflow are paged. It outlives the device.
    Gate* gate = nullptr;
  };

  static std::shared_ptr<DeviceCore> create(std::shared_ptr<Driver> driver, const Settings& settings);
  /// Returns every core that this process has made and not destroyed.
  static std::vector<std::shared_ptr<DeviceCore>> all();
  DeviceCore(const DeviceCore&) = delete;
  DeviceCore& operator=(const DeviceCore&) = delete;
  /// Waits for queued work and gives all memory back. The devices that users open are never destroyed.
  ~DeviceCore();

  // These serve blocks. device_blocks.cpp has what is not inline.

  Address allocate(std::size_t bytes, const StreamRef& stream, const AllocateOptions& options,
                   const Site& site) {
    if (is_ordinary(bytes, options)) [[likely]] {
      const LabelId label = options.label.empty() ? 0 : intern_label(options.label);
      const std::uint64_t id = fast_id(stream);
      if (const Address address = try_fast_path(bytes, granule_bytes, label, id)) [[likely]] {
        return address;
      }
      if (const Address address = try_in_turn(bytes, label, id)) return address;
    }
    return allocate_slowly(bytes, stream, options, site);
  }

  void* allocate_pointer(std::size_t bytes, const StreamRef& stream, const AllocateOptions& options,
                         const Site& site) {
    if (!has_pointers_ && bytes != 0) [[unlikely]] {
      refuse_pointers();
    }
    return pointer_to(allocate(bytes, stream, options, site));
  }

  /// This is the fast path of a BlockCache, which knows its label's id. It returns zero on a miss.
  Address try_allocate_cached(std::size_t bytes, std::size_t alignment, LabelId label, std::uint64_t id) {
    return is_ordinary(bytes, {}) ? try_fast_path(bytes, alignment, label, id) : 0;
  }

  /// Returns a block that no queued work can touch.
  Address allocate_at_once(std::size_t bytes, AllocateOptions options);

  /// Does what Heap::resize does, for a block of ordinary memory that was allocated on `stream`.
  Address resize(Address address, std::size_t bytes, const StreamRef& stream, std::string_view label);

  /// Throws on misuse. A block whose guards were overwritten is freed all the same.
  void deallocate(Address address, const StreamRef& stream) {
    if (!frees_plainly(stream) || !try_deallocate(heap_, address, stream)) [[unlikely]] {
      deallocate_slowly(address, stream);
    }
  }

  /// Frees in the order of the caller's event.
  void deallocate_after(Address address, void* event);
  /// Frees once `work` has finished.
  void deallocate_after(Address address, const SyncPoints& work);
  /// Frees in the order of every stream's work so far.
  void deallocate_after_all(Address address);
  /// Frees on the stream that allocated, or after all work if that stream is not known to be alive. It
  /// returns false if the block is not this device's.
  bool deallocate_anywhere(Address address);

  /// Takes a block outside debug mode and the trace. Without a stream, no queued work can touch it.
  Address take_untraced(Heap& heap, std::size_t bytes, std::size_t alignment, LabelId label,
                        const std::optional<StreamRef>& stream = {});
  /// Does the same in the paged heap. Unless it `may_overflow`, it returns zero where live data would have to
  /// go to the host.
  Address take_paged(std::size_t bytes, std::size_t alignment, LabelId label, bool may_overflow);
  void return_untraced(Address address, const std::optional<StreamRef>& stream = {}) noexcept;
  /// Moves a range if it is paged. It returns false unless the range is within a block of device memory.
  bool move_paged(Range range, Affinity to);
  /// Call it before anything but this process's commands can reach a block.
  void pin(Address address) noexcept;

  /// `stream` comes from the activate_for_use of any device.
  void declare_use(Address address, const ActiveStream& stream);
  [[nodiscard]] bool would_fit(std::size_t bytes, const AllocateOptions& options);

  /// Visits the arenas around `address`, the ordinary heap and the heaps of other kinds, until `visit` is
  /// true.
  template <class Visit>
  bool any_heap_around(Address address, Visit visit) {
    return arenas_.any_around(address, [&](ArenaHeap& arena) { return visit(arena.heap); }) || visit(heap_) ||
           kind_heaps_.find([&](KindHeap& each) { return visit(each.heap); }) != nullptr;
  }

  // These concern streams.

  [[nodiscard]] StreamRef default_stream() const noexcept { return default_stream_; }
  [[nodiscard]] Backlog& default_backlog() noexcept { return default_backlog_; }
  [[nodiscard]] ActiveStream activate(const StreamRef& stream) {
    refuse_after_fork();
    return streams_.activate(stream);
  }
  /// Waits for every stream. It ruins captures, but holds up no other thread.
  void synchronize();
  /// From now on each free on the default stream records its fence, as a thread in the background must not.
  void fence_default_frees() noexcept;

  // These concern the budget.

  [[nodiscard]] std::size_t budget_bytes() const { return account().balance().budget_bytes; }
  [[nodiscard]] std::size_t resolve(Budget budget);
  void set_budget(std::size_t bytes);
  /// Makes the budget of `plimsoll run` the most that can be set, and lets the tracer sample the heap.
  void join_run();
  std::shared_ptr<ArenaHeap> reserve(std::size_t bytes);
  void close_arena(std::shared_ptr<ArenaHeap> arena) noexcept;
  /// The result must not outlive the device.
  [[nodiscard]] std::shared_ptr<void> charge(std::size_t bytes, std::string_view label);
  std::size_t trim(const TrimOptions& options);
  // These two are in device_sleep.cpp.
  std::size_t sleep(const SleepOptions& options);
  void wake(const WakeOptions& options);
  [[nodiscard]] Statistics statistics();
  [[nodiscard]] std::vector<Holder> holders();
  void reset_peaks();

  /// Tells whether debug mode, a trace or a pager sees each block.
  [[nodiscard]] bool is_instrumented() const noexcept { return is_instrumented_; }
  /// Adds an event of this device to the trace, if there is one.
  void record(Event event) const noexcept;
  /// A layer above may leave state here, which is destroyed before the heaps. It needs the process's mutex.
  void keep_until_closed(std::shared_ptr<void> object) { kept_.push_back(std::move(object)); }
  void refuse_after_fork() const;
  [[nodiscard]] bool is_inherited() const noexcept { return origin_.is_inherited(); }

  // These give the parts.

  [[nodiscard]] Driver& driver() const noexcept { return *driver_; }
  [[nodiscard]] const std::shared_ptr<HeapGroup>& heap_group() const noexcept { return heap_group_; }
  [[nodiscard]] BudgetAccount& account() const noexcept { return heap_group_->account(); }
  [[nodiscard]] Heap& heap() noexcept { return heap_; }
  [[nodiscard]] KindHeaps& kind_heaps() noexcept { return kind_heaps_; }
  [[nodiscard]] Overflow& overflow() noexcept { return overflow_; }
  [[nodiscard]] Sleep& sleepers() noexcept { return sleepers_; }
  [[nodiscard]] ArenaSet& arenas() noexcept { return arenas_; }
  [[nodiscard]] StreamTable& streams() noexcept { return streams_; }
  [[nodiscard]] OwnedStreams& owned_streams() noexcept { return owned_streams_; }
  [[nodiscard]] PressureHandler& pressure_handler() noexcept { return pressure_handler_; }
  [[nodiscard]] TransferCounts& transfer_counts() noexcept { return transfer_counts_; }
  /// It is null outside debug mode.
  [[nodiscard]] const Debugger* debugger() const noexcept { return debugger_.get(); }
  /// Returns the device whose budget host memory draws on.
  [[nodiscard]] std::shared_ptr<DeviceCore> system() { return system_ ? system_() : shared_from_this(); }

 private:
  DeviceCore(std::shared_ptr<Driver> driver, const Settings& settings);
  [[nodiscard]] std::vector<Reclaimer*> reclaimers() noexcept { return {&arenas_, &pressure_handler_}; }
  BudgetSource budget_source(bool is_on_host);
  std::shared_ptr<void> take_staging(std::size_t bytes);

  /// This is the one test before the fast path. A label or the option to overflow does not fail it.
  [[nodiscard]] bool is_ordinary(std::size_t bytes, const AllocateOptions& options) const noexcept {
    static_assert(MemoryKind::device == MemoryKind{} && Affinity::device == Affinity{});
    const auto bits = [](auto value) { return static_cast<std::size_t>(value); };
    return ((options.alignment ^ granule_bytes) | address_of(options.arena) | bits(options.kind) |
            bits(options.affinity) | bits(options.read_mostly) | bits(bytes - 1 >= fast_path_bytes_) |
            bits(is_inherited())) == 0;
  }

  Address try_fast_path(std::size_t bytes, std::size_t alignment, LabelId label, std::uint64_t stream_id) {
    const std::size_t rounded = align_up(bytes, alignment);
    return stream_id != 0
               ? heap_.try_allocate({bytes, rounded, alignment, label, heap_.class_for(rounded)}, stream_id)
               : 0;
  }

  [[gnu::noinline]] Address try_in_turn(std::size_t bytes, LabelId label, std::uint64_t stream_id) {
    const std::size_t rounded = align_up(bytes, granule_bytes);
    const Request request{bytes, rounded, granule_bytes, label, heap_.class_for(rounded)};
    return stream_id != 0 ? heap_.try_allocate_in_turn(request, stream_id) : 0;
  }

  [[nodiscard]] bool frees_plainly(const StreamRef& stream) const noexcept {
    return !is_instrumented_ && !is_inherited() && !stream.is_unordered &&
           stream.id != fenced_stream_id_.load(std::memory_order_relaxed) && !arenas_.may_shadow_blocks();
  }

  /// The stream must not be capturing. The id is zero if the stream cannot be recognised again.
  std::uint64_t id_of(const StreamRef& stream) const {
    return stream.id != 0 ? stream.id : driver_->stream_id(stream.handle);
  }

  /// Returns the id under which a stream's subheap may serve it now, or zero.
  std::uint64_t fast_id(const StreamRef& stream) const {
    return stream.can_capture && graphs_->is_capturing(stream.handle) ? 0 : id_of(stream);
  }

  bool try_deallocate(Heap& heap, Address address, const StreamRef& stream) {
    // Destructors free after a device reset too.
    if (stream.can_capture && graphs_->is_gone_or_capturing(stream.handle)) return false;
    const std::uint64_t id = id_of(stream);
    return id != 0 && heap.try_deallocate(address, id, stream.id != 0 ? nullptr : stream.handle);
  }

  // These two take copies, so that the fast paths can keep their own values in registers.
  Address allocate_slowly(std::size_t bytes, StreamRef stream, const AllocateOptions& options, Site site);
  /// With `active`, `stream` only stands for it in the trace.
  void deallocate_slowly(Address address, StreamRef stream, const std::optional<ActiveStream>& active = {});

  Heap& heap_for(const AllocateOptions& options);
  [[nodiscard]] Request request_for(std::size_t bytes, const AllocateOptions& options,
                                    const Heap& heap) const;
  /// `heap` is changed to the heap of overflowed blocks if the block goes there.
  Address place_or_overflow(Heap*& heap, Request request, const StreamRef& stream,
                            const AllocateOptions& options);
  Address place(Heap& heap, const Request& request, const StreamRef& stream,
                std::chrono::nanoseconds timeout);
  // These three are in device_paging.cpp.
  Address place_paged(const Request& request, const StreamRef& stream);
  Address try_place_paged(Request request, const StreamRef& stream, bool may_overflow);
  bool free_paged(Address address, const StreamRef& stream, std::optional<ActiveStream> active);
  bool free_in_any_heap(Address address, const StreamRef& stream, std::optional<ActiveStream> active);

  [[noreturn]] void refuse_pointers() const;
  /// Returns nothing while the stream captures or the driver is gone.
  [[nodiscard]] std::optional<NativeStream> if_usable(const StreamRef& stream) const;
  /// Returns the stream on which debug mode fills and checks a block of `stream`.
  [[nodiscard]] std::optional<NativeStream> stream_for_checks(const StreamRef& stream);
  [[nodiscard]] Event event(Event::Kind kind, Address address, const StreamRef& stream) const;

  Origin origin_;
  bool is_instrumented_;
  bool has_pointers_;
  /// This is the device's cap on one allocation. Kernels cannot address more, whatever is behind a block.
  std::size_t cap_bytes_;
  /// No larger block takes the fast path. It is zero in debug mode and while recording.
  std::size_t fast_path_bytes_;
  /// It is no stream's id until fence_default_frees is called.
  std::atomic<std::uint64_t> fenced_stream_id_{UINT64_MAX};
  std::shared_ptr<Driver> driver_;
  /// The fast paths use this copy. It is not null if any stream of the device can capture.
  Graphs* graphs_ = driver_->graphs();
  std::shared_ptr<HeapGroup> heap_group_;
  /// It is null unless the settings gave host memory a limit of its own.
  std::shared_ptr<HeapGroup> host_group_;
  std::function<std::shared_ptr<DeviceCore>()> system_;
  StreamTable streams_;
  PressureHandler pressure_handler_{*this};
  Heap heap_;
  ArenaSet arenas_;
  KindHeaps kind_heaps_;
  Overflow overflow_;
  std::unique_ptr<Debugger> debugger_;
  Recorder* recorder_;
  std::uint64_t trace_number_ = 0;
  std::size_t ceiling_bytes_ = SIZE_MAX;
  StreamRef default_stream_;
  std::shared_ptr<Timeline> default_timeline_;

  /// It holds the blocks of deallocate_after_all until the next wait for the whole device.
  std::pair<StreamRef, std::shared_ptr<Timeline>> deferred_;
  std::atomic<std::size_t> deferred_bytes_{0};

  Backlog default_backlog_;
  OwnedStreams owned_streams_{*this};
  TransferCounts transfer_counts_;
  Sleep sleepers_{heap_, kind_heaps_, overflow_, [this](std::size_t bytes) { return take_staging(bytes); }};
  std::vector<std::shared_ptr<void>> kept_;
};

/// The copies of an Arena share one of these.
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
