// Blocks and streams.

#include "gpu.hpp"

#include <pthread.h>

#include <algorithm>
#include <plimsoll/size.hpp>

namespace plimsoll::pytorch {

Gpu::Gpu(c10::DeviceIndex index, Device device, History& history)
    : index_{index},
      device_{std::move(device)},
      history_{history},
      retired_{device_, "pytorch"},
      default_label_{"pytorch", {device_, "pytorch pools"}} {}

Gpu::Label& Gpu::label_named(const char* name) {
  if (const auto known = labels_.find(name); known != labels_.end()) return known->second;
  return labels_.emplace(name, Label{name, {device_, name}}).first->second;
}

const BlockCache& Gpu::cache_of(cudaStream_t stream, Label& label) {
  const std::uintptr_t key = stream == cudaStreamPerThread ? pthread_self()
                             : stream == cudaStreamLegacy  ? 0
                                                           : reinterpret_cast<std::uintptr_t>(stream);
  return label.caches.try_emplace(key, device_, label.name).first->second;
}

void* Gpu::allocate(std::size_t bytes, cudaStream_t stream, bool overflow, const char* label_name) {
  Block block{.bytes = bytes, .stream = stream, .context = history_.context(caching::RecordContext::STATE)};
  Lock lock{mutex_};
  if (!deferred_.empty()) [[unlikely]]
    free_deferred();
  for (auto recording = recordings_.rbegin(); recording != recordings_.rend() && !block.pool; ++recording) {
    if (recording->filter(stream)) block.pool = recording->pool;
  }
  Label& label = label_name != nullptr ? label_named(label_name) : default_label_;
  void* pointer = block.pool ? take_from_pool(block, label, overflow, lock)
                             : take_from_heap(block, label, overflow, lock);
  enter(pointer, std::move(block));
  report(pointer, static_cast<std::int64_t>(rounded_bytes(bytes)), lock);
  return pointer;
}

void* Gpu::take_from_heap(Block& block, Label& label, bool overflow, Lock& lock) {
  try {
    require_within_limit(block.bytes);
    const BlockCache& cache = cache_of(block.stream, label);
    lock.unlock();
    void* pointer = cache.allocate(block.bytes, overflow);
    lock.lock();
    block.cache = &cache;
    taken_bytes_ += rounded_bytes(block.bytes);
    return pointer;
  } catch (const OutOfMemory&) {
    if (!lock) lock.lock();
    if (void* pointer = borrow_from_pools(block, label)) return pointer;
    throw;
  }
}

void Gpu::require_within_limit(std::size_t bytes) const {
  if (tensor_limit_bytes_ == SIZE_MAX) [[likely]]
    return;
  if (bytes <= tensor_limit_bytes_ - std::min(tensor_limit_bytes_, taken_bytes_)) return;
  throw OutOfMemory{{bytes, tensor_limit_bytes_, taken_bytes_ + bytes},
                    "asked for " + format_size(bytes) + ", but PyTorch has " + format_size(taken_bytes_) +
                        " and its memory fraction allows " + format_size(tensor_limit_bytes_)};
}

History::Place Gpu::place_of(const void* pointer, const Block& block) const {
  return {index_, pointer, block.bytes, block.stream, block.pool ? block.pool->id : c10::MempoolId_t{}};
}

void Gpu::enter(void* pointer, Block block) {
  count(block.bytes, &c10::CachingAllocator::Stat::increase);
  if (history_.isHistoryEnabled()) [[unlikely]] {
    // As in a snapshot, a block outside a pool is a segment of its own.
    if (!block.pool)
      history_.record({History::Action::SEGMENT_ALLOC}, place_of(pointer, block), block.context);
    history_.record({History::Action::ALLOC}, place_of(pointer, block), block.context);
  }
  blocks_.emplace(pointer, std::move(block));
}

bool Gpu::deallocate(void* pointer) {
  if (is_inherited_) return true;
  const History::Context context = history_.context(caching::RecordContext::ALL);
  Lock lock{mutex_};
  const auto found = blocks_.find(pointer);
  if (found == blocks_.end()) return false;
  const Block block = std::move(found->second);
  blocks_.erase(found);
  count(block.bytes, &c10::CachingAllocator::Stat::decrease);
  if (history_.isHistoryEnabled()) [[unlikely]] {
    using enum History::Action;
    history_.record({FREE_REQUESTED, FREE_COMPLETED}, place_of(pointer, block),
                    context ? context : block.context);
    if (!block.pool) history_.record({SEGMENT_FREE}, place_of(pointer, block), context);
  }
  if (!block.pool) taken_bytes_ -= rounded_bytes(block.bytes);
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
    const auto add_caches = [&](const Label& label) {
      for (const auto& [key, cache] : label.caches) released.push_back(cache);
    };
    add_caches(default_label_);
    for (const auto& [name, label] : labels_) add_caches(label);
    released.push_back(retired_);
  }
  last_held_bytes_ = 0;
  lock.unlock();
  for (const BlockCache& cache : released) cache.release();
  device_.trim();
  return_own_segments();
}

}  // namespace plimsoll::pytorch
