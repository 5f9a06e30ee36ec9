#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "library/heap/timeline.hpp"

namespace plimsoll::detail {

/// A stream as a caller names it.
struct StreamRef {
  NativeStream handle = nullptr;
  /// Zero for a raw handle, whose identity must be asked of the driver at each call.
  std::uint64_t id = 0;
  bool can_capture = false;
  bool is_unordered = false;

  /// Drivers count their streams from zero, and the ids of twins have the top bit set.
  static constexpr std::uint64_t first_cache_id = (std::uint64_t{1} << 48U) + 512;
  /// It stands for a BlockCache, and has no handle.
  [[nodiscard]] bool is_cache() const noexcept { return id >= first_cache_id && handle == nullptr; }

  /// Later work on an unordered queue may overtake earlier work. So its frees and uses count as those of a
  /// twin, and it gets their memory back as it would another stream's: once that work has finished, or behind
  /// a barrier.
  [[nodiscard]] std::uint64_t id_for_uses() const noexcept { return is_unordered ? ~id : id; }
};

/// A stream for the length of one call.
struct ActiveStream {
  NativeStream handle = nullptr;
  /// Zero for a raw stream that is capturing, or that the driver cannot identify.
  std::uint64_t id = 0;
  /// Outside a capture, the stream's work: null if it has no id. Inside one, the work that it was given
  /// before.
  std::shared_ptr<Timeline> timeline;
  bool has_owner = false;
  bool is_capturing = false;
  /// Of an active capture. Null once that capture has failed.
  std::shared_ptr<Timeline> graph_pool;
  /// Not zero in an active capture. In one that has failed, that of the last seen on this handle.
  std::uint64_t capture_id = 0;
  std::uint64_t branch = 0;
  /// For a free: work elsewhere that it must also wait for.
  SyncPoints other_work{};

  [[nodiscard]] bool is_in_capture(std::uint64_t capture) const noexcept {
    return capture != 0 && capture == capture_id;
  }

  /// The epoch of the work queued so far, outside any capture.
  [[nodiscard]] Epoch stamp_now() const noexcept {
    return timeline->stamp_now(is_capturing ? nullptr : handle);
  }
};

/// The timelines of one device's streams and captures, which all its heaps share. Thread-safe.
class StreamTable {
 public:
  explicit StreamTable(std::shared_ptr<Driver> driver);

  /// The stream must not be capturing. Throws if it is another device's.
  std::shared_ptr<Timeline> timeline(std::uint64_t id, NativeStream handle);

  /// The timeline of a new BlockCache, and an id that no stream has.
  std::pair<StreamRef, std::shared_ptr<Timeline>> add_cache();

  ActiveStream activate(const StreamRef& stream);
  /// For a free or a declared use. The result always has a timeline.
  ActiveStream activate_for_use(StreamRef stream);
  /// Stands for a stream whose work ends at `fence`.
  [[nodiscard]] ActiveStream single_point(std::shared_ptr<const Fence> fence) const {
    return {.timeline = std::make_shared<Timeline>(driver_, std::move(fence))};
  }

  /// Until `detach`, captures in which the stream takes part draw on `pool`. The stream stays alive so long.
  void attach(const void* key, NativeStream handle, std::shared_ptr<Timeline> pool);
  void detach(const void* key) noexcept;

  [[nodiscard]] std::size_t entry_count() const;

 private:
  struct Attachment {
    NativeStream handle = nullptr;
    std::thread::id thread;
    std::shared_ptr<Timeline> pool;
  };

  /// What was last known of a handle.
  struct LastSeen {
    std::weak_ptr<Timeline> timeline;
    std::uint64_t capture_id = 0;
  };

  /// Needs the mutex.
  std::shared_ptr<Timeline> add_timeline(std::uint64_t id, Timeline::Fencing fencing);
  void join_capture(ActiveStream& active);
  std::shared_ptr<Timeline> pool_of(std::uint64_t capture_id, NativeStream handle);

  std::shared_ptr<Driver> driver_;
  /// Stands for the earlier work of any raw stream that is capturing, and that was not seen before.
  std::shared_ptr<Timeline> unknown_stream_;

  mutable std::mutex mutex_;
  std::unordered_map<std::uint64_t, std::weak_ptr<Timeline>> timelines_;
  std::size_t sweep_at_ = 0;
  std::uint64_t cache_count_ = 0;
  /// By capture id. A graph keeps its entry from expiring.
  std::map<std::uint64_t, std::weak_ptr<std::shared_ptr<Timeline>>> pools_;
  std::unordered_map<NativeStream, LastSeen> last_seen_;
  std::map<const void*, Attachment> attachments_;
};

}  // namespace plimsoll::detail
