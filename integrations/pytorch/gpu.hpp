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
/// The mutex is never held while the heap is asked for memory: that may wait, or call a pressure callback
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
  void* allocate(std::size_t bytes, CUDAStream stream, bool overflow);
  /// False if the block is not this device's.
  bool deallocate(void* pointer);
  /// `handle` is the stream_for `stream` on its own device.
  void record_stream(void* pointer, CUDAStream stream, const Stream& handle);
  [[nodiscard]] Stream stream_for(CUDAStream stream);
  /// The stream of PyTorch's that has this handle, or else an external one.
  [[nodiscard]] CUDAStream identify(cudaStream_t handle);
  void empty_cache();

  // gpu_pools.cpp
  void keep_pool(c10::MempoolId_t id);
  void release_pool(c10::MempoolId_t id);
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
  void reset_accumulated();
  void reset_peaks();
  /// About the most that one more block could have.
  [[nodiscard]] std::size_t room_bytes() const;
  /// The id {0, 0} selects everything.
  void add_segments(c10::MempoolId_t id, std::vector<caching::SegmentInfo>& segments);

 private:
  struct Use {
    CUDAStream stream;
    Stream handle;
  };
  struct Block {
    std::size_t bytes = 0;
    CUDAStream stream;
    /// Null if the stream is external, or could not be wrapped yet.
    const Stream* wrapped = nullptr;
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
  const Stream* wrap(CUDAStream stream);
  void enter(void* pointer, Block block);
  void count(std::size_t bytes, void (c10::CachingAllocator::Stat::*change)(std::size_t));
  [[nodiscard]] std::shared_ptr<PrivatePool> pool_named(c10::MempoolId_t id) const;
  /// Whether a wait for the whole device might ruin a capture.
  [[nodiscard]] bool may_be_capturing() const;
  /// Gives the heap the orphans, and the idle segments of pools that nothing keeps.
  void sweep();

  c10::DeviceIndex index_;
  Device device_;
  /// Never given work, so what is allocated on it without waits is ready for any stream.
  Stream idle_stream_;
  bool is_inherited_ = false;

  std::mutex mutex_;
  ska::flat_hash_map<void*, Block> blocks_;
  std::unordered_map<c10::StreamId, Stream> wrapped_;
  std::map<c10::MempoolId_t, std::shared_ptr<PrivatePool>> pools_;
  std::vector<Recording> recordings_;
  /// Freed memory whose streams are not known. To free it would ruin a capture, so it waits for their end.
  std::vector<void*> orphans_;
  /// A sweep was put off. Nothing announces the end of a capture that failed, or of another library's.
  bool is_sweep_due_ = false;
  caching::DeviceStats tally_;
  /// For the profiler, which cannot afford the heap's statistics at each block.
  std::size_t last_held_bytes_ = 0;
};

}  // namespace plimsoll::pytorch
