// Blocks and streams.

#include "gpu.hpp"

#include <pthread.h>

#include <algorithm>

namespace plimsoll::pytorch {

Gpu::Gpu(c10::DeviceIndex index, Device device)
    : index_{index},
      device_{std::move(device)},
      segment_source_{device_, "pytorch pools"},
      retired_{device_, "pytorch"} {}

const BlockCache& Gpu::cache_of(cudaStream_t stream) {
  const std::uintptr_t key = stream == cudaStreamPerThread ? pthread_self()
                             : stream == cudaStreamLegacy  ? 0
                                                           : reinterpret_cast<std::uintptr_t>(stream);
  return caches_.try_emplace(key, device_, "pytorch").first->second;
}

void* Gpu::allocate(std::size_t bytes, cudaStream_t stream, bool overflow) {
  Block block{bytes, stream};
  Lock lock{mutex_};
  if (!deferred_.empty()) [[unlikely]]
    free_deferred();
  for (auto recording = recordings_.rbegin(); recording != recordings_.rend() && !block.pool; ++recording) {
    if (recording->filter(stream)) block.pool = recording->pool;
  }
  void* pointer = nullptr;
  if (block.pool) {
    pointer = take_from_pool(block, overflow, lock);
  } else {
    block.cache = &cache_of(stream);
    lock.unlock();
    pointer = block.cache->allocate(bytes, overflow);
    lock.lock();
  }
  enter(pointer, std::move(block));
  report(pointer, static_cast<std::int64_t>(rounded_bytes(bytes)), lock);
  return pointer;
}

void Gpu::enter(void* pointer, Block block) {
  count(block.bytes, &c10::CachingAllocator::Stat::increase);
  blocks_.emplace(pointer, std::move(block));
}

bool Gpu::deallocate(void* pointer) {
  if (is_inherited_) return true;
  Lock lock{mutex_};
  const auto found = blocks_.find(pointer);
  if (found == blocks_.end()) return false;
  const Block block = std::move(found->second);
  blocks_.erase(found);
  count(block.bytes, &c10::CachingAllocator::Stat::decrease);
  if (block.pool) {
    std::vector<CUDAStream> users;
    std::ranges::transform(block.uses, std::back_inserter(users), &Use::stream);
    block.pool->give(static_cast<std::byte*>(pointer), block.bytes, std::move(users));
    if (block.pool->use_count == 0) sweep();
  }
  const bool is_deferred =
      !block.pool && !recordings_.empty() &&
      (is_capturing(c10::cuda::getCurrentCUDAStream(index_)) ||
       std::ranges::any_of(block.uses, [](const Use& use) { return is_capturing(use.stream); }));
  if (is_deferred) deferred_.emplace_back(pointer, block);
  report(pointer, -static_cast<std::int64_t>(rounded_bytes(block.bytes)), lock);
  if (!block.pool && !is_deferred) return_to_heap(pointer, block);
  return true;
}

void Gpu::return_to_heap(void* pointer, const Block& block) {
  // record_stream covers all that the stream is given until the free, so the heap hears of it only now. A
  // stream in another library's capture can get no fence.
  bool is_fenced = std::ranges::none_of(block.uses, [](const Use& use) { return is_capturing(use.stream); });
  try {
    if (is_fenced)
      std::ranges::for_each(block.uses, [&](const Use& use) { device_.declare_use(pointer, use.handle); });
  } catch (const Error&) {
    is_fenced = false;
  }
  (is_fenced ? *block.cache : retired_).deallocate(pointer);
}

void Gpu::free_deferred() {
  // A recording alone says little: MemPools record too, and PyTorch may never end that of a failed capture.
  // An external stream may be gone, and cannot be asked.
  const auto captures = [](const Recording& recording) {
    return is_external(recording.stream) || is_capturing(recording.stream);
  };
  if (std::ranges::any_of(recordings_, captures)) return;
  for (const auto& [pointer, block] : std::exchange(deferred_, {})) return_to_heap(pointer, block);
}

void Gpu::record_stream(void* pointer, CUDAStream stream, const Stream& handle) {
  const Lock lock{mutex_};
  const auto found = blocks_.find(pointer);
  if (found == blocks_.end() || (found->second.stream == stream.stream() && stream.device_index() == index_))
    return;
  std::vector<Use>& uses = found->second.uses;
  if (std::ranges::find(uses, stream, &Use::stream) == uses.end()) uses.push_back({stream, handle});
}

void Gpu::empty_cache() {
  if (is_inherited_) return;
  Lock lock{mutex_};
  // PyTorch's own allocator releases nothing during a capture, whose graph may read a tensor that was
  // dropped.
  std::vector<BlockCache> released;
  if (recordings_.empty()) {
    for (const auto& [key, cache] : caches_) released.push_back(cache);
    released.push_back(retired_);
  }
  last_held_bytes_ = 0;
  lock.unlock();
  for (const BlockCache& cache : released) cache.release();
  device_.trim();
}

}  // namespace plimsoll::pytorch
