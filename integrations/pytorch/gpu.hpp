#pragma once

#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/util/flat_hash_map.h>

#include <mutex>
#include <plimsoll/device.hpp>
#include <thread>
#include <unordered_map>

#include "private_pool.hpp"

namespace plimsoll::pytorch {

namespace caching = c10::cuda::CUDACachingAllocator;

/// What PyTorch has on one device. Thread-safe.
///
/// Programs rely on where PyTorch's own allocator sends a freed block: only to the stream that it was made
/// on, until a shortage or empty_cache. So each stream has a BlockCache, known by its handle as it is there.
///
/// The mutex is never held while the heap is asked for memory or waits: that may call a pressure callback
/// that frees tensors.
class Gpu {
 public:
  using Filter = std::function<bool(cudaStream_t)>;

  Gpu(c10::DeviceIndex index, Device device);

  [[nodiscard]] const Device& device() const noexcept { return device_; }
  /// In a forked child, where the mutex may be held for ever. Frees do nothing from now on.
  void note_fork() noexcept { is_inherited_ = true; }

  // gpu.cpp
  /// `bytes` is not zero. Throws OutOfMemory.
  void* allocate(std::size_t bytes, cudaStream_t stream, bool overflow);
  /// False if the block is not this device's.
  bool deallocate(void* pointer);
  /// `handle` is `stream` on its own device.
  void record_stream(void* pointer, CUDAStream stream, const Stream& handle);
  void empty_cache();

  // gpu_pools.cpp
  void keep_pool(c10::MempoolId_t id);
  void release_pool(c10::MempoolId_t id);
  /// Lets others have the memory of the pools that nothing keeps.
  void empty_released_pools();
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
  void note_refusal();
  void reset_accumulated();
  void reset_peaks();
  /// About the most that one more block could have.
  [[nodiscard]] std::size_t room_bytes() const;
  void set_fraction(double fraction);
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
  /// These release the lock.
  void* take_from_pool(const Block& block, bool overflow, Lock& lock);
  void report(void* pointer, std::int64_t change_bytes, Lock& lock);

  // These need the mutex.
  const BlockCache& cache_of(cudaStream_t stream);
  void enter(void* pointer, Block block);
  void count(std::size_t bytes, void (c10::CachingAllocator::Stat::*change)(std::size_t));
  [[nodiscard]] std::shared_ptr<PrivatePool> pool_named(c10::MempoolId_t id) const;
  /// Frees the blocks that were dropped during a capture, once none is in progress.
  void free_deferred();
  /// Retires the idle segments of pools that nothing keeps.
  void sweep();

  c10::DeviceIndex index_;
  Device device_;
  /// It is never freed to, so its memory is ready for any stream.
  BlockCache segment_source_;
  /// It never allocates. What any stream may still touch stays here until a shortage or a release.
  BlockCache retired_;
  bool is_inherited_ = false;

  std::mutex mutex_;
  ska::flat_hash_map<void*, Block> blocks_;
  std::unordered_map<std::uintptr_t, BlockCache> caches_;
  std::map<c10::MempoolId_t, std::shared_ptr<PrivatePool>> pools_;
  std::vector<Recording> recordings_;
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
