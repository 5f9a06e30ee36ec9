// Private pools: their owners, the recordings that draw on them, and their checkpoints.

#include <c10/cuda/CUDAGuard.h>

#include <algorithm>
#include <plimsoll/size.hpp>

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

void* Gpu::take_from_pool(const Block& block, const Label& label, bool overflow, Lock& lock) {
  PrivatePool& pool = *block.pool;
  const PrivatePool::Client client{block.stream, pool.source ? nullptr : &label};
  if (std::byte* start = pool.take(block.bytes, client)) return start;
  const std::size_t bytes = pool.segment_bytes_for(block.bytes);
  require_within_limit(bytes);
  lock.unlock();
  auto* segment = static_cast<std::byte*>(pool.source ? take_own_segment(pool, bytes)
                                                      : label.segment_source.allocate(bytes, overflow));
  lock.lock();
  pool.add_segment(segment, block.bytes, client);
  taken_bytes_ += bytes;
  if (pool.source) own_segment_bytes_ += bytes;
  history_.record_segment(History::Action::SEGMENT_ALLOC, {index_, segment, bytes, block.stream, pool.id},
                          block.context);
  pool.take_at(segment, block.bytes);
  return segment;
}

void* Gpu::take_own_segment(const PrivatePool& pool, std::size_t bytes) {
  // The allocator may call cudaMalloc while a graph is being captured.
  const c10::cuda::CUDAStreamCaptureModeGuard relaxed{cudaStreamCaptureModeRelaxed};
  void* segment = pool.source->raw_alloc(bytes);
  if (segment == nullptr && device_.trim() != 0) segment = pool.source->raw_alloc(bytes);
  if (segment != nullptr) return segment;
  // Or else the next check after a kernel would find the allocator's error.
  static_cast<void>(cudaGetLastError());
  throw OutOfMemory{{bytes, device_.budget_bytes(), SIZE_MAX},
                    "asked for " + format_size(bytes) + ", which the MemPool's own allocator has refused"};
}

void* Gpu::borrow_from_pools(Block& block, const Label& label) {
  for (const auto& [id, pool] : pools_) {
    if (!pool->serves_shortages || pool->use_count == 0) continue;
    if (std::byte* start = pool->take(block.bytes, {block.stream, pool->source ? nullptr : &label})) {
      block.pool = pool;
      return start;
    }
  }
  return nullptr;
}

void Gpu::sweep() {
  std::erase_if(pools_, [&](const auto& entry) {
    PrivatePool& pool = *entry.second;
    if (pool.use_count != 0) return false;
    for (const auto& [start, segment] : pool.remove_idle_segments()) {
      history_.record_segment(History::Action::SEGMENT_FREE,
                              {index_, start, segment.bytes, segment.client.stream, pool.id}, nullptr);
      taken_bytes_ -= segment.bytes;
      // A graph may still be running, on any stream.
      if (pool.source) {
        own_segment_bytes_ -= segment.bytes;
        returning_.emplace_back(pool.source, start);
      } else {
        retired_.deallocate(start);
      }
    }
    return pool.segments().empty();
  });
}

bool Gpu::return_own_segments() {
  if (is_inherited_) return false;
  Lock lock{mutex_};
  // The wait would ruin a capture.
  if (returning_.empty() || !recordings_.empty()) return false;
  const auto segments = std::exchange(returning_, {});
  lock.unlock();
  const c10::cuda::CUDAGuard guard{index_};
  c10::cuda::device_synchronize();
  for (const auto& [source, start] : segments) source->raw_delete(start);
  return true;
}

std::optional<std::pair<std::byte*, std::size_t>> Gpu::own_segment_around(void* pointer) {
  const Lock lock{mutex_};
  for (const auto& [id, pool] : pools_) {
    auto after = pool->segments().upper_bound(static_cast<std::byte*>(pointer));
    if (!pool->source || after == pool->segments().begin()) continue;
    const auto& [start, segment] = *--after;
    if (pointer < start + segment.bytes) return std::pair{start, segment.bytes};
  }
  return std::nullopt;
}

std::shared_ptr<PrivatePool> Gpu::pool_named(c10::MempoolId_t id) const {
  const auto found = pools_.find(id);
  TORCH_CHECK(found != pools_.end() && found->second->use_count > 0, "The memory pool (", id.first, ", ",
              id.second, ") does not exist, or has been released");
  return found->second;
}

void Gpu::keep_pool(c10::MempoolId_t id, PrivatePool::Source source) {
  const Lock lock{mutex_};
  auto& pool = pools_[id];
  if (!pool) pool = std::make_shared<PrivatePool>(id, std::move(source));
  ++pool->use_count;
}

void Gpu::set_pool_option(c10::MempoolId_t id, bool PrivatePool::* option, bool value) {
  if (is_inherited_) return;
  const Lock lock{mutex_};
  if (const auto found = pools_.find(id); found != pools_.end()) (*found->second).*option = value;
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
  return_own_segments();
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
