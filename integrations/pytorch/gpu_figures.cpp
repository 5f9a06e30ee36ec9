// Statistics, snapshots and the profiler, in PyTorch's terms.

#include <c10/cuda/CUDAGuard.h>

#include <algorithm>

#include "gpu.hpp"

namespace plimsoll::pytorch {
namespace {

using c10::CachingAllocator::Stat;
using c10::CachingAllocator::StatType;

constexpr auto all_sizes = static_cast<std::size_t>(StatType::AGGREGATE);

void reset_tally(caching::DeviceStats& tally, void (Stat::*reset)()) {
  for (auto* stats : {&tally.allocation, &tally.allocated_bytes, &tally.requested_bytes}) {
    for (Stat& stat : *stats) (stat.*reset)();
  }
}

void append_gap(caching::SegmentInfo& segment, std::size_t bytes) {
  if (bytes != 0) segment.blocks.push_back({.size = bytes});
}

void append_block(caching::SegmentInfo& segment, std::size_t bytes, std::size_t size,
                  const History::Context& context) {
  segment.blocks.push_back({.size = size,
                            .requested_size = bytes,
                            .allocated = true,
                            .active = true,
                            .context_when_allocated = context});
  segment.requested_size += bytes;
  segment.allocated_size += size;
  segment.active_size += size;
}

}  // namespace

void Gpu::count(std::size_t bytes, void (Stat::*change)(std::size_t)) {
  const StatType size = bytes <= largest_small_bytes ? StatType::SMALL_POOL : StatType::LARGE_POOL;
  for (const std::size_t type : {all_sizes, static_cast<std::size_t>(size)}) {
    (tally_.allocation[type].*change)(1);
    (tally_.allocated_bytes[type].*change)(rounded_bytes(bytes));
    (tally_.requested_bytes[type].*change)(bytes);
  }
}

void Gpu::report(void* pointer, std::int64_t change_bytes, Lock& lock) {
  if (!c10::memoryProfilingEnabled()) [[likely]] {
    lock.unlock();
    return;
  }
  const auto allocated_bytes = static_cast<std::size_t>(tally_.allocated_bytes[all_sizes].current);
  if (allocated_bytes > last_held_bytes_) last_held_bytes_ = device_.statistics().held_bytes;
  const std::size_t held_bytes = last_held_bytes_;
  lock.unlock();
  c10::reportMemoryUsageToProfiler(pointer, change_bytes, allocated_bytes, held_bytes, {c10::kCUDA, index_});
}

caching::DeviceStats Gpu::statistics() {
  const Statistics heap = device_.statistics();
  const Lock lock{mutex_};
  caching::DeviceStats stats = tally_;
  stats.active = stats.allocation;
  stats.active_bytes = stats.allocated_bytes;
  stats.reserved_bytes[all_sizes] = {
      .current = static_cast<std::int64_t>(heap.held_bytes + own_segment_bytes_),
      .peak = static_cast<std::int64_t>(heap.peak_held_bytes + own_segment_bytes_)};
  return stats;
}

void Gpu::reset_accumulated() {
  const Lock lock{mutex_};
  reset_tally(tally_, &Stat::reset_accumulated);
  tally_.num_ooms = 0;
}

void Gpu::reset_peaks() {
  device_.reset_peaks();
  const Lock lock{mutex_};
  reset_tally(tally_, &Stat::reset_peak);
}

std::size_t Gpu::room_bytes() const {
  const Statistics heap = device_.statistics();
  const std::size_t total_bytes = device_.info().total_bytes;
  const std::size_t limit_bytes =
      std::min(heap.budget_bytes, total_bytes - std::min(total_bytes, heap.outside_bytes));
  return limit_bytes - std::min(limit_bytes, heap.held_bytes - heap.cached_bytes - heap.waiting_bytes);
}

void Gpu::note_refusal(std::size_t bytes, cudaStream_t stream) {
  // In place of an address, the entry has the free bytes.
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  history_.record({History::Action::OOM}, {index_, reinterpret_cast<void*>(room_bytes()), bytes, stream},
                  history_.context(caching::RecordContext::STATE));
  const Lock lock{mutex_};
  ++tally_.num_ooms;
}

void Gpu::set_fraction(double fraction) {
  const std::size_t before_bytes = device_.budget_bytes();
  device_.set_budget(static_cast<std::size_t>(fraction * static_cast<double>(device_.info().total_bytes)));
  const Lock lock{mutex_};
  if (card_bytes_ == 0 || before_bytes != fraction_bytes_) card_bytes_ = before_bytes;
  fraction_bytes_ = device_.budget_bytes();
}

void Gpu::limit_tensors(double fraction) {
  const c10::cuda::CUDAGuard guard{index_};
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  C10_CUDA_CHECK(cudaMemGetInfo(&free_bytes, &total_bytes));
  const Lock lock{mutex_};
  tensor_fraction_ = fraction;
  tensor_limit_bytes_ =
      fraction < 1 ? static_cast<std::size_t>(fraction * static_cast<double>(total_bytes)) : SIZE_MAX;
}

double Gpu::tensor_fraction() {
  const Lock lock{mutex_};
  return tensor_fraction_;
}

std::pair<std::size_t, std::size_t> Gpu::within_budget(std::size_t free_bytes, std::size_t total_bytes) {
  const Statistics heap = device_.statistics();
  const Lock lock{mutex_};
  const bool is_fraction = card_bytes_ != 0 && heap.budget_bytes == fraction_bytes_;
  total_bytes = std::min(total_bytes, is_fraction ? card_bytes_ : heap.budget_bytes);
  return {std::min(free_bytes, total_bytes - std::min(total_bytes, heap.held_bytes)), total_bytes};
}

void Gpu::add_segments(c10::MempoolId_t id, std::vector<caching::SegmentInfo>& segments) {
  const bool wants_all = id == c10::MempoolId_t{};
  const auto add = [&](const void* start, std::size_t bytes, cudaStream_t stream, bool is_small) -> auto& {
    caching::SegmentInfo& segment = segments.emplace_back();
    segment.device = index_;
    segment.address = reinterpret_cast<std::size_t>(start);
    segment.total_size = bytes;
    segment.stream = stream;
    segment.is_large = !is_small;
    return segment;
  };

  const Lock lock{mutex_};
  std::map<std::byte*, const Block*> pooled;
  for (const auto& [pointer, block] : blocks_) {
    if (block.pool) {
      pooled[static_cast<std::byte*>(pointer)] = &block;
    } else if (wants_all) {
      // The heap's free memory belongs to no client, so each block stands alone.
      const std::size_t size = rounded_bytes(block.bytes);
      append_block(add(pointer, size, block.stream, block.bytes <= largest_small_bytes), block.bytes, size,
                   block.context);
    }
  }
  for (const auto& [pool_id, pool] : pools_) {
    if (!wants_all && pool_id != id) continue;
    for (const auto& [start, place] : pool->segments()) {
      caching::SegmentInfo& segment = add(start, place.bytes, place.client.stream, place.is_small);
      segment.owner_private_pool_id = pool_id;
#if TORCH_VERSION_MINOR >= 11
      segment.registration_counter = place.number;
#endif
      const std::byte* cursor = start;
      std::byte* const end = start + place.bytes;
      for (auto block = pooled.lower_bound(start); block != pooled.lower_bound(end); ++block) {
        append_gap(segment, static_cast<std::size_t>(block->first - cursor));
        const std::size_t size = pool->extent_of(block->first, block->second->bytes);
        append_block(segment, block->second->bytes, size, block->second->context);
        cursor = block->first + size;
      }
      append_gap(segment, static_cast<std::size_t>(end - cursor));
    }
  }
}

}  // namespace plimsoll::pytorch
