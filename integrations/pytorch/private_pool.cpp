#include "private_pool.hpp"

#include <c10/cuda/CUDAGraphsC10Utils.h>

#include <algorithm>

namespace plimsoll::pytorch {
namespace {

constexpr std::size_t small_segment_bytes = 2 * largest_small_bytes;
constexpr std::size_t medium_segment_bytes = 20 * largest_small_bytes;

}  // namespace

bool is_capturing(CUDAStream stream) noexcept {
  if (stream.id() == 0) return false;
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  if (cudaStreamIsCapturing(stream.stream(), &status) == cudaSuccess)
    return status != cudaStreamCaptureStatusNone;
  static_cast<void>(cudaGetLastError());
  return true;
}

std::size_t PrivatePool::segment_bytes_for(std::size_t bytes) const noexcept {
  // The program's allocator is asked for the sizes that PyTorch would ask for.
  if (source != nullptr && bytes > largest_small_bytes && bytes < medium_segment_bytes / 2)
    return medium_segment_bytes;
  // One that is a little larger than its first block can serve more of the later ones. The heap refuses a
  // size that is too large to round.
  return std::max(bytes, (bytes + small_segment_bytes - 1) / small_segment_bytes * small_segment_bytes);
}

void PrivatePool::add_segment(std::byte* start, std::size_t bytes, Client client) {
  const std::size_t segment_bytes = segment_bytes_for(bytes);
  segments_[start] = {segment_bytes, client, bytes <= largest_small_bytes, keeps_segments_whole,
                      added_segments_++};
  add_free(start, segment_bytes);
}

std::map<std::byte*, PrivatePool::Segment> PrivatePool::remove_idle_segments() {
  std::map<std::byte*, Segment> removed;
  std::erase_if(segments_, [&](const auto& entry) {
    std::byte* const start = entry.first;
    std::byte* const end = start + entry.second.bytes;
    const auto is_inside = [&](const Parked& parked) { return parked.start >= start && parked.start < end; };
    if (entry.second.live_blocks != 0) return false;
    parked_.remove_if(is_inside);
    captured_.remove_if(is_inside);
    for (auto place = free_.lower_bound(start); place != free_.end() && place->first < end;)
      remove_free(place++);
    removed.insert(entry);
    return true;
  });
  return removed;
}

std::size_t PrivatePool::extent_of(std::byte* start, std::size_t bytes) {
  const Segment& segment = segment_around(start);
  return segment.is_whole ? segment.bytes : rounded_bytes(bytes);
}

std::byte* PrivatePool::take(std::size_t bytes, Client client) {
  free_finished(false);
  const bool is_small = bytes <= largest_small_bytes;
  const auto best = free_by_size_.lower_bound({client.stream, client.label, is_small, bytes, nullptr});
  if (best == free_by_size_.end()) return nullptr;
  const auto [its_stream, its_label, it_is_small, its_bytes, start] = *best;
  if (its_stream != client.stream || its_label != client.label || it_is_small != is_small) return nullptr;
  take_at(start, bytes);
  return start;
}

void PrivatePool::take_at(std::byte* start, std::size_t bytes) {
  std::byte* const end = start + extent_of(start, bytes);
  auto place = free_.upper_bound(start);
  TORCH_INTERNAL_ASSERT(place != free_.begin());
  const auto [first, free_bytes] = *--place;
  TORCH_INTERNAL_ASSERT(end <= first + free_bytes);
  remove_free(place);
  add_free(first, static_cast<std::size_t>(start - first));
  add_free(end, static_cast<std::size_t>(first + free_bytes - end));
  ++segment_around(start).live_blocks;
}

void PrivatePool::give(std::byte* start, std::size_t bytes, std::vector<CUDAStream> users) {
  --segment_around(start).live_blocks;
  if (users.empty()) {
    merge_free(start, extent_of(start, bytes));
    return;
  }
  Parked parked{start, extent_of(start, bytes), std::move(users)};
  std::list<Parked>& list = record_events(parked) ? parked_ : captured_;
  list.push_back(std::move(parked));
}

bool PrivatePool::record_events(Parked& parked) {
  const c10::cuda::CUDAStreamCaptureModeGuard relaxed{cudaStreamCaptureModeRelaxed};
  std::erase_if(parked.users, [&](CUDAStream user) {
    if (is_capturing(user)) return false;
    parked.events.emplace_back(c10::kCUDA).record(user);
    return true;
  });
  return parked.users.empty();
}

void PrivatePool::settle(bool wait) {
  for (auto next = captured_.begin(); next != captured_.end();) {
    if (const auto parked = next++; record_events(*parked)) parked_.splice(parked_.end(), captured_, parked);
  }
  free_finished(wait);
}

void PrivatePool::free_finished(bool wait) {
  if (parked_.empty()) return;
  const c10::cuda::CUDAStreamCaptureModeGuard relaxed{cudaStreamCaptureModeRelaxed};
  parked_.remove_if([&](Parked& parked) {
    if (wait) std::ranges::for_each(parked.events, &c10::Event::synchronize);
    if (!std::ranges::all_of(parked.events, &c10::Event::query)) return false;
    merge_free(parked.start, parked.bytes);
    return true;
  });
}

PrivatePool::Segment& PrivatePool::segment_around(std::byte* start) {
  return std::prev(segments_.upper_bound(start))->second;
}

PrivatePool::FreeKey PrivatePool::key_of(std::byte* start, std::size_t bytes) {
  const Segment& segment = segment_around(start);
  return {segment.client.stream, segment.client.label, segment.is_small, bytes, start};
}

void PrivatePool::add_free(std::byte* start, std::size_t bytes) {
  if (bytes == 0) return;
  free_[start] = bytes;
  free_by_size_.insert(key_of(start, bytes));
}

void PrivatePool::remove_free(FreePlace place) {
  free_by_size_.erase(key_of(place->first, place->second));
  free_.erase(place);
}

void PrivatePool::merge_free(std::byte* start, std::size_t bytes) {
  // Segments can touch, and must stay apart.
  if (const auto after = free_.find(start + bytes);
      after != free_.end() && !segments_.contains(after->first)) {
    bytes += after->second;
    remove_free(after);
  }
  if (auto before = free_.lower_bound(start); before != free_.begin() && !segments_.contains(start)) {
    if (--before; before->first + before->second == start) {
      start = before->first;
      bytes += before->second;
      remove_free(before);
    }
  }
  add_free(start, bytes);
}

}  // namespace plimsoll::pytorch
