#pragma once

#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/util/flat_hash_map.h>

#include <mutex>
#include <plimsoll/device.hpp>
#include <thread>
#include <unordered_map>

#include "history.hpp"
#include "private_pool.hpp"

namespace plimsoll::pytorch {

/// What PyTorch has on one device. Thread-safe.
///
/// Programs rely on where PyTorch's own allocator sends a freed block: only to the stream that it was made
/// on, until a shortage or empty_cache. So each stream has a BlockCache, known by its handle as it is there.
///
/// The mutex is never held while the heap is asked for memory or waits: that may call a pressure callback
/// that frees tensors. Nor is it held in a call of the program's own allocator, which may need Python's lock.
class Gpu {
 public:
  using Filter = std::function<bool(cudaStream_t)>;

  Gpu(c10::DeviceIndex index, Device device, History& history);

  [[nodiscard]] const Device& device() const noexcept { return device_; }
  /// In a forked child, where the mutex may be held for ever. Frees do nothing from now on.
  void note_fork() noexcept { is_inherited_ = true; }

  // gpu.cpp
  /// `bytes` is not zero, and `label` is null for the default. Throws OutOfMemory.
  void* allocate(std::size_t bytes, cudaStream_t stream, bool overflow, const char* label);
  /// False if the block is not this device's.
  bool deallocate(void* pointer);
  /// `handle` is `stream` on its own device.
  void record_stream(void* pointer, CUDAStream stream, const Stream& handle);
  void empty_cache();

  // gpu_pools.cpp
  /// `source` counts only for a new pool.
  void keep_pool(c10::MempoolId_t id, PrivatePool::Source source = nullptr);
  void set_pool_option(c10::MempoolId_t id, bool PrivatePool::* option, bool value);
  /// Returns the start and size of the segment around a pointer, if a pool's own allocator gave it.
  [[nodiscard]] std::optional<std::pair<std::byte*, std::size_t>> own_segment_around(void* pointer);
  void release_pool(c10::MempoolId_t id);
  /// Lets others have the memory of the pools that nothing keeps.
  void empty_released_pools();
  /// Gives the idle segments of those pools back to their own allocators. False if there were none.
  bool return_own_segments();
  [[nodiscard]] int pool_use_count(c10::MempoolId_t id);
  /// Keeps the pool, and serves from it the streams that pass the filter.
  void begin_recording(c10::MempoolId_t id, Filter filter);
  void end_recording(c10::MempoolId_t id);
  [[nodiscard]] std::unordered_set<void*> live_blocks_of(c10::MempoolId_t id);
  [[nodiscard]] std::shared_ptr<caching::AllocatorState> checkpoint(c10::MempoolId_t id);
  /// Frees all of the pool's blocks, and makes those of the checkpoint live.
  caching::CheckpointDelta restore(const caching::AllocatorState& state, c10::DeleterFnPtr deleter);

  // gpu_figures.cpp
  [[nodiscard]] caching::DeviceStats statistics();
  void note_refusal(std::size_t bytes, cudaStream_t stream);
  void reset_accumulated();
  void reset_peaks();
  /// About the most that one more block could have.
  [[nodiscard]] std::size_t room_bytes() const;
  void set_fraction(double fraction);
  /// Refuses tensors beyond that fraction of the GPU that the program sees, whatever the budget.
  void limit_tensors(double fraction);
  [[nodiscard]] double tensor_fraction();
  /// The driver's free and total bytes, as on a card of the budget's size.
  [[nodiscard]] std::pair<std::size_t, std::size_t> within_budget(std::size_t free_bytes,
                                                                  std::size_t total_bytes);
  /// The id {0, 0} selects everything.
  void add_segments(c10::MempoolId_t id, std::vector<caching::SegmentInfo>& segments);

 private:
  struct Use {
    CUDAStream stream;
    Stream handle;
  };
  struct Block {
    std::size_t bytes = 0;
    cudaStream_t stream = nullptr;
    /// Null for a block of a pool.
    const BlockCache* cache = nullptr;
    /// Null for a block of the heap.
    std::shared_ptr<PrivatePool> pool{};
    std::vector<Use> uses{};
    History::Context context{};
  };
  /// Each label has caches of its own, so that it has pages of its own that can sleep.
  struct Label {
    std::string name;
    /// It is never freed to, so its memory is ready for any stream.
    BlockCache segment_source;
    std::unordered_map<std::uintptr_t, BlockCache> caches{};
  };
  struct Recording {
    c10::MempoolId_t id;
    Filter filter;
    std::shared_ptr<PrivatePool> pool;
    /// Where it began. A graph's capture then begins on that thread and stream.
    std::thread::id thread;
    CUDAStream stream;
  };
  struct Checkpoint;
  using Lock = std::unique_lock<std::mutex>;

  void return_to_heap(void* pointer, const Block& block);
  void* take_own_segment(const PrivatePool& pool, std::size_t bytes);
  /// These release the lock for a while. The first may choose a pool for the block.
  void* take_from_heap(Block& block, Label& label, bool overflow, Lock& lock);
  void* take_from_pool(const Block& block, const Label& label, bool overflow, Lock& lock);
  /// It releases the lock.
  void report(void* pointer, std::int64_t change_bytes, Lock& lock);

  // These need the mutex.
  Label& label_named(const char* name);
  const BlockCache& cache_of(cudaStream_t stream, Label& label);
  void require_within_limit(std::size_t bytes) const;
  /// Returns null unless a pool with use_on_oom has room, which then becomes the block's.
  void* borrow_from_pools(Block& block, const Label& label);
  [[nodiscard]] History::Place place_of(const void* pointer, const Block& block) const;
  void enter(void* pointer, Block block);
  void count(std::size_t bytes, void (c10::CachingAllocator::Stat::*change)(std::size_t));
  [[nodiscard]] std::shared_ptr<PrivatePool> pool_named(c10::MempoolId_t id) const;
  /// Frees the blocks that were dropped during a capture, once none is in progress.
  void free_deferred();
  /// Retires the idle segments of pools that nothing keeps.
  void sweep();

  c10::DeviceIndex index_;
  Device device_;
  History& history_;
  /// It never allocates. What any stream may still touch stays here until a shortage or a release.
  BlockCache retired_;
  bool is_inherited_ = false;

  std::mutex mutex_;
  ska::flat_hash_map<void*, Block> blocks_;
  Label default_label_;
  std::map<std::string, Label, std::less<>> labels_;
  std::map<c10::MempoolId_t, std::shared_ptr<PrivatePool>> pools_;
  std::vector<Recording> recordings_;
  /// These idle segments wait to go back to their pool's own allocator.
  std::vector<std::pair<PrivatePool::Source, void*>> returning_;
  /// The first counts the pools' segments and the blocks outside them. The second counts the segments that
  /// are not the heap's.
  std::size_t taken_bytes_ = 0;
  std::size_t own_segment_bytes_ = 0;
  double tensor_fraction_ = 1;
  std::size_t tensor_limit_bytes_ = SIZE_MAX;
  /// Blocks that were dropped during a capture, whose graph may use them. Not even a shortage takes them.
  std::vector<std::pair<void*, Block>> deferred_;
  /// The budget that a fraction set last, and the one before any did. A fraction changes no card's size.
  std::size_t fraction_bytes_ = 0;
  std::size_t card_bytes_ = 0;
  caching::DeviceStats tally_;
  /// For the profiler, which cannot afford the heap's statistics at each block.
  std::size_t last_held_bytes_ = 0;
};

}  // namespace plimsoll::pytorch
