// Blocks and streams.

#include "gpu.hpp"

#include <algorithm>

namespace plimsoll::pytorch {

Gpu::Gpu(c10::DeviceIndex index, Device device)
    : index_{index}, device_{std::move(device)}, idle_stream_{device_.make_stream()} {}

const Stream* Gpu::wrap(CUDAStream stream) {
  if (const auto known = wrapped_.find(stream.id()); known != wrapped_.end()) return &known->second;
  if (is_external(stream) || is_capturing(stream)) return nullptr;
  return &wrapped_.emplace(stream.id(), device_.wrap_stream(stream.stream())).first->second;
}

Stream Gpu::stream_for(CUDAStream stream) {
  const Lock lock{mutex_};
  const Stream* wrapped = wrap(stream);
  return wrapped != nullptr ? *wrapped : device_.raw_stream(stream.stream());
}

CUDAStream Gpu::identify(cudaStream_t handle) {
  if (handle == nullptr || handle == cudaStreamLegacy) return c10::cuda::getDefaultCUDAStream(index_);
  const CUDAStream current = c10::cuda::getCurrentCUDAStream(index_);
  if (current.stream() == handle) return current;
  const Lock lock{mutex_};
  for (const auto& [id, wrapped] : wrapped_) {
    if (wrapped.native() == handle) return CUDAStream::unpack3(id, index_, c10::kCUDA);
  }
  return c10::cuda::getStreamFromExternal(handle, index_);
}

void* Gpu::allocate(std::size_t bytes, CUDAStream stream, bool overflow) {
  Block block{bytes, stream};
  Lock lock{mutex_};
  if (is_sweep_due_) [[unlikely]]
    sweep();
  for (auto recording = recordings_.rbegin(); recording != recordings_.rend() && !block.pool; ++recording) {
    if (recording->filter(stream.stream())) block.pool = recording->pool;
  }
  void* pointer = nullptr;
  try {
    if (block.pool) {
      pointer = take_from_pool(block, overflow, lock);
    } else {
      block.wrapped = wrap(stream);
      lock.unlock();
      const AllocateOptions options{.label = "pytorch", .overflow = overflow};
      pointer = block.wrapped != nullptr
                    ? device_.allocate(bytes, *block.wrapped, options)
                    : device_.allocate(bytes, device_.raw_stream(stream.stream()), options);
      lock.lock();
    }
  } catch (const OutOfMemory&) {
    lock.lock();
    ++tally_.num_ooms;
    throw;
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
  report(pointer, -static_cast<std::int64_t>(rounded_bytes(block.bytes)), lock);
  if (!block.pool) return_to_heap(pointer, block);
  return true;
}

void Gpu::return_to_heap(void* pointer, const Block& block) {
  // record_stream covers all that the stream is given until the free, so the heap hears of it only now.
  for (const Use& use : block.uses) device_.declare_use(pointer, use.handle);
  if (block.wrapped != nullptr) {
    device_.deallocate(pointer, *block.wrapped);
  } else if (!is_external(block.stream) || (block.stream.stream() != cudaStreamPerThread &&
                                            block.stream == c10::cuda::getCurrentCUDAStream(index_))) {
    device_.deallocate(pointer, device_.raw_stream(block.stream.stream()));
  } else {
    // A tensor may outlive the external stream that it was made on.
    const Lock lock{mutex_};
    orphans_.push_back(pointer);
    sweep();
  }
}

void Gpu::record_stream(void* pointer, CUDAStream stream, const Stream& handle) {
  const Lock lock{mutex_};
  const auto found = blocks_.find(pointer);
  if (found == blocks_.end() || found->second.stream == stream) return;
  std::vector<Use>& uses = found->second.uses;
  if (std::ranges::find(uses, stream, &Use::stream) == uses.end()) uses.push_back({stream, handle});
}

void Gpu::empty_cache() {
  if (is_inherited_) return;
  Lock lock{mutex_};
  const bool may_wait = !may_be_capturing();
  for (const auto& [id, pool] : pools_) pool->settle(may_wait);
  sweep();
  last_held_bytes_ = 0;
  lock.unlock();
  device_.trim({.wait = may_wait});
}

}  // namespace plimsoll::pytorch
