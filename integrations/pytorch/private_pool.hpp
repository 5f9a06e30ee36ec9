#pragma once

#include <c10/core/Event.h>
#include <c10/cuda/CUDAStream.h>

#include <cstdint>
#include <list>
#include <map>
#include <plimsoll/block_cache.hpp>
#include <set>
#include <tuple>
#include <vector>

namespace plimsoll::pytorch {

using c10::cuda::CUDAStream;

/// PyTorch's line between its small and large blocks.
constexpr std::size_t largest_small_bytes = std::size_t{1} << 20U;

/// What a block takes of the heap or of a pool.
constexpr std::size_t rounded_bytes(std::size_t bytes) noexcept {
  return (bytes + BlockCache::alignment - 1) / BlockCache::alignment * BlockCache::alignment;
}

/// PyTorch's own streams last as long as the process. An external one has its handle for an id.
inline bool is_external(CUDAStream stream) {
  return stream.id() != 0 && stream.id() == reinterpret_cast<std::intptr_t>(stream.stream());
}

/// True also if the driver will not say.
bool is_capturing(CUDAStream stream) noexcept;

/// The memory of CUDA graphs that share a pool, or of a torch.cuda.MemPool. Not thread-safe.
///
/// Plimsoll's own graph pools serve only captures. torch.compile also warms up in its pool, and later asks
/// for the blocks of an earlier moment at their old addresses. So this pool places blocks itself, in segments
/// that it takes from the heap. A segment serves one stream, whose order makes reuse safe.
class PrivatePool {
 public:
  struct Segment {
    std::size_t bytes = 0;
    cudaStream_t stream = nullptr;
    bool is_small = false;
    std::size_t live_blocks = 0;
  };

  /// The size of the segment to add when `take` fails.
  static std::size_t segment_bytes_for(std::size_t bytes) noexcept;
  void add_segment(std::byte* start, std::size_t bytes, cudaStream_t stream);
  /// Removes the segments that no block lives in, and appends them to `removed`. They are free only after all
  /// the work that any card has been given.
  void remove_idle_segments(std::vector<void*>& removed);
  [[nodiscard]] const std::map<std::byte*, Segment>& segments() const noexcept { return segments_; }

  /// Null if there is no room.
  std::byte* take(std::size_t bytes, cudaStream_t stream);
  /// The place must be free.
  void take_at(std::byte* start, std::size_t bytes);
  /// The place is free again once the other streams that use it have finished their work so far.
  void give(std::byte* start, std::size_t bytes, std::vector<CUDAStream> users);
  /// Frees the places whose users have finished, after looking again at those that were capturing. With
  /// `wait`, it waits for those that are not.
  void settle(bool wait = false);

  /// The graphs, MemPools and recordings that keep it.
  int use_count = 0;

 private:
  /// A freed block that other streams may still touch.
  struct Parked {
    std::byte* start = nullptr;
    std::size_t bytes = 0;
    /// A capturing stream gets its event only after the capture.
    std::vector<CUDAStream> users;
    std::vector<c10::Event> events{};
  };
  using FreeKey = std::tuple<cudaStream_t, bool, std::size_t, std::byte*>;
  using FreePlace = std::map<std::byte*, std::size_t>::iterator;

  /// Gives each user that is not capturing its event. False if one is left.
  static bool record_events(Parked& parked);
  void free_finished(bool wait);
  [[nodiscard]] Segment& segment_around(std::byte* start);
  [[nodiscard]] FreeKey key_of(std::byte* start, std::size_t bytes);
  void add_free(std::byte* start, std::size_t bytes);
  void remove_free(FreePlace place);
  void merge_free(std::byte* start, std::size_t bytes);

  std::map<std::byte*, Segment> segments_;
  std::map<std::byte*, std::size_t> free_;
  std::set<FreeKey> free_by_size_;
  std::list<Parked> parked_;
  /// Those with a user that captures. A capture can have thousands, so requests do not look at them.
  std::list<Parked> captured_;
};

}  // namespace plimsoll::pytorch
