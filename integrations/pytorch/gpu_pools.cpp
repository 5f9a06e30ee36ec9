// Private pools: their owners, the recordings that draw on them, and their checkpoints.

#include <algorithm>

#include "gpu.hpp"

namespace plimsoll::pytorch {

struct Gpu::Checkpoint : caching::AllocatorState {
  struct Entry {
    void* pointer = nullptr;
    std::size_t bytes = 0;
    cudaStream_t stream = nullptr;
  };
  c10::MempoolId_t id;
  std::vector<Entry> blocks;
};

void* Gpu::take_from_pool(const Block& block, bool overflow, Lock& lock) {
  cudaStream_t stream = block.stream;
  if (std::byte* start = block.pool->take(block.bytes, stream)) return start;
  lock.unlock();
  auto* segment = static_cast<std::byte*>(
      segment_source_.allocate(PrivatePool::segment_bytes_for(block.bytes), overflow));
  lock.lock();
  block.pool->add_segment(segment, block.bytes, stream);
  block.pool->take_at(segment, block.bytes);
  return segment;
}

void Gpu::sweep() {
  std::vector<void*> segments;
  std::erase_if(pools_, [&](const auto& entry) {
    PrivatePool& pool = *entry.second;
    if (pool.use_count != 0) return false;
    pool.remove_idle_segments(segments);
    return pool.segments().empty();
  });
  // A graph may still be running, on any stream.
  for (void* segment : segments) retired_.deallocate(segment);
}

std::shared_ptr<PrivatePool> Gpu::pool_named(c10::MempoolId_t id) const {
  const auto found = pools_.find(id);
  TORCH_CHECK(found != pools_.end() && found->second->use_count > 0, "The memory pool (", id.first, ", ",
              id.second, ") does not exist, or has been released");
  return found->second;
}

void Gpu::keep_pool(c10::MempoolId_t id) {
  const Lock lock{mutex_};
  auto& pool = pools_[id];
  if (!pool) pool = std::make_shared<PrivatePool>();
  ++pool->use_count;
}

void Gpu::release_pool(c10::MempoolId_t id) {
  if (is_inherited_) return;
  const Lock lock{mutex_};
  if (--pool_named(id)->use_count == 0) sweep();
}

void Gpu::empty_released_pools() {
  if (is_inherited_) return;
  Lock lock{mutex_};
  if (!recordings_.empty()) return;
  lock.unlock();
  retired_.release();
}

int Gpu::pool_use_count(c10::MempoolId_t id) {
  const Lock lock{mutex_};
  const auto found = pools_.find(id);
  return found != pools_.end() ? found->second->use_count : 0;
}

void Gpu::begin_recording(c10::MempoolId_t id, Filter filter) {
  keep_pool(id);
  const Lock lock{mutex_};
  recordings_.push_back({id, std::move(filter), pool_named(id), std::this_thread::get_id(),
                         c10::cuda::getCurrentCUDAStream(index_)});
}

void Gpu::end_recording(c10::MempoolId_t id) {
  const Lock lock{mutex_};
  // Threads may record to one pool at once, and a capture may end on another thread than it began on.
  auto found =
      std::ranges::find_if(recordings_.rbegin(), recordings_.rend(), [&](const Recording& recording) {
        return recording.id == id && recording.thread == std::this_thread::get_id();
      });
  if (found == recordings_.rend())
    found = std::ranges::find(recordings_.rbegin(), recordings_.rend(), id, &Recording::id);
  TORCH_CHECK(found != recordings_.rend(), "Nothing is being allocated to the memory pool (", id.first, ", ",
              id.second, ")");
  const auto pool = found->pool;
  recordings_.erase(std::next(found).base());
  pool->settle();
  sweep();
  free_deferred();
}

std::unordered_set<void*> Gpu::live_blocks_of(c10::MempoolId_t id) {
  const Lock lock{mutex_};
  const auto pool = pool_named(id);
  std::unordered_set<void*> pointers;
  for (const auto& [pointer, block] : blocks_) {
    if (block.pool == pool) pointers.insert(pointer);
  }
  return pointers;
}

std::shared_ptr<caching::AllocatorState> Gpu::checkpoint(c10::MempoolId_t id) {
  const Lock lock{mutex_};
  const auto pool = pool_named(id);
  auto state = std::make_shared<Checkpoint>();
  state->id = id;
  for (const auto& [pointer, block] : blocks_) {
    if (block.pool == pool) state->blocks.push_back({pointer, block.bytes, block.stream});
  }
  return state;
}

caching::CheckpointDelta Gpu::restore(const caching::AllocatorState& state, c10::DeleterFnPtr deleter) {
  const auto& wanted = dynamic_cast<const Checkpoint&>(state);
  const auto live = live_blocks_of(wanted.id);
  caching::CheckpointDelta delta{.ptrs_freed = {live.begin(), live.end()}};
  for (void* pointer : delta.ptrs_freed) deallocate(pointer);

  delta.dataptrs_allocd.reserve(wanted.blocks.size());
  const Lock lock{mutex_};
  const auto pool = pool_named(wanted.id);
  pool->settle(true);
  for (const auto& [pointer, bytes, stream] : wanted.blocks) {
    pool->take_at(static_cast<std::byte*>(pointer), bytes);
    enter(pointer, {.bytes = bytes, .stream = stream, .pool = pool});
  }
  // Their deleter takes the mutex, so they are made only once nothing can fail.
  for (const auto& block : wanted.blocks)
    delta.dataptrs_allocd.emplace_back(block.pointer, block.pointer, deleter,
                                       c10::Device{c10::kCUDA, index_});
  return delta;
}

}  // namespace plimsoll::pytorch
