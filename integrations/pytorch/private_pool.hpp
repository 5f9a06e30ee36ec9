#pragma once

#include <c10/core/Event.h>
#include <c10/cuda/CUDACachingAllocator.h>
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
/// that it takes from the heap, or from the program's allocator. A segment serves one stream, whose order
/// makes reuse safe.
class PrivatePool {
 public:
  using Source = std::shared_ptr<c10::cuda::CUDACachingAllocator::CUDAAllocator>;
  /// A segment serves only requests that agree in these.
  struct Client {
    cudaStream_t stream = nullptr;
    /// It identifies a label, whose segments can sleep.
    const void* label = nullptr;
  };
  struct Segment {
    std::size_t bytes = 0;
    Client client;
    bool is_small = false;
    /// A block takes all of it.
    bool is_whole = false;
    /// It counts the pool's segments. All ranks must register theirs in one order.
    std::int32_t number = 0;
    std::size_t live_blocks = 0;
  };

  PrivatePool(c10::MempoolId_t its_id, Source its_source)
      : id{std::move(its_id)}, source{std::move(its_source)} {}

  /// The size of the segment to add when `take` fails.
  [[nodiscard]] std::size_t segment_bytes_for(std::size_t bytes) const noexcept;
  void add_segment(std::byte* start, std::size_t bytes, Client client);
  /// Removes and returns the segments that no block lives in. They are free only after all the work that any
  /// card has been given.
  std::map<std::byte*, Segment> remove_idle_segments();
  [[nodiscard]] const std::map<std::byte*, Segment>& segments() const noexcept { return segments_; }

  /// Null if there is no room.
  std::byte* take(std::size_t bytes, Client client);
  /// The place must be free.
  void take_at(std::byte* start, std::size_t bytes);
  /// The place is free again once the other streams that use it have finished their work so far.
  void give(std::byte* start, std::size_t bytes, std::vector<CUDAStream> users);
  /// Frees the places whose users have finished, after looking again at those that were capturing. With
  /// `wait`, it waits for those that are not.
  void settle(bool wait = false);

  /// What a block takes of its segment.
  [[nodiscard]] std::size_t extent_of(std::byte* start, std::size_t bytes);

  c10::MempoolId_t id;
  /// It is null if the segments come from the heap.
  Source source;
  /// The graphs, MemPools and recordings that keep it.
  int use_count = 0;
  /// These are MemPool's options use_on_oom and no_split.
  bool serves_shortages = false;
  bool keeps_segments_whole = false;

 private:
  /// A freed block that other streams may still touch.
  struct Parked {
    std::byte* start = nullptr;
    std::size_t bytes = 0;
    /// A capturing stream gets its event only after the capture.
    std::vector<CUDAStream> users;
    std::vector<c10::Event> events{};
  };
  using FreeKey = std::tuple<cudaStream_t, const void*, bool, std::size_t, std::byte*>;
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
  std::int32_t added_segments_ = 0;
  std::map<std::byte*, std::size_t> free_;
  std::set<FreeKey> free_by_size_;
  std::list<Parked> parked_;
  /// Those with a user that captures. A capture can have thousands, so requests do not look at them.
  std::list<Parked> captured_;
};

}  // namespace plimsoll::pytorch
